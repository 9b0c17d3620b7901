"""Sorted runs of n-grams on disk, and their merging."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.mapping import DiskArray, require_disk
from scratchlm.errors import option, warn
from scratchlm.ngram.counts import count_orders
from scratchlm.ngram.disk.plan import Plan, each
from scratchlm.ngram.settings import require_numbering, require_room
from scratchlm.text.corpus import Corpus

Result = TypeVar("Result")

_SAMPLES_PER_PIECE = 8


class Column:
    """A value for each n-gram of an order, on disk. `column[i]` is run i's values, or block i's."""

    def __init__(self, dtype: DTypeLike, plan: Plan) -> None:
        self._values = DiskArray(dtype, plan.folder)
        self._starts: dict[int, int] = {}
        self.sizes: dict[int, int] = {}

    def __setitem__(self, i: int, values: NDArray[Any]) -> None:
        self._starts[i], self.sizes[i] = self._values.append(values), len(values)

    def __getitem__(self, i: int) -> NDArray[Any]:
        return self._values.read(self._starts[i], self._starts[i] + self.sizes[i])

    def across(self, starts: Ids, stops: Ids) -> NDArray[Any]:
        """`self[i][starts[i] : stops[i]]` for every i, end to end."""
        origins = np.array([self._starts[i] for i in range(len(starts))])
        return self._values.gather((origins + starts).tolist(), (origins + stops).tolist())


class Runs:
    """One order's n-grams, with a column for each field of `Counted`, by run."""

    def __init__(self, plan: Plan) -> None:
        self.word, self.prefix, self.suffix, self.c = (Column(np.int32, plan) for _ in range(4))


