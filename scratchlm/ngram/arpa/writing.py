"""Writing ARPA files that KenLM and other toolkits read."""

import gzip
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, BinaryIO

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.errors import InputError, ScratchlmWarning, quote
from scratchlm.ngram.model import NgramModel
from scratchlm.storage import PathLike, write_file
from scratchlm.text.compression import opener
from scratchlm.text.tokenizers import Tokenizer, WhitespaceTokenizer
from scratchlm.text.vocabulary import Vocabulary

_ZERO = -99
"""What ARPA files put for log₁₀ 0."""
_INEXPRESSIBLE = {
    "mle": "gives unseen n-grams probability 0",
    "stupid-backoff": "is not a probability, and has a weight for unseen contexts",
}


def write_arpa(model: object, path: PathLike) -> None:
    """Write an n-gram model as ARPA, compressed if the name ends in .gz, .bz2, .xz or .zst."""
    if not isinstance(model, NgramModel):
        raise InputError(
            f"ARPA cannot express this {type(model).__name__}, only a single n-gram model: "
            "export one from scratchlm train ngram"
        )
    tokenizer = model.vocabulary.tokenizer
    check_settings(model.smoothing, tokenizer)
    check_vocabulary(model.vocabulary)
    if type(tokenizer) is not WhitespaceTokenizer or tokenizer.lowercase:
        message = "ARPA holds no tokenizer: give it text that is tokenised as this model's was"
        warnings.warn(message, ScratchlmWarning, stacklevel=2)

    def write(raw: BinaryIO) -> None:
        with _compressing(raw, path) as file:
            for text in _lines(model):
                file.write(text.encode())

    write_file(path, write)


def check_settings(smoothing: str | None, tokenizer: Tokenizer) -> None:
    """Refuse settings whose model ARPA cannot hold."""
    if smoothing in _INEXPRESSIBLE:
        raise InputError(
            f"ARPA cannot express {smoothing}, which {_INEXPRESSIBLE[smoothing]}: "
            "train with another --smoothing"
        )
    if tokenizer.newline_is_text:
        raise InputError(
            "ARPA cannot express a bpe model, since it has no place for the merges: "
            "keep the model as .npz, or train with another --tokenizer"
        )


def check_vocabulary(vocabulary: Vocabulary) -> None:
    """Refuse tokens that ARPA cannot hold."""
    check_settings(None, vocabulary.tokenizer)
    if not vocabulary.has_usual_special_tokens:
        raise InputError(
            "ARPA cannot express special tokens other than <unk>, <s> and </s>: "
            "keep the model as .npz, or train with a vocabulary that has those"
        )
    for word in vocabulary:
        if not word or re.search(r"[ \0\t\n\r]", word):
            raise InputError(
                f"ARPA cannot express the token {quote(word)}, since whitespace separates its "
                "words: write the text with a symbol such as _ for it, and train again"
            )


def _compressing(
    raw: BinaryIO, path: PathLike
) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    compress = opener(path)
    if compress is gzip.open:  # Its header would otherwise name the temporary file.
        return gzip.GzipFile(path, "wb", compresslevel=6, fileobj=raw, mtime=0)
    return nullcontext(raw) if compress is open else compress(raw, "wb")


def _lines(model: NgramModel) -> Iterator[str]:
    table, trie = model._table, model._table.trie
    words = np.array(model.vocabulary.words, object)
    # KenLM loads nothing below order 2, so a unigram model gets an empty section of bigrams.
    sizes = trie.sizes() + [0] * (trie.order == 1)
    yield "\\data\\\n"
    yield from (f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
    for n, size in enumerate(sizes, 1):
        yield f"\n\\{n}-grams:\n"
        for nodes in trie.blocks(n) if size else ():
            layout = "%.8g\t" + " ".join(["%s"] * n)
            columns = [
                np.minimum(_log10(table.log_prob[nodes]), 0),
                *words[trie.ngrams(nodes, n).T],
            ]
            if n < trie.order:
                layout += "\t%.8g"
                columns.append(_log10(table.log_backoff[nodes]))
            rows = zip(*(column.tolist() for column in columns), strict=True)
            yield "\n".join(map(layout.__mod__, rows)) + "\n"
    yield "\n\\end\\\n"


def _log10(natural: Floats) -> Floats:
    return np.where(natural == -np.inf, _ZERO, natural.astype(np.float64) / np.log(10))
