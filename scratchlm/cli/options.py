"""Arguments that several commands share."""

from argparse import BooleanOptionalAction, Namespace
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

from scratchlm.cli.field import add_field
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath, OutputPath, TrainingOutput
from scratchlm.errors import InputError, SettingsError, quote
from scratchlm.loading import load, read_plugins
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.storage import PathLike, is_model_file
from scratchlm.text.compression import format_suffix
from scratchlm.text.corpus import Corpus
from scratchlm.text.files import DEFAULT_ENCODING
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits

Opened = TypeVar("Opened")
_TOKENIZER_KIND = fields(Tokenizer)[0].metadata


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_encoding(parser: Parser) -> None:
    parser.add_argument(
        "--encoding", type=str, default=DEFAULT_ENCODING, help="of the text files (default: UTF-8)"
    )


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


def add_tokenizer(parser: Parser) -> None:
    """How text is read, and cut into tokens."""
    parser.add_argument(
        "--tokenizer",
        dest="kind",
        type=str,
        metavar="NAME",
        help=f"{_TOKENIZER_KIND['help']}: {', '.join(_TOKENIZER_KIND['choices'])}, or a class in a "
        "--plugin file (default: word)",
    )
    parser.add_settings(Tokenizer(), "text", leave_out=["kind"])
    add_plugin(parser)
    add_encoding(parser)


def read_tokenizer(args: Namespace, start: Tokenizer | None = None) -> Tokenizer:
    """The tokenizer that the flags of `add_tokenizer` ask for, as changes to any `start`."""
    flags = given(args, Tokenizer)
    if (name := flags.get("kind", "word")) not in _TOKENIZER_KIND["choices"]:
        own = plugins(args).get(flags.pop("kind"))
        if not (isinstance(own, type) and issubclass(own, Tokenizer)):
            raise SettingsError(
                f"--tokenizer must be one of {', '.join(_TOKENIZER_KIND['choices'])}, "
                f"or a Tokenizer class in a --plugin file, not {quote(name)}"
            )
        start = start if type(start) is own else own()
    if start is None or flags.get("kind", start.kind) != start.kind:
        return Tokenizer(**flags)
    return replace(start, **flags) if flags else start


def add_training_text(parser: Parser, output: type[OutputPath] = TrainingOutput) -> None:
    """What every kind of `train` takes, but for --seed and --threads."""
    parser.add_argument(
        "text",
        type=InputPath,
        metavar="TEXT",
        nargs="+",
        help="files or folders; - is standard input",
    )
    parser.add_argument(
        "-o", "--output", type=output, metavar="MODEL", required=True, help="the file to write"
    )
    parser.add_argument("--valid", type=InputPath, metavar="TEXT", help="held-out text")
    parser.add_argument(
        "--vocab-from",
        type=InputPath,
        metavar="MODEL",
        help="use the words and tokenizer of this model, to mix with it; or a tokenizer.json, or a "
        "list of words",
    )
    add_field(parser)
    add_tokenizer(parser)
    parser.add_settings(VocabularyLimits(), "vocabulary")
    add_json(parser)


def open_vocabulary_source(args: Namespace) -> Any:
    """What --vocab-from names, which has a `vocabulary`, or None."""
    if (path := args.vocab_from) is None:
        return None
    if is_pretrained(path):
        from scratchlm.pretrained.reading import load_vocabulary

        return Namespace(vocabulary=load_vocabulary(path))
    if format_suffix(path) == ".json":
        from scratchlm.text.tokenizer_json import read_tokenizer_json

        return Namespace(vocabulary=read_tokenizer_json(path))
    if (
        is_model_file(path)
        or format_suffix(path) == ".arpa"
        or _has_arpa_header(path, args.encoding)
    ):
        return load_model(args, path)
    from scratchlm.text.word_list import read_word_list

    return Namespace(vocabulary=read_word_list(path, read_tokenizer(args), args.encoding))


def _has_arpa_header(path: PathLike, encoding: str) -> bool:
    from scratchlm.text.files import read_lines

    return any(line.strip() == "\\data\\" for line in read_lines(path, encoding))


def read_training_text(args: Namespace, vocabulary: Vocabulary | None = None) -> Corpus:
    """Read TEXT as the flags of `add_training_text` say, or under a given vocabulary."""
    return Corpus.from_files(args.text, **reading_options(args, vocabulary))


def reading_options(args: Namespace, vocabulary: Vocabulary | None = None) -> dict[str, Any]:
    """The keywords with which `Corpus.from_files` or `DiskCorpus` reads TEXT."""
    if vocabulary is None and (source := open_vocabulary_source(args)):
        vocabulary = source.vocabulary
    return {
        "tokenizer": read_tokenizer(args, vocabulary.tokenizer if vocabulary else None),
        "vocabulary": vocabulary,
        "encoding": args.encoding,
        "field": args.field,
        **given(args, VocabularyLimits),
    }


def read_valid_text(args: Namespace, vocabulary: Vocabulary) -> Corpus | None:
    """Read --valid, if it was given."""
    if args.valid is None:
        return None
    return Corpus.from_files(
        args.valid, vocabulary=vocabulary, encoding=args.encoding, field=args.field
    )
