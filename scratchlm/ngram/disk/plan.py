"""How large a run and a block may be, within a budget of memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from scratchlm._support.machine import allowed_threads, parallel_map
from scratchlm._support.progress import progress_bar
from scratchlm._support.writing import PathLike
from scratchlm.errors import option, warn

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4
"""More would only divide the budget into smaller runs, and wait for the disk."""

# These are measured. benchmarks/ngram.py shows the real peaks.
_PYTHON_BYTES = 300e6
_BYTES_PER_WORD = 350
_BYTES_PER_TOKEN = 70
_LEAST_TO_WORK_IN = 30e6

_CACHED_RUN, _CACHED_BLOCK = 1 << 21, 1 << 17
"""Up to these sizes, most of the work stays in the processor's cache."""
_FEW_RUNS, _MOST_RUNS = 32, 500


@dataclass(frozen=True)
class Plan:
    """A run has at most `run` tokens, and a block about `block` n-grams before they are merged."""

    run: int
    block: int
    tokens: int
    folder: PathLike | None

    @classmethod
    def within(cls, memory: float, tokens: int, words: int, folder: PathLike | None) -> "Plan":
        """The plan for a text with this many tokens and distinct words."""
        fixed = _PYTHON_BYTES + _BYTES_PER_WORD * words
        each_token = allowed_threads() * _BYTES_PER_TOKEN
        least = max(_LEAST_TO_WORK_IN, each_token * tokens / _MOST_RUNS)
        if memory < fixed + least:
            warn(
                f"{option('memory')} is too small for Python and {words:,} distinct words: "
                f"training may take up to {(fixed + least) / 1e6:,.0f} MB"
            )
        most = int(max(memory - fixed, least) / each_token)
        run = min(most, max(_CACHED_RUN, tokens // _FEW_RUNS))
        # A block takes a piece from every run, and each piece should be worth a read.
        return cls(run, min(most // 4, max(_CACHED_BLOCK, 4096 * tokens // run)), tokens, folder)


def each(
    label: str, function: Callable[[Item], Result], items: Iterable[Item], total: int
) -> Iterator[Result]:
    """`parallel_map`, with a bar of progress."""
    with progress_bar(label, total, " parts") as bar:
        for result in parallel_map(function, items):
            bar.update()
            yield result
