"""`compare`: several models on one text, or on one file of questions."""

import logging
from argparse import Namespace
from contextlib import ExitStack

import scratchlm.explain as views
from scratchlm.cli.accuracy import summary_of
from scratchlm.cli.explain import page_names, require_html, text_file
from scratchlm.cli.options import (
    add_encoding,
    add_field,
    add_fused,
    add_json,
    add_plugin,
    load_model,
    print_json,
    table,
    text_options,
)
from scratchlm.cli.parser import InputPath, OutputPath, Parser, given
from scratchlm.errors import SettingsError
from scratchlm.inference.accuracy import Asking, accuracy, p_value
from scratchlm.inference.scoring import require_normalized
from scratchlm.text.questions import has_questions

_SHOWN = ("model", "accuracy", "interval", "count", "chance", "accuracy_normalized")


def add_compare(parser: Parser) -> None:
    parser.add_argument(
        "models", type=InputPath, metavar="MODEL", nargs="+", help="next-token models"
    )
    parser.add_argument(
        "--text",
        type=InputPath,
        metavar="TEXT",
        required=True,
        help="held-out text, questions as for accuracy, or -",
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
    meaning = "read TEXT as questions (default: if its fields say so); passages need this"
    parser.add_argument("--accuracy", action="store_true", help=meaning)
    parser.add_settings(Asking(), "questions", leave_out=["by"])
    parser.set_defaults(run=_compare)


def _compare(args: Namespace) -> None:
    require_html(args.output or "")
    paths = list(dict.fromkeys(args.models))
    with ExitStack() as stack:
        text = text_file(args.text, args, stack, is_reread=True)
        is_asked = args.accuracy or given(args, Asking)
        if is_asked or (not args.field and has_questions(text.path, args.format, args.encoding)):
            _compare_answers(args, paths, text.path)
            return
        models = [require_normalized(load_model(args, path)) for path in paths]
        page = views.compare(dict(zip(page_names(paths), models, strict=True)), text)
    if args.json:
        print_json([r | {"model": p} for r, p in zip(page["table"].rows, paths, strict=True)])
    else:
        print(*table(page["table"].for_reading()), sep="\n")
    for notice in page.notices:
        logging.getLogger(__name__).info(notice)
    if args.output:
        page.save(args.output)


def _compare_answers(args: Namespace, paths: list[str], questions: str) -> None:
    if args.output:
        raise SettingsError("questions have no page: leave out -o, or pass it to accuracy")
    options = {**text_options(args), **given(args, Asking)}
    results = [accuracy(load_model(args, path), questions, **options) for path in paths]
    best = max(results, key=lambda result: result.accuracy)
    rows, leader = [], paths[results.index(best)]
    for path, result in zip(paths, results, strict=True):
        p = None if result is best else p_value(best, result)
        test = {"p_value": p, "within_noise": None if p is None else p >= 0.05}
        rows.append({"model": path, **summary_of(result), **test})
    if args.json:
        print_json(rows)
        return
    print(*table([{k: v for k, v in row.items() if k in _SHOWN} for row in rows]), sep="\n")
    for row, result in zip(rows, results, strict=True):
        if result is not best and result.accuracy == best.accuracy:
            print(f"{leader} and {row['model']} are equally accurate.")
        elif result is not best:
            print(
                f"{leader} leads {row['model']} by {100 * (best.accuracy - result.accuracy):.1f} "
                f"points, which is {'within' if row['within_noise'] else 'beyond'} the noise "
                f"(p = {row['p_value']:.2g})."
            )
