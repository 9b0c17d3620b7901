"""`complete`, `correct` and `rescore`."""

import logging
from argparse import Namespace
from dataclasses import asdict
from itertools import tee

from scratchlm.apps.completion import complete
from scratchlm.apps.nbest import read_nbest, read_references
from scratchlm.apps.rescoring import rescore
from scratchlm.apps.settings import Completing, Correcting, Rescoring
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.printing import print_json
from scratchlm.errors import SettingsError
from scratchlm.text.files import read_lines

_log = logging.getLogger(__name__)


def add_complete(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "prefix", metavar="PREFIX", help="the text so far; a space at its end finishes a word"
    )
    parser.add_settings(Completing(), "suggestions")
    parser.set_defaults(run=_complete)


def _complete(args: Namespace) -> None:
    found = complete(load_model(args), args.prefix, **given(args, Completing))
    if args.json:
        print_json({"prefix": args.prefix, "completions": list(map(asdict, found))})
        return
    if not found:
        _log.info("The model has nothing to suggest here.")
    last_line = args.prefix.rpartition("\n")[2]
    for completion in found:
        print(f"{completion.probability:<9.3g} {last_line}{completion.rest}")


def add_correct(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("text", metavar="TEXT", nargs="?", default="-", help="default: stdin")
    parser.add_settings(Correcting(), "correction")
    parser.set_defaults(run=_correct)


def _correct(args: Namespace) -> None:
    from scratchlm.apps.correction import Corrector

    settings = Correcting(**given(args, Correcting))
    lines, copies = tee(read_lines(args.text, args.encoding))
    corrected = Corrector(load_model(args), settings).correct_lines(lines)
    for number, (after, before) in enumerate(zip(corrected, copies, strict=True), 1):
        if args.json:
            pairs = zip(before.split(), after.split(), strict=True)
            changes = [{"from": old, "to": new} for old, new in pairs if old != new]
            print_json({"line": number, "text": before, "corrected": after, "changes": changes})
        else:
            print(after, flush=True)


def add_rescore(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "nbest", metavar="NBEST", help="lines of id, score and text, or Moses' format; - is stdin"
    )
    parser.add_argument(
        "--references", metavar="TEXT", help="the right text of each list, for word error rates"
    )
    parser.add_argument(
        "--top", type=int, default=1, metavar="N", help="print this many of each list (default: 1)"
    )
    parser.add_settings(Rescoring(), "rescoring")
    parser.set_defaults(run=_rescore)


def _rescore(args: Namespace) -> None:
    if args.top < 1:
        raise SettingsError(f"--top must be at least 1, not {args.top}")
    nbest, references = read_nbest(args.nbest, encoding=args.encoding), None
    if args.references is not None:
        ids = dict.fromkeys(entry.id for entry in nbest)
        references = read_references(args.references, ids, args.encoding)
    result = rescore(load_model(args), nbest, references, **given(args, Rescoring))
    kept = [(key, found) for key, ranked in result.lists.items() for found in ranked[: args.top]]
    if args.json:
        summary = {name: value for name, value in vars(result).items() if name != "lists"}
        print_json({**summary, "best": [{"id": key, **asdict(found)} for key, found in kept]})
        return
    for key, found in kept:
        print(key, f"{found.total:.4f}", found.text, sep="\t")
    if args.tune:
        _log.info(
            f"Tuned on these lists: --weight={result.weight:g} "
            f"--length-bonus={result.length_bonus:g}"
        )
    if references is not None:
        _log.info(
            f"Word error rate: {result.word_error_rate:.2%} (before: "
            f"{result.word_error_rate_before:.2%}, oracle: {result.word_error_rate_oracle:.2%})"
        )
