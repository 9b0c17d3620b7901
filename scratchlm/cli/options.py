"""What several commands share: their common flags, and the code that acts on each."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, TypeVar

import scratchlm
from scratchlm._support.writing import PathLike
from scratchlm.cli.parser import InputPath, Parser, flag, given
from scratchlm.errors import SettingsError, quote, spelling_options
from scratchlm.loading import load, read_plugins
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.storage import is_model_file
from scratchlm.text.files import DEFAULT_ENCODING, FORMATS
from scratchlm.text.json_lines import to_json
from scratchlm.text.pairs import Pair, read_pairs
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.tokenizers.tokenizer import RULES


def add_objectives(parser: Parser, *, training: bool) -> None:
    """--reward, and the settings of DPO and GRPO."""
    parser.add_argument(
        "--reward",
        type=str,
        metavar="FUNCTION",
        help="reward(record, completion) in a --plugin file, which scores the model's own answers "
        "to each record's prompt (default: exact_match, for records with a prompt and an answer)",
    )
    if training:
        parser.add_settings(scratchlm.DPO(), "preference pairs (DPO)")
    unused = () if training else ("group_size", "kl_weight")
    parser.add_settings(scratchlm.GRPO(), "prompts with a reward (GRPO)", leave_out=unused)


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


def add_tokenizer(parser: Parser) -> None:
    """How text is read, and cut into tokens."""
    parser.add_argument(
        "--tokenizer",
        dest="kind",
        type=str,
        metavar="NAME",
        help=f"how to cut text into tokens: {', '.join(RULES)}, or a class in a --plugin file "
        "(default: word)",
    )
    parser.add_settings(Tokenizer(), "text", leave_out=["kind"])
    add_plugin(parser)
    add_encoding(parser)


def read_tokenizer(args: Namespace, start: Tokenizer | None = None) -> Tokenizer:
    """The tokenizer that the flags of `add_tokenizer` ask for, as changes to any `start`."""
    flags = given(args, Tokenizer)
    if (name := flags.get("kind", "word")) not in RULES:
        own = plugins(args).get(flags.pop("kind"))
        if not (isinstance(own, type) and issubclass(own, Tokenizer)):
            raise SettingsError(
                f"--tokenizer must be one of {', '.join(RULES)}, "
                f"or a Tokenizer class in a --plugin file, not {quote(name)}"
            )
        start = start if type(start) is own else own()
    if start is None or flags.get("kind", start.kind) != start.kind:
        return Tokenizer(**flags)
    return replace(start, **flags) if flags else start


def print_json(value: object) -> None:
    """Print one line of strict JSON, in which a number that is not finite is null."""
    print(to_json(value))


def print_result(result: Mapping[str, object], as_json: bool) -> None:
    """Print named values: as JSON, or one to a line."""
    if as_json:
        print_json(result)
    else:
        print(*_lines(result, ""), sep="\n")


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Lines of aligned columns, under the keys as headings."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[key.replace("_", " ") for key in keys]]
    cells += [[_shown(row.get(key)) for key in keys] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _lines(result: Mapping[str, object], indent: str) -> Iterator[str]:
    for key, value in result.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, Mapping):
            yield label
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield label
            if any(isinstance(inner, Mapping) for inner in value[0].values()):
                for number, item in enumerate(value, 1):
                    yield from _lines({str(number): item}, indent + "  ")
            else:
                yield from (f"{indent}  {line}" for line in table(value))
        else:
            yield f"{label} {_shown(value)}"


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "-" if value is None else str(value)


def open_vectors(path: PathLike, args: Namespace) -> "scratchlm.vectors.WordVectors":
    """The vectors in a vector file, in a file from `train skipgram`, or in a neural model."""
    if is_pretrained(path) or is_model_file(path):
        return scratchlm.vectors.WordVectors.from_model(load(path, classes=plugins(args)))
    return read_model_file(scratchlm.vectors.load_vectors, path, args)
