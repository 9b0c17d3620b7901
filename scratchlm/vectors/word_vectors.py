"""A vector for each word, and the questions that cosines answer."""

import difflib
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats
from scratchlm.errors import InputError, SettingsError, option, quote
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.storage import Record, Savable
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_SPELLINGS_SEARCHED = 100_000
"""Suggestions come from this many words, the most frequent, so that an error stays quick."""


class EmbeddingModel(Protocol):
    """What every neural model has: row i of its embedding belongs to word i."""

    vocabulary: Vocabulary
    embedding: Embedding


class WordVectors(Savable):
    """Words as points, compared by cos(a, b) = a · b / (|a| |b|).

    `WordVectors(words, vectors)` takes a list of words, or a `Vocabulary`, and a row for each.
    Row i of `.vectors`, (V, D), belongs to word i of `.vocabulary`. A row of zeros has no
    direction, so its word counts as unknown. `<unk>`, `<s>` and `</s>` have such rows unless they
    were given others, and are never an answer. Of a subword vocabulary, only the tokens that start
    a word count as words: "king" is the token " king", and not the end of "working".

    `.training` holds the settings and losses of `train_vectors`, or nothing.
    """

    def __init__(self, words: Vocabulary | Iterable[str], vectors: ArrayLike) -> None:
        if isinstance(words, Vocabulary):
            self.vocabulary = words
        else:
            words = words if isinstance(words, str) else list(words)  # A string is refused next.
            self.vocabulary = Vocabulary(words, Tokenizer("whitespace"))
        ids, given = self.vocabulary.encode(words), np.asarray(vectors)
        self.ids = _word_ids(self.vocabulary)
        """The row of each word."""
        self._words = {i: word for word, i in self.ids.items()}
        if given.ndim != 2 or len(given) != len(ids) or not given.size:
            raise InputError(f"{len(ids)} words need shape ({len(ids)}, D), not {given.shape}")
        if (repeated := np.flatnonzero(np.bincount(ids) > 1)).size:
            raise InputError(f"{quote(self.vocabulary.words[repeated[0]])} is listed twice")
        self.vectors: Floats = np.zeros((len(self.vocabulary), given.shape[1]), np.float32)
        self.vectors[ids] = given
        self.vectors.flags.writeable = False  # The lengths below must stay true.
        self._lengths = np.sqrt(np.einsum("vd,vd->v", self.vectors, self.vectors))
        if (broken := np.flatnonzero(~np.isfinite(self._lengths))).size:
            raise InputError(
                f"the vector of {quote(self.vocabulary.words[broken[0]])} is not finite: "
                f"remove it, or train again with a lower {option('lr')}"
            )
        self.training: dict[str, Any] = {}

    @classmethod
    def from_model(cls, model: object) -> "WordVectors":
        """A copy of a neural model's embedding. Word vectors are returned as they are."""
        if isinstance(model, WordVectors):
            return model
        embedded = _require_embedding(model)
        return cls(embedded.vocabulary, embedded.embedding.weight.value)

    @property
    def size(self) -> int:
        """D, the number of dimensions."""
        return self.vectors.shape[1]

    def __repr__(self) -> str:
        return f"<WordVectors of {sum(1 for _ in self):,} words, size {self.size}>"

    def __contains__(self, word: str) -> bool:
        return self._find(word) is not None

    def __iter__(self) -> Iterator[str]:
        """Yield the words that have a vector."""
        return (word for word, i in self.ids.items() if self._lengths[i])

    def __getitem__(self, word: str) -> Floats:
        """A word's vector. Shape: (D,)."""
        return self.vectors[self._id(word)]

    def similarity(self, a: str, b: str) -> float:
        """cos(a, b)."""
        return float(self._unit(self._id(a)) @ self._unit(self._id(b)))

    def similar(self, word: str, top: int = 10) -> list[tuple[str, float]]:
        """The other words of highest cosine with this one, and their cosines."""
        i = self._id(word)
        return self._nearest(self._unit(i), [i], top)

    def analogy(self, word: str, minus: str, plus: str, top: int = 10) -> list[tuple[str, float]]:
        """The words nearest to word − minus + plus, as in king − male + female.

        Each of the three is first scaled to length 1. They are not answers themselves: the
        nearest word would nearly always be one of them.
        """
        ids = [self._id(word), self._id(minus), self._id(plus)]
        a, b, c = map(self._unit, ids)
        return self._nearest(a - b + c, ids, top)

    def initialize(self, model: EmbeddingModel) -> int:
        """Start a neural model's embedding from these vectors. Return how many words got one.

        One factor scales them all to the root mean square of the rows that they replace. So
        every cosine is kept, and the model's learning rate suits them as it did its own start.
        """
        weight = _require_embedding(model).embedding.weight.value
        if weight.shape[1] != self.size:
            raise SettingsError(
                f"the vectors have {self.size} dimensions and the model's embedding has "
                f"{weight.shape[1]}: train it with {option('embedding', self.size)}"
            )
        if model.vocabulary == self.vocabulary:  # Even parts of words then have their vectors.
            sources = {i: i for i in np.flatnonzero(self._lengths).tolist()}
        else:
            found = ((row, self._find(word)) for word, row in _word_ids(model.vocabulary).items())
            sources = {row: i for row, i in found if i is not None}
        if not sources:
            raise InputError(
                f"the vectors and the model have no word in common: check {option('lowercase')} "
                f"and {option('tokenizer')}, or train vectors on the model's text"
            )
        rows, vectors = list(sources), self.vectors[list(sources.values())]
        weight[rows] = vectors * (np.linalg.norm(weight[rows]) / np.linalg.norm(vectors) or 1)
        return len(rows)

    def describe(self) -> dict[str, Any]:
        described = {"kind": "vectors", "embedding": self.size, **self.vocabulary.describe()}
        return described | self.training

    def to_record(self) -> Record:
        header = {"vocabulary": self.vocabulary.to_json(), "training": self.training}
        return Record("vectors", header, {"vectors": self.vectors})

    @classmethod
    def from_record(
        cls, record: Record, *, classes: Mapping[str, object] | None = None, **_: object
    ) -> "WordVectors":
        """The inverse of `to_record`."""
        vocabulary = Vocabulary.from_json(record.header["vocabulary"], classes)
        loaded = cls(vocabulary, record.array("vectors", np.float32, len(vocabulary), None))
        loaded.training = dict(record.header["training"])
        return loaded

    def _find(self, word: str) -> int | None:
        """The row of a word as given, or else as the tokenizer would have spelt it."""
        for spelling in (word, self.vocabulary.tokenizer.normalize(word)):
            if spelling in self.ids and self._lengths[self.ids[spelling]]:
                return self.ids[spelling]
        return None

    def _id(self, word: str) -> int:
        if not isinstance(word, str):
            raise InputError(f"a word is a string, not a {type(word).__name__}")
        if (i := self._find(word)) is not None:
            return i
        known = list(self)[:_SPELLINGS_SEARCHED]
        spellings = {other.lower(): other for other in reversed(known)}
        close = [
            quote(spellings[key]) for key in difflib.get_close_matches(word.lower(), spellings)
        ]
        cure = f"did you mean {' or '.join(close)}?" if close else "try a more frequent word"
        raise InputError(f"{quote(word)} has no vector: {cure}")

    def _unit(self, i: int) -> Floats:
        return self.vectors[i] / self._lengths[i]

    def _nearest(self, query: Floats, asked: list[int], top: int) -> list[tuple[str, float]]:
        if not isinstance(top, numbers.Integral) or top < 1:
            raise SettingsError(f"{option('top')} must be a whole number, at least 1, not {top!r}")
        is_answer = np.zeros(len(self.vectors), bool)
        is_answer[list(self._words)] = True
        is_answer &= self._lengths > 0
        is_answer[[*self.vocabulary.special_ids, *asked]] = False
        ids = np.flatnonzero(is_answer)
        cosines = (self.vectors @ query)[ids] / self._lengths[ids] / (np.linalg.norm(query) or 1)
        best = np.argsort(-cosines, kind="stable")[:top]
        return [(self._words[ids[i]], float(cosines[i])) for i in best]


def _word_ids(vocabulary: Vocabulary) -> dict[str, int]:
    """Each word's id. A subword token is a word if it starts with a space, which is dropped."""
    tokenizer = vocabulary.tokenizer
    if tokenizer.tokens_are_words or tokenizer.tokens_are_characters:
        return {word: i for i, word in enumerate(vocabulary)}
    texts = ((tokenizer.join([token]), i) for i, token in enumerate(vocabulary))
    return {text[1:]: i for text, i in texts if re.fullmatch(r" [^\s\ufffd]+", text)}


def _require_embedding(model: object) -> EmbeddingModel:
    embedding = getattr(model, "embedding", None)
    if not isinstance(embedding, Embedding) or not hasattr(model, "vocabulary"):
        raise InputError(
            f"this {type(model).__name__} has no word vectors: use a model from "
            "scratchlm train skipgram or scratchlm train lstm, for example"
        )
    return cast(EmbeddingModel, model)
