"""A vector for each word, and the questions that cosines answer."""

import difflib
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats
from scratchlm.errors import InputError, SettingsError
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.storage import Record, Savable
from scratchlm.text.tokenizer import Tokenizer
from scratchlm.text.vocabulary import SPECIAL_WORDS, Vocabulary

_SPELLINGS_SEARCHED = 100_000
"""Suggestions come from this many words, the most frequent, so that an error stays quick."""


@runtime_checkable
class EmbeddingModel(Protocol):
    """What every neural model has: row i of its embedding belongs to word i."""

    vocabulary: Vocabulary
    embedding: Embedding


class WordVectors(Savable):
    """Words as points, compared by cos(a, b) = a · b / (|a| |b|).

    `WordVectors(words, vectors)` takes a list of words, or a `Vocabulary`, and a row for each.
    Row i of `.vectors`, (V, D), belongs to word i of `.vocabulary`. A row of zeros has no
    direction, so its word counts as unknown. `<unk>`, `<s>` and `</s>` have such rows unless they
    were given others, and are never an answer.

    `.training` holds the settings and losses of `train_vectors`, or nothing.
    """

    def __init__(self, words: Vocabulary | Iterable[str], vectors: ArrayLike) -> None:
        if not isinstance(words, Vocabulary | str):
            words = list(words)
        self.vocabulary = (
            words if isinstance(words, Vocabulary) else Vocabulary(words, Tokenizer("whitespace"))
        )
        ids, given = self.vocabulary.encode(words), np.asarray(vectors)
        if given.ndim != 2 or len(given) != len(ids) or not given.size:
            raise InputError(f"{len(ids)} words need shape ({len(ids)}, D), not {given.shape}")
        if (repeated := np.flatnonzero(np.bincount(ids) > 1)).size:
            raise InputError(f"{self.vocabulary.words[repeated[0]]!r} is listed twice: keep one")
        self.vectors: Floats = np.zeros((len(self.vocabulary), given.shape[1]), np.float32)
        self.vectors[ids] = given
        self.vectors.flags.writeable = False  # The lengths below must stay true.
        self._lengths = np.sqrt(np.einsum("vd,vd->v", self.vectors, self.vectors))
        if (broken := np.flatnonzero(~np.isfinite(self._lengths))).size:
            raise InputError(
                f"the vector of {self.vocabulary.words[broken[0]]!r} is not finite: "
                "remove it, or train again with a lower --lr"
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
        return f"<WordVectors of {np.count_nonzero(self._lengths):,} words, size {self.size}>"

    def __contains__(self, word: str) -> bool:
        return self._find(word) is not None

    def __iter__(self) -> Iterator[str]:
        """Yield the words that have a vector."""
        return iter(self.vocabulary.tokens(np.flatnonzero(self._lengths)))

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
                f"{weight.shape[1]}: train it with --embedding {self.size}"
            )
        found = enumerate(map(self._find, model.vocabulary))
        sources = {row: i for row, i in found if i is not None}
        if not sources:
            raise InputError(
                "the vectors and the model have no word in common: check --lowercase and "
                "--tokenizer, or train vectors on the model's text"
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
    def from_record(cls, record: Record, **user_code: Any) -> "WordVectors":
        """The inverse of `to_record`."""
        vocabulary = Vocabulary.from_json(record.header["vocabulary"])
        loaded = cls(vocabulary, record.array("vectors", np.float32, len(vocabulary), None))
        loaded.training = dict(record.header["training"])
        return loaded

    def _find(self, word: str) -> int | None:
        """The row of a word as given, or else as the tokenizer would have spelt it."""
        for spelling in (word, self.vocabulary.tokenizer.normalize(word)):
            if spelling in self.vocabulary and self._lengths[self.vocabulary.id(spelling)]:
                return self.vocabulary.id(spelling)
        return None

    def _id(self, word: str) -> int:
        if not isinstance(word, str):
            raise InputError(f"a word is a string, not {word!r}")
        if (i := self._find(word)) is not None:
            return i
        known = list(self)[:_SPELLINGS_SEARCHED]
        spellings = {other.lower(): other for other in reversed(known)}
        close = [repr(spellings[key]) for key in difflib.get_close_matches(word.lower(), spellings)]
        cure = f"did you mean {' or '.join(close)}?" if close else "try a more frequent word"
        raise InputError(f"{word!r} has no vector: {cure}")

    def _unit(self, i: int) -> Floats:
        return self.vectors[i] / self._lengths[i]

    def _nearest(self, query: Floats, asked: list[int], top: int) -> list[tuple[str, float]]:
        if not isinstance(top, numbers.Integral) or top < 1:
            raise SettingsError(f"--top must be a whole number, at least 1, not {top!r}")
        is_answer = self._lengths > 0
        is_answer[[*range(len(SPECIAL_WORDS)), *asked]] = False
        ids = np.flatnonzero(is_answer)
        cosines = (self.vectors @ query)[ids] / self._lengths[ids] / (np.linalg.norm(query) or 1)
        best = np.argsort(-cosines, kind="stable")[:top]
        return list(zip(self.vocabulary.tokens(ids[best]), cosines[best].tolist(), strict=True))


def _require_embedding(model: object) -> EmbeddingModel:
    if not (isinstance(model, EmbeddingModel) and isinstance(model.embedding, Embedding)):
        raise InputError(
            f"this {type(model).__name__} has no word vectors: use a model from "
            "scratchlm train skipgram or scratchlm train lstm, for example"
        )
    return model
