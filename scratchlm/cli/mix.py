"""`mix`: interpolate models into one."""

from argparse import Namespace

from scratchlm.cli.options import add_encoding, add_json, check_output, load_model, read_valid_text
from scratchlm.cli.parser import Parser
from scratchlm.cli.printing import print_result
from scratchlm.errors import SettingsError
from scratchlm.inference.mixture import Mixture, fit_weights, interpolate, mix, part_scores
from scratchlm.inference.scoring import summarize


def add_mix(parser: Parser) -> None:
    parser.add_argument(
        "models", metavar="MODEL", nargs="+", help="model or ARPA files that have the same words"
    )
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--valid", metavar="TEXT", help="held-out text to fit the weights on")
    parser.add_argument(
        "--weights", metavar="X", nargs="+", type=float, help="use these, which sum to 1, instead"
    )
    add_encoding(parser)
    add_json(parser)
    parser.set_defaults(run=_mix)


def _mix(args: Namespace) -> None:
    if args.valid is None and args.weights is None:
        raise SettingsError("the weights are missing: fit them on --valid TEXT, or give --weights")
    check_output(args.output, *args.models, args.valid)
    models = [load_model(Namespace(model=path, encoding=args.encoding)) for path in args.models]
    mixture = mix(models, weights=args.weights)
    rows = [{"model": path} for path in args.models]
    measured = {}
    if valid := read_valid_text(args, mixture.vocabulary):
        scores = part_scores(mixture, valid)  # Once, for the weights and for every perplexity.
        mixture = Mixture(models, args.weights or fit_weights(scores))
        for row, own in zip(rows, scores, strict=True):
            row["valid_perplexity"] = summarize(own, valid.ids).perplexity
        mixed = interpolate(scores, mixture.weights)
        measured["valid_perplexity"] = summarize(mixed, valid.ids).perplexity
    mixture.save(args.output)
    result = {"output": args.output, "models": rows, "weights": mixture.weights, **measured}
    print_result(result, args.json)
