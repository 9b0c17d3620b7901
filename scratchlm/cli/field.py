"""The flags that say how to read a user's files."""

from argparse import Namespace
from collections.abc import Callable
from typing import TypedDict, TypeVar

from scratchlm._support.writing import PathLike
from scratchlm.cli.parser import Parser, flag
from scratchlm.cli.paths import InputPath
from scratchlm.errors import SettingsError, spelling_options
from scratchlm.text.files import DEFAULT_ENCODING, FORMATS
from scratchlm.text.pairs import Pair, read_pairs

Opened = TypeVar("Opened")

_FIELD = "the field or column that has the text (default: text); for pairs, two, as in de,en"


class TextOptions(TypedDict):
    """The keywords that every reader of records takes."""

    field: str | None
    format: str | None
    encoding: str


def text_options(args: Namespace) -> TextOptions:
    """--field, --format and --encoding, as keywords."""
    return {"field": args.field, "format": args.format, "encoding": args.encoding}


def add_field(parser: Parser, meaning: str = _FIELD) -> None:
    """--field and --format, which are None unless the user gives them."""
    parser.add_argument("--field", type=str, metavar="NAME", help=meaning)
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        help="of the files that are read (default: as each one's suffix says); text reads lines",
    )


def add_texts(parser: Parser, nargs: str = "*") -> None:
    """TEXT, with --field and --format. Unless `nargs` is "+", the default is standard input."""
    meaning = "files or folders; - is standard input" + ", the default" * (nargs != "+")
    parser.add_argument(
        "text", type=InputPath, metavar="TEXT", nargs=nargs, default=[InputPath("-")], help=meaning
    )
    add_field(parser)


def add_target(parser: Parser) -> None:
    meaning = "for seq2seq: the other side, once for each TEXT that has only one side"
    parser.add_argument("--target", type=InputPath, metavar="TEXT", action="append", help=meaning)


def read_text_pairs(args: Namespace) -> list[Pair]:
    """The pairs of TEXT and any --target."""
    targets = args.target or [None] * len(args.text)
    if len(targets) != len(args.text):
        raise SettingsError(f"give --target once for each of the {len(args.text)} source files")
    files = zip(args.text, targets, strict=True)
    return [pair for sides in files for pair in read_pairs(*sides, **text_options(args))]


def add_encoding(parser: Parser) -> None:
    parser.add_argument(
        "--encoding", type=str, default=DEFAULT_ENCODING, help="of the text files (default: UTF-8)"
    )


def add_model_encoding(parser: Parser) -> None:
    parser.add_argument(
        "--model-encoding",
        type=str,
        default=DEFAULT_ENCODING,
        metavar="ENCODING",
        help="of an ARPA file or a file of word vectors (default: UTF-8)",
    )


def read_model_file(read: Callable[..., Opened], path: PathLike, args: Namespace) -> Opened:
    """Call `read` with --model-encoding, which is then the flag that its errors name."""

    def spell(name: str, value: object) -> str:
        return flag("model_encoding" if name == "encoding" else name, value)

    with spelling_options(spell):
        return read(path, encoding=getattr(args, "model_encoding", DEFAULT_ENCODING))
