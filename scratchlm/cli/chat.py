"""`chat`: a message for each line of standard input."""

import logging
import math
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from scratchlm.apps.chat import MAX_TOKENS, NOT_FOR_CHAT, Chat
from scratchlm.cli.generate import add_decoding
from scratchlm.cli.main import Terminated
from scratchlm.cli.options import add_model, load_model, print_json
from scratchlm.cli.parser import Parser, given
from scratchlm.errors import InputError
from scratchlm.inference.generation import Generating
from scratchlm.text.files import read_lines

_log = logging.getLogger(__name__)

_SECONDS_TO_LEAVE = 2
"""Ctrl-C stops an answer. Another within this time ends the chat, even if messages are waiting."""


def add_chat(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("--system", type=str, metavar="TEXT", help="the system message")
    add_decoding(parser, Generating(MAX_TOKENS, temperature=0), NOT_FOR_CHAT)
    parser.set_defaults(run=_chat)


def _chat(args: Namespace) -> None:
    chat = Chat(load_model(args), args.system, **given(args, Generating))
    is_typed, interrupted = sys.stdin.isatty(), -math.inf
    for message in filter(str.strip, _typed() if is_typed else read_lines("-", args.encoding)):
        reply = ""
        try:
            for piece in chat.stream(message):
                reply += piece
                print("" if args.json else piece, end="", flush=True)
        except KeyboardInterrupt as signal:
            if isinstance(signal, Terminated) or time.monotonic() - interrupted < _SECONDS_TO_LEAVE:
                raise
            interrupted = time.monotonic()
            _log.info("\nThe answer was stopped. Press Ctrl-C again to leave.")
        except InputError as error:
            if not is_typed:
                raise
            _log.error("error: %s", error)  # The user can try another message.
        if args.json:
            print_json({"message": message, "reply": reply})
        else:
            print()
        sys.stdout.flush()


def _typed() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            yield input()
