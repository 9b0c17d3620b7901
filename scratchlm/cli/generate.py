"""`generate`: a continuation, one for each prompt of a file, or a number of whole lines."""

import logging
import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator
from itertools import chain
from threading import Timer

from scratchlm._support.progress import progress_bar
from scratchlm.cli.options import (
    add_field,
    add_model,
    add_threads,
    load_model,
    print_json,
    text_options,
)
from scratchlm.cli.parser import InputPath, Parser, given
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.generation import (
    Generating,
    complete_all,
    generate_lines,
    start_completion,
)
from scratchlm.inference.prompts import Prompt, encode_prompt
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.inference.records import renamed
from scratchlm.text.documents import RecordFile, iter_documents, text_column
from scratchlm.text.fields import Record
from scratchlm.text.files import file_name, list_files, open_text

_LONGEST_PROMPT = 10_000_000
"""In characters. It stops a pipe that never ends."""


def add_generate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "--prompt", type=str, metavar="TEXT", help="the text to continue (default: any piped input)"
    )
    parser.add_argument(
        "--prompts",
        type=InputPath,
        metavar="FILE",
        help="continue each line or record, and print JSON Lines; - is standard input",
    )
    parser.add_argument(
        "--count", type=int, metavar="N", help="write N whole lines, of up to 1,000 tokens each"
    )
    parser.add_argument(
        "--new-only",
        type=InputPath,
        metavar="TEXT",
        help="write only lines that are not in this file",
    )
    parser.add_argument(
        "--documents", action="store_true", help="for a bpe model: count documents, not lines"
    )
    add_field(parser, "the field or column that has the text (default: prompt, or else text)")
    add_decoding(parser, Generating())
    parser.set_defaults(run=_generate)


def add_decoding(parser: Parser, defaults: Generating, leave_out: Collection[str] = ()) -> None:
    """The flags that `generate` and `chat` share."""
    add_threads(parser)
    parser.add_argument(
        "--stop",
        type=_unescaped,
        action="append",
        metavar="TEXT",
        help=r"end before this text, in which \n is a newline; may be repeated",
    )
    parser.add_settings(defaults, "decoding", leave_out=[*leave_out, "stop"])


def _unescaped(text: str) -> str:
    return re.sub(r"\\([nt\\])", lambda found: {"n": "\n", "t": "\t"}.get(found[1], "\\"), text)


def _generate(args: Namespace) -> None:
    wants_lines = args.count is not None or args.new_only is not None or args.documents
    if args.prompts is not None and (args.prompt is not None or wants_lines):
        raise SettingsError(
            "with --prompts, leave out --prompt, --count, --new-only and --documents"
        )
    model, options = require_language_model(load_model(args)), given(args, Generating)
    if args.prompts is not None:
        _complete_file(model, args, Generating(**options))
        return
    prompt = _piped_prompt(args) if args.prompt is None else args.prompt
    if not wants_lines:
        pieces = chain([prompt], start_completion(model, prompt, Generating(**options)).stream())
        if not args.json:
            for piece in pieces:
                print(piece, end="", flush=True)
        texts = ["".join(pieces)]  # What is left to print.
    else:
        count = 1 if args.count is None else args.count
        old = (one.text for one in iter_documents(args.new_only or [], **text_options(args)))
        texts = generate_lines(
            model, count, prompt, new_only=old, documents=args.documents, **options
        )
    for text in texts:
        if args.json:
            print_json({"text": text})
        else:
            print(text)


def _complete_file(model: LanguageModel, args: Namespace, settings: Generating) -> None:
    """Every prompt is checked first, so that a bad one is not found after hours of work."""

    def encode(record: Record, text: str) -> Prompt:
        try:
            return encode_prompt(model, text, settings.truncate_prompt)
        except InputError as error:
            raise record.error(str(error)) from None

    if not (records := list(_read_prompts(args))):
        raise InputError(f"{file_name(args.prompts)} has no prompts")
    prompts = [encode(record, text) for record, text in records]
    completions = complete_all(model, prompts, settings)
    with progress_bar("writing", len(records), " prompts", show=not sys.stdout.isatty()) as bar:
        for (record, text), completion in zip(records, completions, strict=True):
            new = (
                {"completion"} if record.fields.get("prompt") == text else {"prompt", "completion"}
            )
            print_json(renamed(record.fields, new) | {"prompt": text, "completion": completion})
            sys.stdout.flush()
            bar.update()


def _read_prompts(args: Namespace) -> Iterator[tuple[Record, str]]:
    """Each record, or each line that is not blank, with its prompt."""
    for path in list_files(args.prompts):
        file = RecordFile(path, args.format, args.encoding)
        if column := text_column(file, args.field, ("prompt", "text")):
            yield from ((record, record.text(column)) for record in file.records([column]))
        else:
            lines = enumerate(file.lines(), 1)
            yield from ((Record({}, file.name, n), line) for n, line in lines if line.strip())


def _piped_prompt(args: Namespace) -> str:
    """All of standard input but its last newline, unless it is a terminal or has another use."""
    try:
        is_device = stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:  # A notebook's standard input is not a file.
        return ""
    if is_device or "-" in (args.model, args.new_only):
        return ""
    hint = 'Waiting for the prompt on standard input. To go without one, pass --prompt "".'
    (timer := Timer(3, logging.getLogger(__name__).info, [hint])).start()
    try:
        with open_text("-", args.encoding, newline=None) as file:
            prompt = file.read(_LONGEST_PROMPT + 1)
    finally:
        timer.cancel()
    if len(prompt) > _LONGEST_PROMPT:
        raise InputError(f"the piped prompt has over {_LONGEST_PROMPT:,} characters: shorten it")
    return prompt.removesuffix("\n")
