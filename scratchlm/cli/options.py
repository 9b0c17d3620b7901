"""Arguments that several commands share."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from functools import partial
from typing import Any

from scratchlm._support.writing import PathLike
from scratchlm.cli.field import add_encoding, add_model_encoding, read_model_file
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath
from scratchlm.loading import load, read_plugins


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_plugin(parser: Parser) -> None:
    parser.add_argument(
        "--plugin",
        type=InputPath,
        metavar="FILE.py",
        action="append",
        default=[],
        help="run this file, to find classes of your own; may be repeated",
    )
    add_model_encoding(parser)


def add_fused(parser: Parser) -> None:
    parser.add_argument(
        "--fused",
        action=BooleanOptionalAction,
        default=True,
        help="--no-fused runs the readable NumPy code in place of the compiled kernels",
    )


def add_threads(parser: Parser) -> None:
    """--threads, which `main` applies to the whole command."""

    def count(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= 1024):
            raise ArgumentTypeError(f"must be a whole number from 1 to 1024, not {text!r}")
        return int(text)

    meaning = "the most threads to compute on (default: one for each core)"
    parser.add_argument("--threads", dest="thread_limit", type=count, metavar="N", help=meaning)


def add_model(parser: Parser) -> None:
    """MODEL, with --plugin, --fused, --encoding and --json."""
    parser.add_argument(
        "model",
        type=InputPath,
        metavar="MODEL",
        help="a model file, an ARPA file, a Hugging Face folder, or hf:OWNER/NAME",
    )
    add_plugin(parser)
    add_fused(parser)
    add_encoding(parser)
    add_json(parser)


def plugins(args: Namespace) -> Mapping[str, Any]:
    """What the --plugin files define. Each is run once."""
    if "classes" not in args:
        args.classes = read_plugins(getattr(args, "plugin", ()))
    return args.classes


def load_model(args: Namespace, path: PathLike | None = None) -> Any:
    """Open MODEL, or another path, as the flags say."""
    read = partial(load, classes=plugins(args), fused=getattr(args, "fused", True))
    return read_model_file(read, path or args.model, args)
