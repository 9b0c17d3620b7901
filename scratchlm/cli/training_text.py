"""The flags that name a training text and its vocabulary, and reading that text."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scratchlm._support.writing import PathLike, check_writable, is_device
from scratchlm.cli.field import add_field, text_options
from scratchlm.cli.options import add_json, load_model, plugins
from scratchlm.cli.parser import Parser, given
from scratchlm.cli.paths import InputPath, OutputPath, TrainingOutput
from scratchlm.cli.tokenizer_options import add_tokenizer, read_tokenizer
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.storage import is_model_file
from scratchlm.text.compression import format_suffix
from scratchlm.text.corpus import Corpus
from scratchlm.text.files import Paths, read_lines
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits
from scratchlm.training.distributed.launch import join_ranks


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
    parser.add_argument(
        "--temp-dir",
        type=str,
        metavar="FOLDER",
        help="where a long text's temporary files go (default: beside the output)",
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
        from scratchlm.pretrained.tokenizer_files import load_vocabulary

        return Namespace(vocabulary=load_vocabulary(path))
    if format_suffix(path) == ".json":
        from scratchlm.text.tokenizer_json import read_tokenizer_json

        return Namespace(vocabulary=read_tokenizer_json(path))
    if is_model_file(path) or _is_arpa(path, args.encoding):
        return load_model(args, path)
    from scratchlm.text.word_list import read_word_list

    return Namespace(vocabulary=read_word_list(path, read_tokenizer(args), args.encoding))


def _is_arpa(path: PathLike, encoding: str) -> bool:
    lines = read_lines(path, encoding, errors="replace")
    return format_suffix(path) == ".arpa" or any(line.strip() == "\\data\\" for line in lines)


def read_training_text(
    args: Namespace, vocabulary: Vocabulary | None = None, *, rare_words_unknown: bool = False
) -> Corpus:
    """Read TEXT as the flags of `add_training_text` say, or under a given vocabulary.

    With `rare_words_unknown`, words seen once become `<unk>`, so that a model learns how likely an
    unknown word is. That is unless the flags choose the words, or the text has `<unk>` already.
    """
    if vocabulary is None and (source := open_vocabulary_source(args)):
        vocabulary = source.vocabulary
    tokenizer = read_tokenizer(args, vocabulary.tokenizer if vocabulary else None)
    limits = given(args, VocabularyLimits)
    drops_rare_words = (
        rare_words_unknown and tokenizer.tokens_are_words and not (vocabulary or limits)
    )

    def read() -> Corpus:
        corpus = _read(args, args.text, vocabulary, tokenizer=tokenizer, **limits)
        if drops_rare_words and not corpus.unknown_words()[0]:
            return corpus.limited(min_count=2)
        return corpus

    return _once_on_each_host(read, args, vocabulary)


def read_valid_text(args: Namespace, vocabulary: Vocabulary) -> Corpus | None:
    """Read --valid, if it was given."""
    if args.valid is None:
        return None
    return _once_on_each_host(lambda: _read(args, args.valid, vocabulary), args, vocabulary)


def _read(args: Namespace, paths: Paths, vocabulary: Vocabulary | None, **options: Any) -> Corpus:
    options |= {"fused": getattr(args, "fused", True), "temp_dir": _temp_dir(args)}
    return Corpus.from_files(paths, vocabulary=vocabulary, **text_options(args), **options)


def _once_on_each_host(
    read: Callable[[], Corpus], args: Namespace, vocabulary: Vocabulary | None
) -> Corpus:
    if (ranks := join_ranks()).size == 1:
        return read()
    from scratchlm.cli.ranks import shared_corpus

    return shared_corpus(read, ranks, vocabulary, plugins(args), _temp_dir(args))


def _temp_dir(args: Namespace) -> Path | None:
    """The system's own folder is the last choice, since it is often small, or held in memory."""
    if (chosen := getattr(args, "temp_dir", None)) is not None:
        check_writable(Path(chosen, "temporary files"))
        return Path(chosen)
    beside = Path(args.output).resolve().parent
    return beside if os.access(beside, os.W_OK) and not is_device(args.output) else None
