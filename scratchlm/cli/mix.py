"""`mix`: interpolate models into one."""

from argparse import Namespace

from scratchlm.cli.options import (
    add_encoding,
    add_field,
    add_fused,
    add_json,
    add_plugin,
    load_model,
    print_result,
)
from scratchlm.cli.parser import InputPath, OutputPath, Parser
from scratchlm.cli.train import read_valid_text
from scratchlm.errors import SettingsError
from scratchlm.inference.mixture import Mixture, fit_weights, interpolate, mix, part_scores
from scratchlm.inference.scoring import perplexity
from scratchlm.ngram.settings import NgramSettings
from scratchlm.storage import check_model_name
from scratchlm.text.compression import format_suffix


def add_mix(parser: Parser) -> None:
    parser.add_argument(
        "models",
        type=InputPath,
        metavar="MODEL",
        nargs="+",
        help="model or ARPA files; they need the same words, unless the output is ARPA",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=OutputPath,
        metavar="MODEL",
        required=True,
        help="the file to write; a name that ends in .arpa merges n-gram models into one",
    )
    parser.add_argument(
        "--valid", type=InputPath, metavar="TEXT", help="held-out text to fit the weights on"
    )
    parser.add_argument(
        "--weights", metavar="X", nargs="+", type=float, help="use these, which sum to 1, instead"
    )
    parser.add_argument(
        "--prune",
        metavar="X",
        type=float,
        help="for ARPA: drop n-grams that change perplexity by less than this share, such as 1e-7",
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
    is_arpa = format_suffix(args.output) == ".arpa"
    NgramSettings(prune=args.prune)
    if not is_arpa:
        check_model_name(args.output)
        if args.prune:
            raise SettingsError("--prune needs a merged n-gram model: end the output in .arpa")
    originals = models = [load_model(args, path) for path in args.models]
    if is_arpa:
        from scratchlm.ngram.arpa.writing import check_vocabulary, write_arpa
        from scratchlm.ngram.merging import merge, with_all_words

        models = with_all_words(originals)
        for model in models:
            check_vocabulary(model.vocabulary)
    mixture = mix(models, weights=args.weights)
    rows = [{"model": path} for path in args.models]
    measured: dict[str, object] = {}
    if valid := read_valid_text(args, mixture.vocabulary):
        scores = part_scores(mixture, valid)  # Once, for the weights and for every perplexity.
        mixture = Mixture(models, args.weights or fit_weights(scores))
        for row, original, model, own in zip(rows, originals, models, scores, strict=True):
            if len(original.vocabulary) < len(model.vocabulary):  # Alone, it would use `<unk>`.
                own = original.score(valid.renumbered(original.vocabulary))
            row["valid_perplexity"] = perplexity(own)
        name = "mixture_perplexity" if is_arpa else "valid_perplexity"
        measured[name] = perplexity(interpolate(scores, mixture.weights))
    if is_arpa:
        merged = merge(mixture).pruned(args.prune) if args.prune else merge(mixture)
        write_arpa(merged, args.output)
        if valid:
            measured["valid_perplexity"] = perplexity(merged.score(valid))
        measured["ngrams"] = merged.describe()["ngrams"]
    else:
        mixture.save(args.output)
    result = {"output": args.output, "models": rows, "weights": mixture.weights, **measured}
    print_result(result, args.json)
