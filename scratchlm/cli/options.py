"""Arguments that several commands share."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import scratchlm
from scratchlm.cli.parser import Parser, given
from scratchlm.errors import InputError, OutputError
from scratchlm.storage import PathLike, check_writable
from scratchlm.text.corpus import Corpus
from scratchlm.text.files import DEFAULT_ENCODING
from scratchlm.text.tokenizer import Tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_encoding(parser: Parser) -> None:
    parser.add_argument(
        "--encoding", default=DEFAULT_ENCODING, help="of the text files (default: UTF-8)"
    )


def add_model(parser: Parser) -> None:
    """MODEL, with --encoding and --json."""
    parser.add_argument("model", metavar="MODEL", help="a model file, or an ARPA file")
    add_encoding(parser)
    add_json(parser)


def load_model(args: Namespace) -> Any:
    """Open MODEL."""
    return open_beside_text(scratchlm.load, args.model, args.encoding)


def open_beside_text(read: Callable[..., Any], path: PathLike, encoding: str) -> Any:
    """--encoding describes the user's text, so a model's file gets it only if it is not UTF-8."""
    try:
        return read(path)
    except InputError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        return read(path, encoding=encoding)


def add_tokenizer(parser: Parser) -> None:
    """How text is cut into tokens."""
    kind = fields(Tokenizer)[0]
    parser.add_argument(
        "--tokenizer",
        dest=kind.name,
        choices=kind.metadata["choices"],
        help=f"{kind.metadata['help']} (default: {kind.default})",
    )
    parser.add_settings(Tokenizer(), "text", leave_out=[kind.name])
    add_encoding(parser)


def add_training_text(parser: Parser) -> None:
    """What every kind of `train` takes, but for --seed and --threads."""
    parser.add_argument("text", metavar="TEXT", nargs="+", help="text files; - is standard input")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="the file to write")
    parser.add_argument("--valid", metavar="TEXT", help="held-out text")
    parser.add_argument(
        "--vocab-from", metavar="MODEL", help="use this model's words and tokenizer, to mix with it"
    )
    add_tokenizer(parser)
    parser.add_settings(VocabularyLimits(), "vocabulary")
    add_json(parser)


def check_output(output: PathLike, *inputs: PathLike | None) -> None:
    """Before any work, refuse an output that cannot be written or that is one of the inputs."""
    check_writable(output)
    if Path(output).resolve() in [Path(path).resolve() for path in inputs if path is not None]:
        raise OutputError(f"{output} is also an input, and would be lost: choose another output")


def read_training_text(args: Namespace) -> Corpus:
    """Check -o, then read TEXT as the flags of `add_training_text` say."""
    check_output(args.output, *args.text, args.valid)
    vocabulary = scratchlm.load(args.vocab_from).vocabulary if args.vocab_from else None
    tokenizer = replace(
        vocabulary.tokenizer if vocabulary else Tokenizer(), **given(args, Tokenizer)
    )
    limits = given(args, VocabularyLimits)
    return Corpus.from_files(
        args.text, tokenizer, vocabulary=vocabulary, encoding=args.encoding, **limits
    )


def read_valid_text(args: Namespace, vocabulary: Vocabulary) -> Corpus | None:
    """Read --valid, if it was given."""
    if args.valid is None:
        return None
    return Corpus.from_files(args.valid, vocabulary=vocabulary, encoding=args.encoding)
