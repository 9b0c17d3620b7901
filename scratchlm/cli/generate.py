"""`generate`: a continuation, or a number of whole lines."""

import logging
import os
import stat
import sys
from argparse import Namespace
from threading import Timer

from scratchlm.cli.field import add_field, text_options
from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath
from scratchlm.cli.printing import print_json
from scratchlm.errors import InputError
from scratchlm.inference.generation import Generating, generate_lines, stream_text
from scratchlm.text.documents import iter_documents
from scratchlm.text.files import open_text

_LONGEST_PROMPT = 10_000_000
"""In characters. It stops a pipe that never ends."""


def add_generate(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument(
        "--prompt", type=str, metavar="TEXT", help="the text to continue (default: any piped input)"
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
    add_field(parser)
    parser.add_settings(Generating(), "decoding")
    parser.set_defaults(run=_generate)


def _generate(args: Namespace) -> None:
    model, options = load_model(args), given(args, Generating)
    prompt = _piped_prompt(args) if args.prompt is None else args.prompt
    if args.count is None and args.new_only is None and not args.documents:
        pieces = stream_text(model, prompt, Generating(**options))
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
