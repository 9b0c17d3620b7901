"""`compare`: several models on one text."""

import logging
from argparse import Namespace
from contextlib import ExitStack

import scratchlm.explain as views
from scratchlm.cli.explain import page_names, require_html, text_file
from scratchlm.cli.field import add_encoding, add_field
from scratchlm.cli.options import add_fused, add_json, add_plugin, load_model
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath, OutputPath
from scratchlm.cli.printing import print_json, table
from scratchlm.inference.scoring import require_normalized


def add_compare(parser: Parser) -> None:
    parser.add_argument(
        "models", type=InputPath, metavar="MODEL", nargs="+", help="next-token models"
    )
    parser.add_argument(
        "--text", type=InputPath, metavar="TEXT", required=True, help="held-out text, or -"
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
    require_html(args.output or "")
    paths = list(dict.fromkeys(args.models))
    models = [require_normalized(load_model(args, path)) for path in paths]
    with ExitStack() as stack:
        text = text_file(args.text, args, stack, is_reread=True)
        page = views.compare(dict(zip(page_names(paths), models, strict=True)), text)
    if args.json:
        print_json([r | {"model": p} for r, p in zip(page["table"].rows, paths, strict=True)])
    else:
        print(*table(page["table"].for_reading()), sep="\n")
    for notice in page.notices:
        logging.getLogger(__name__).info(notice)
    if args.output:
        page.save(args.output)
