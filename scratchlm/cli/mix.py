"""`mix`: interpolate models into one."""

from argparse import Namespace

from scratchlm.cli.field import add_field
from scratchlm.cli.options import (
    add_encoding,
    add_fused,
    add_json,
    add_plugin,
    load_model,
    read_valid_text,
)
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath, ModelOutput
from scratchlm.cli.printing import print_result
from scratchlm.errors import SettingsError
from scratchlm.inference.mixture import Mixture, fit_weights, interpolate, mix, part_scores
from scratchlm.inference.scoring import perplexity


def add_mix(parser: Parser) -> None:
    parser.add_argument(
        "models",
        type=InputPath,
        metavar="MODEL",
        nargs="+",
        help="model or ARPA files that have the same words",
    )
    parser.add_argument(
        "-o", "--output", type=ModelOutput, metavar="MODEL", required=True, help="the file to write"
    )
    parser.add_argument(
        "--valid", type=InputPath, metavar="TEXT", help="held-out text to fit the weights on"
    )
    parser.add_argument(
        "--weights", metavar="X", nargs="+", type=float, help="use these, which sum to 1, instead"
    )
    add_field(parser)
    add_plugin(parser)
    add_fused(parser)
    add_encoding(parser)
    add_json(parser)
    parser.set_defaults(run=_mix)


def _mix(args: Namespace) -> None:
    if args.valid is None and args.weights is None:
        raise SettingsError("the weights are missing: fit them on --valid TEXT, or give --weights")
    models = [load_model(args, path) for path in args.models]
    mixture = mix(models, weights=args.weights)
    rows = [{"model": path} for path in args.models]
    measured = {}
    if valid := read_valid_text(args, mixture.vocabulary):
        scores = part_scores(mixture, valid)  # Once, for the weights and for every perplexity.
        mixture = Mixture(models, args.weights or fit_weights(scores))
        for row, own in zip(rows, scores, strict=True):
            row["valid_perplexity"] = perplexity(own)
        mixed = interpolate(scores, mixture.weights)
        measured["valid_perplexity"] = perplexity(mixed)
    mixture.save(args.output)
    result = {"output": args.output, "models": rows, "weights": mixture.weights, **measured}
    print_result(result, args.json)
