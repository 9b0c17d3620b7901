"""Arguments that several commands share."""

from argparse import BooleanOptionalAction, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from scratchlm.cli.field import add_encoding
from scratchlm.cli.parser import Parser
from scratchlm.cli.paths import InputPath
from scratchlm.errors import InputError
from scratchlm.loading import load, read_plugins
from scratchlm.storage import PathLike

Opened = TypeVar("Opened")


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


def add_fused(parser: Parser) -> None:
    parser.add_argument(
        "--fused",
        action=BooleanOptionalAction,
        default=True,
        help="--no-fused runs the readable NumPy code in place of the compiled kernels",
    )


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
    return open_beside_text(read, path or args.model, args.encoding)


def open_beside_text(read: Callable[..., Opened], path: PathLike, encoding: str) -> Opened:
    """--encoding describes the user's text, so a model's file gets it only if it is not UTF-8."""
    try:
        return read(path)
    except InputError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        return read(path, encoding=encoding)