def count_runs(corpus: Corpus, order: int, plan: Plan) -> dict[int, Runs]:
    """Count each part of the text by itself, and keep the runs of each order from 2 up."""
    orders = {n: Runs(plan) for n in range(2, order + 1)}

    def count(numbered: tuple[int, Ids]) -> tuple[int, list[int]]:
        run, ids = numbered
        require_room(len(ids))
        for n, counted in enumerate(count_orders(ids, corpus.vocabulary, order), 1):
            for name in counted._fields if n > 1 else ():
                getattr(orders[n], name)[run] = getattr(counted, name)
        return len(ids), [runs.c.sizes[run] for runs in orders.values()]

    parts, longest = enumerate(_whole_sentences(corpus, plan.run)), 0
    for tokens, sizes in each("Counting", count, parts, -(-plan.tokens // plan.run)):
        if not longest:  # The first run shows how much all will need, with the merging.
            each_token = (16 * sum(sizes) + 60 * max(sizes, default=0)) / tokens
            require_disk(each_token * (plan.tokens - tokens), plan.folder, "counting this text")
        longest = max(longest, tokens)
    if longest > max(2 * plan.run, 1 << 20):
        warn(
            f"a sentence of {longest:,} tokens was counted at once, which may exceed "
            f"{option('memory')}: cut the text into shorter ones"
        )
    logging.getLogger(__name__).info(f"Counted {plan.tokens:,} tokens into sorted runs on disk")
    return orders


def _whole_sentences(corpus: Corpus, size: int) -> Iterator[Ids]:
    """The ids, at most `size` at a time unless one sentence is longer."""
    offsets, first = corpus.offsets, 0
    while first < len(corpus):
        last = max(int(offsets.searchsorted(offsets[first] + size, side="right")) - 1, first + 1)
        yield corpus.read(offsets[first], offsets[last])
        first = last


class Merged:
    """One order's distinct n-grams, in blocks. Block b has the contexts `edges[b] : edges[b + 1]`.

    Each run is cut where the blocks meet, so its n-grams form a grid of pieces: one for each run
    and block. A column that was written by run can be read by block, and the other way round.

    By block, for each distinct n-gram: `word`, `c`, and `h`, its context, from 0 in each block.
    By block, for each n-gram of its pieces: `rank`, which of the distinct ones it is, and
    `is_first`, whether no earlier run has it. By run: `suffix`.
    """

    def __init__(self, runs: Runs, below: "Merged | None", words: int, plan: Plan) -> None:
        self.n: int = below.n + 1 if below else 2
        self.suffix, self.run_sizes, self.plan = runs.suffix, runs.c.sizes, plan
        self.runs = range(len(self.run_sizes))
        # Each n-gram's context, numbered among those of all runs. For a bigram it is a word's id.
        context = Column(np.int32, plan) if below else runs.prefix
        step = max(plan.block // (_SAMPLES_PER_PIECE * len(self.runs)), 1)

        def find_contexts(run: int) -> Ids:
            found = runs.prefix[run]
            if below:
                context[run] = found = below.numbers(run)[found]
            return found[::step].copy()

        samples = np.sort(np.concatenate(self.each_run("Numbering", find_contexts)))
        contexts = below.size if below else words
        evenly = np.append(np.arange(0, max(contexts, 1), 2 * plan.block), contexts)
        self.edges = np.union1d(samples[:: max(plan.block // step, 1)], evenly).astype(np.int32)
        self.edges = self.edges if contexts else np.zeros(2, np.int32)
        # Where each piece starts in its run (runs, blocks + 1), and its block (runs + 1, blocks).
        cuts = self.each_run("Cutting", lambda run: context[run].searchsorted(self.edges))
        self._in_run = np.array(cuts)
        self._in_block = np.pad(np.diff(self._in_run).cumsum(axis=0), [(1, 0), (0, 0)])
        self.word, self.h, self.c, self.rank = (Column(np.int32, plan) for _ in range(4))
        self.is_first = Column(bool, plan)

        def merge(block: int) -> int:
            h, word, c = (self.to_block(x, block) for x in (context, runs.word, runs.c))
            h -= self.edges[block]
            key = h.astype(np.int64) * words + word
            order = key.argsort(kind="stable")  # It finds the sorted pieces, and merges them.
            is_new = np.diff(key.take(order), prepend=-1) > 0
            rank, is_first = np.empty(len(key), np.intp), np.zeros(len(key), bool)
            first = order[is_new]
            rank[order], is_first[first] = is_new.cumsum() - 1, True
            self.rank[block], self.is_first[block] = rank, is_first
            self.word[block], self.h[block] = word.take(first), h.take(first)
            self.c[block] = np.bincount(rank, c)
            return len(first)

        self.blocks = range(len(self.edges) - 1)
        self._starts = np.cumsum([0, *self.each_block("Merging", merge)])
        self.size: int = int(self._starts[-1])
        require_numbering(self.size)

    def each_run(self, doing: str, function: Callable[[int], Result]) -> list[Result]:
        """Call a function with the number of each run."""
        return list(each(f"{doing} {self.n}-grams", function, self.runs, len(self.runs)))

    def each_block(self, doing: str, function: Callable[[int], Result]) -> list[Result]:
        """Call a function with the number of each block."""
        return list(each(f"{doing} {self.n}-grams", function, self.blocks, len(self.blocks)))

    def to_block(self, by_run: Column, block: int) -> NDArray[Any]:
        """A block's pieces of a column that was written by run."""
        return by_run.across(self._in_run[:, block], self._in_run[:, block + 1])

    def to_run(self, by_block: Column, run: int) -> NDArray[Any]:
        """A run's pieces of a column that was written by block."""
        return by_block.across(self._in_block[run], self._in_block[run + 1])

    def numbers(self, run: int) -> Ids:
        """Which of the distinct n-grams each of a run's n-grams is, counting from 0."""
        starts = np.repeat(self._starts[:-1].astype(np.int32), np.diff(self._in_run[run]))
        return starts + self.to_run(self.rank, run)

    def of_suffixes(self, p_in_run: Callable[[int], Floats]) -> Column:
        """p(w | h′) for each n-gram, by run, given the p of each run's (n − 1)-grams."""
        lower = Column(np.float64, self.plan)

        def look_up(run: int) -> None:
            lower[run] = p_in_run(run).take(self.suffix[run])

        self.each_run("Interpolating", look_up)
        return lower

    def preceding(self, run: int, suffixes: int) -> Ids:
        """For each of a run's (n − 1)-grams, how many words precede it for the first time."""
        return np.bincount(self.suffix[run][self.to_run(self.is_first, run)], None, suffixes)
