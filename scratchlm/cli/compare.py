"""`compare`: several models on one text."""

import logging
from argparse import Namespace
from itertools import chain
from pathlib import Path

import scratchlm
from scratchlm.cli.field import add_encoding, add_field
from scratchlm.cli.options import add_fused, add_json, add_plugin, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath, OutputPath
from scratchlm.cli.printing import print_json, table
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.scoring import require_normalized
from scratchlm.storage import is_device
from scratchlm.text.corpus import Corpus
from scratchlm.text.documents import iter_texts
from scratchlm.training.times import training_time


def add_compare(parser: Parser) -> None:
    parser.add_argument(
        "models", type=InputPath, metavar="MODEL", nargs="+", help="next-token models"
    )
    parser.add_argument(
        "--text", type=InputPath, metavar="TEXT", required=True, help="held-out text"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=OutputPath,
        metavar="PAGE.html",
        help="also write a page, with training curves and the words on which they differ most",
    )
    add_field(parser)
    add_plugin(parser)
    add_fused(parser)
    add_encoding(parser)
    add_json(parser)
    parser.set_defaults(run=_compare)


def _compare(args: Namespace) -> None:
    from scratchlm.explain import comparison

    if args.output and Path(args.output).suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"the page is HTML, so {args.output} will not do: end it in .html")
    if args.text == "-" or (is_device(args.text) and not Path(args.text).is_dir()):
        raise InputError(
            "each model reads the text anew, so it cannot be a pipe: save it to a file"
        )
    models = {path: require_normalized(load_model(args, path)) for path in args.models}
    reading = {"encoding": args.encoding, "field": args.field}
    evaluations = {
        path: scratchlm.evaluate(
            model, Corpus.from_files(args.text, vocabulary=model.vocabulary, **reading)
        )
        for path, model in models.items()
    }
    figures = comparison.ComparisonTable(models, evaluations, {p: training_time(p) for p in models})
    if args.json:
        print_json(figures.rows)
    else:
        print(*table(figures.for_reading()), sep="\n")
    if comparison.vocabularies_differ(models.values()):
        logging.getLogger(__name__).info(comparison.ONLY_BITS)
    if args.output:
        lines = chain.from_iterable(iter_texts(args.text, args.field, args.encoding))
        comparison.comparison_page(models, figures, lines).save(args.output)
