"""The flags that name a training text and its vocabulary, and reading that text."""

from argparse import Namespace
from typing import Any

from scratchlm.cli.field import add_field
from scratchlm.cli.options import add_json, load_model
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath, OutputPath, TrainingOutput
from scratchlm.cli.tokenizer_options import add_tokenizer, read_tokenizer
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.storage import PathLike, is_model_file
from scratchlm.text.compression import format_suffix
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits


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
