"""Writing ARPA files that KenLM and other toolkits read."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO, BinaryIO

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.machine import parallel_map
from scratchlm._support.mapping import release_pages
from scratchlm._support.writing import PathLike, write_file
from scratchlm.errors import InputError, option, quote
from scratchlm.inference.mixture import Mixture
from scratchlm.ngram.arpa.kernels import LONGEST_NUMBER, write_lines
from scratchlm.ngram.arpa.parsing import KENLM_TOKENIZER, TOKENIZER_COMMENT
from scratchlm.ngram.merging import merge
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.spellings import spell
from scratchlm.text.compression import opener
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_ZERO = -99
"""What ARPA files put for log₁₀ 0."""
_SEPARATOR = re.compile(r"[ \0\t\n\r]")
_INEXPRESSIBLE = {
    "mle": "gives unseen n-grams probability 0",
    "stupid-backoff": "is not a probability, and has a weight for unseen contexts",
}


def write_arpa(model: object, path: PathLike) -> None:
    """Write an n-gram model as ARPA, compressed if the name ends in .gz, .bz2, .xz or .zst.

    A mixture of n-gram models is first merged into one, by `merge_ngrams`.
    """
    if isinstance(model, Mixture):
        model = merge(model)
    if not isinstance(model, NgramModel):
        raise InputError(
            f"ARPA cannot express this {type(model).__name__}, only n-gram models: "
            "export one from scratchlm train ngram"
        )
    check_expressible(model)

    def write(raw: BinaryIO) -> None:
        with _compressing(raw, path) as file:
            for text in _text(model):
                file.write(text)

    write_file(path, write)


def check_expressible(model: NgramModel) -> None:
    """Refuse a model that ARPA cannot hold."""
    check_settings(model.smoothing, model.vocabulary.tokenizer)
    check_vocabulary(model.vocabulary)


def check_settings(smoothing: str | None, tokenizer: Tokenizer) -> None:
    """Refuse settings whose model ARPA cannot hold."""
    if smoothing in _INEXPRESSIBLE:
        raise InputError(
            f"ARPA cannot express {smoothing}, which {_INEXPRESSIBLE[smoothing]}: "
            f"train with another {option('smoothing')}"
        )
    if tokenizer.newline_is_text:
        raise InputError(
            "ARPA cannot express a bpe model, whose texts are not sentences between <s> and </s>: "
            f"keep the model as .npz, or train with another {option('tokenizer')}"
        )


def check_vocabulary(vocabulary: Vocabulary) -> None:
    """Refuse tokens that ARPA cannot hold."""
    check_settings(None, vocabulary.tokenizer)
    if not vocabulary.has_usual_special_tokens:
        raise InputError(
            "ARPA cannot express special tokens other than <unk>, <s> and </s>: "
            "keep the model as .npz, or train with a vocabulary that has those"
        )
    for word in [""] if "" in vocabulary else filter(_SEPARATOR.search, vocabulary):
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


def _text(model: NgramModel) -> Iterator[bytes | memoryview]:
    table, trie, words = model._table, model._table.trie, spell(model.vocabulary.words)
    lengths = np.diff(words.starts).astype(np.uint32)

    def lines(n: int, nodes: Ids) -> memoryview:
        ngrams, part = trie.ngrams(nodes, n), slice(nodes[0], nodes[-1] + 1)
        columns = [np.minimum(table.log_prob[part], 0), table.log_backoff[part]]
        numbers = _log10(np.stack(columns[: 1 + (n < trie.order)], axis=1))
        text = np.empty(int(lengths.take(ngrams).sum()) + LONGEST_NUMBER * numbers.size, np.uint8)
        for array in table.arrays:
            release_pages(array)
        return text[: write_lines(ngrams, numbers, words, text)].data

    # KenLM loads nothing below order 2, so a unigram model gets an empty section of bigrams.
    sizes = trie.sizes() + [0] * (trie.order == 1)
    if model.vocabulary.tokenizer != KENLM_TOKENIZER:
        settings = json.dumps(model.vocabulary.to_json()["tokenizer"])
        yield f"{TOKENIZER_COMMENT}{settings}\n".encode()
    yield b"\\data\\\n"
    yield from (b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1))
    for n, size in enumerate(sizes, 1):
        yield b"\n\\%d-grams:\n" % n
        yield from parallel_map(partial(lines, n), trie.blocks(n) if size else ())
    yield b"\n\\end\\\n"


def _log10(natural: Floats) -> Floats:
    return np.where(natural == -np.inf, _ZERO, natural.astype(np.float64) / np.log(10))
