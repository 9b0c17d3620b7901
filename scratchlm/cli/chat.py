"""`chat`: a message for each line of standard input."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from scratchlm.cli.options import add_model, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.printing import print_json
from scratchlm.inference.decoding import Decoding
from scratchlm.text.files import read_lines


def add_chat(parser: Parser) -> None:
    add_model(parser)
    parser.add_argument("--system", type=str, metavar="TEXT", help="the system message")
    parser.add_settings(Decoding(512, temperature=0), "decoding", leave_out=["beam", "unk"])
    parser.set_defaults(run=_chat)


def _chat(args: Namespace) -> None:
    from scratchlm.apps.chat import Chat

    decoding = given(args, Decoding)
    if "top_k" in decoding or "top_p" in decoding:  # Either one asks for sampling.
        decoding.setdefault("temperature", 1.0)
    chat = Chat(load_model(args), args.system, **decoding)
    for message in filter(
        str.strip, _typed() if sys.stdin.isatty() else read_lines("-", args.encoding)
    ):
        if args.json:
            print_json({"message": message, "reply": chat.reply(message)})
        else:
            for piece in chat.stream(message):
                print(piece, end="", flush=True)
            print()
        sys.stdout.flush()


def _typed() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            yield input()
