"""`complete`, `correct` and `rescore`."""

import logging
import re
from argparse import Namespace
from dataclasses import asdict
from itertools import groupby, tee

from scratchlm.apps.completion import complete
from scratchlm.apps.nbest import read_nbest, read_references
from scratchlm.apps.rescoring import rescore
from scratchlm.apps.settings import Completing, Correcting, Rescoring
from scratchlm.cli.options import (
    add_field,
    add_model,
    add_texts,
    load_model,
    print_json,
    text_options,
)
from scratchlm.cli.parser import InputPath, Parser, given
from scratchlm.errors import SettingsError
from scratchlm.text.documents import iter_documents
from scratchlm.text.files import file_name

_log = logging.getLogger(__name__)


def add_complete(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "prefix",
        metavar="PREFIX",
        type=str,
        help="the text so far; a space at its end finishes a word",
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
    add_texts(parser)
    parser.add_settings(Correcting(), "correction")
    parser.set_defaults(run=_correct)


def _correct(args: Namespace) -> None:
    from scratchlm.apps.correction import Corrector

    settings = Correcting(**given(args, Correcting))
    corrector = Corrector(load_model(args), settings)
    documents = iter_documents(args.text, **text_options(args))
    for (file, is_record), group in groupby(documents, lambda one: (one.file, one.is_record)):
        originals, copies = tee(group)
        texts = (document.text for document in copies)
        corrected = map(corrector.correct, texts) if is_record else corrector.correct_lines(texts)
        for after, (before, _, _, line) in zip(corrected, originals, strict=True):
            if not args.json:
                print(after.replace("\r", "").replace("\n", " "), flush=True)
                continue
            pairs = zip(before.split(), after.split(), strict=True)
            changes = [{"from": old, "to": new} for old, new in pairs if old != new]
            is_only_file = list(map(file_name, args.text)) == [file]
            place = {"line": line} if is_only_file else {"file": file, "line": line}
            print_json({**place, "text": before, "corrected": after, "changes": changes})


def add_rescore(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "nbest",
        metavar="NBEST",
        nargs="+",
        type=InputPath,
        help="lines of id, score and text, or Moses' format; - is stdin",
    )
    parser.add_argument(
        "--references",
        metavar="TEXT",
        type=InputPath,
        help="the right text of each list, for word error rates",
    )
    parser.add_argument(
        "--top", type=int, default=1, metavar="N", help="print this many of each list (default: 1)"
    )
    add_field(parser)
    parser.add_settings(Rescoring(), "rescoring")
    parser.set_defaults(run=_rescore)


def _rescore(args: Namespace) -> None:
    if args.top < 1:
        raise SettingsError(f"--top must be at least 1, not {args.top}")
    nbest, references = read_nbest(args.nbest, **text_options(args)), None
    if args.references is not None:
        ids = dict.fromkeys(entry.id for entry in nbest)
        references = read_references(args.references, ids, **text_options(args))
    result = rescore(load_model(args), nbest, references, **given(args, Rescoring))
    kept = [(key, found) for key, ranked in result.lists.items() for found in ranked[: args.top]]
    if args.json:
        summary = {name: value for name, value in vars(result).items() if name != "lists"}
        print_json({**summary, "best": [{"id": key, **asdict(found)} for key, found in kept]})
        return
    for key, found in kept:
        print(key, f"{found.total:.4f}", re.sub(r"[\t\r\n]+", " ", found.text), sep="\t")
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
