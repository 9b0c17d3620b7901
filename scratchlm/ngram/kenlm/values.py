"""The small classes that KenLM's calls take and return."""

from dataclasses import dataclass
from enum import IntEnum
from functools import total_ordering
from typing import NamedTuple


@total_ordering
class State:
    """What a model remembers of the words so far. A model's calls write to it.

    Two states are equal if the model will score all that follows them alike, so a decoder may
    merge their hypotheses. A new state is the null context.
    """

    __slots__ = ("_nodes",)

    def __init__(self) -> None:
        # The trie's nodes of the last word, the last two words, and so on. See `kernels.step`.
        self._nodes: tuple[int, ...] = ()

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
