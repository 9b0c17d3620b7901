"""The calls of KenLM's Python module, with its log₁₀ values, so that a script changes one import.

from scratchlm.ngram import kenlm

model = kenlm.Model("lm.arpa")
model.score("this is a sentence")
"""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial, total_ordering
from pathlib import Path
from typing import NamedTuple, TypeVar

from numba import typeof

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, ModelFileError
from scratchlm.ngram.arpa.reading import read_verbatim
from scratchlm.ngram.arpa.writing import check_expressible
from scratchlm.ngram.kenlm_kernels import score_sentence, step
from scratchlm.ngram.kernels import UNSEEN
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.spellings import spell
from scratchlm.storage import is_model_file, read_record, reading_model

Result = TypeVar("Result")
Nodes = tuple[int, ...]


@total_ordering
class State:
    """What a model remembers of the words so far. A model's calls write to it.

    Two states are equal if the model will score all that follows them alike, so a decoder may
    merge their hypotheses. A new state is the null context.
    """

    __slots__ = ("_nodes",)

    def __init__(self) -> None:
        # The trie's nodes of the last word, the last two words, and so on. See `step`.
        self._nodes: Nodes = ()

    def _key(self) -> int:
        """The node of the longest context, which decides all the shorter ones."""
        return max(self._nodes, default=-1)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, State) else NotImplemented

    def __lt__(self, other: "State") -> bool:
        return self._key() < other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"<State at node {self._key()}>" if self._key() > 0 else "<State with no context>"


class FullScoreReturn(NamedTuple):
    """A word's log₁₀ p, the length of the n-gram that gave it, and whether the word is unknown."""

    log_prob: float
    ngram_length: int
    oov: bool


class LoadMethod(IntEnum):
    """The choices for `Config.load_method`."""

    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    """The choices for `Config.arpa_complain`."""

    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """KenLM's options for loading. They change no score, and `Model` ignores them."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class UnreadableModelError(ModelFileError, OSError):
    """Scripts for KenLM expect an OSError from a file that cannot be loaded."""


class Model:
    """An ARPA file, or the `.npz` of an n-gram model that ARPA could express.

    As in KenLM, text is cut at ASCII whitespace, and is not changed in any other way.
    """

    def __init__(self, path: PathLike | bytes, config: Config | None = None) -> None:
        self.path = os.fsencode(Path(os.fsdecode(path)).absolute())
        path = os.fsdecode(path)
        try:
            self._is_arpa = not is_model_file(path)
            self._model = read_verbatim(path) if self._is_arpa else _open_saved(path)
        except InputError as error:
            raise UnreadableModelError(str(error)) from error
        self.order = self._model.order
        self._id = self._model.vocabulary._ids.get  # `<unk>` has the id 0.
        self._null: Nodes = (UNSEEN,) * max(self.order - 1, 1)

    def __repr__(self) -> str:
        return f"<Model from {Path(os.fsdecode(self.path)).name}>"

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes]]:
        """Another process opens the file again."""
        return Model, (self.path,)

    def __contains__(self, word: str | bytes) -> bool:
        return bool(self._id(word if isinstance(word, str) else _decoded(word)))

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """log₁₀ p(sentence `</s>` | `<s>`). `bos` and `eos` say whether each marker is used."""
        total = self._score_sentence(_encoded(sentence), bos, eos)
        if total == -math.inf:  # Word by word, each probability of 0 counts as −99.
            return sum(log_prob for log_prob, _, _ in self.full_scores(sentence, bos, eos))
        return total

    def perplexity(self, sentence: str | bytes) -> float:
        """The perplexity of one sentence's words and its `</s>`."""
        return 10.0 ** (-self.score(sentence) / (len(_encoded(sentence).split()) + 1))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Yield for each token what `BaseFullScore` returns, as a plain tuple."""
        nodes = self._start if bos else self._null
        for word in _encoded(sentence).split() + [b"</s>"] * bool(eos):
            token = self._id(_decoded(word), 0)
            log_prob, length, nodes = self._step(nodes, token)
            yield log_prob, length, token == 0

    def BeginSentenceWrite(self, state: State) -> None:
        """Make `state` the start of a sentence."""
        state._nodes = self._start

    def NullContextWrite(self, state: State) -> None:
        """Make `state` the empty context."""
        state._nodes = self._null

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """log₁₀ p(word | in_state). The state after the word is written to `out_state`."""
        log_prob, _, out_state._nodes = self._step(in_state._nodes or self._null, self._token(word))
        return log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """`BaseScore`, with the length of the n-gram that matched and whether `word` is unknown."""
        token = self._token(word)
        log_prob, length, out_state._nodes = self._step(in_state._nodes or self._null, token)
        return FullScoreReturn(log_prob, length, token == 0)

    def _token(self, word: str) -> int:
        if not isinstance(word, str):
            raise TypeError(f"a word must be a string, not {type(word).__name__}")
        return self._id(word, 0)

    @cached_property
    def _start(self) -> Nodes:
        return self._step(self._null, self._model.vocabulary.start_id)[2]

    @cached_property
    def _step(self) -> Callable[[Nodes, int], tuple[float, int, Nodes]]:
        table = self._model._table
        if self._is_arpa:  # KenLM adds the suffixes that a pruned file lacks, and reports them.
            table = table.with_suffixes()
        return _bound(step, table.arrays, (self._null, 0))

    @cached_property
    def _score_sentence(self) -> Callable[[bytes, bool, bool], float]:
        fixed = (*self._model._table.arrays, self.order, *spell(self._model.vocabulary.words))
        return _bound(score_sentence, fixed, (b"", True, True))


LanguageModel = Model
"""KenLM's older name."""


def _open_saved(path: str) -> NgramModel:
    record = read_record(path)
    if record.kind != "ngram":
        raise InputError(f"{path} holds no single n-gram model: open it with scratchlm.load")
    with reading_model(path):
        model = NgramModel.from_record(record)
    check_expressible(model)
    return model


def _bound(
    kernel: Callable[..., Result], fixed: tuple[object, ...], examples: tuple[object, ...]
) -> Callable[..., Result]:
    """A kernel with its first arguments fixed, for others of exactly the examples' types.

    An ordinary call first works out every argument's type, which takes longer than scoring a word.
    """
    types = tuple(map(typeof, (*fixed, *examples)))
    return partial(kernel.compile(types), *fixed)  # type: ignore[attr-defined]


def _encoded(text: str | bytes) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if not isinstance(text, bytes):
        raise TypeError(f"a sentence must be a string or bytes, not {type(text).__name__}")
    return text


def _decoded(word: bytes) -> str:
    return str(word, "utf-8", "surrogateescape")
