"""Smoothing the merged runs a block at a time, into a table that stays on disk."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.threads import allowed_threads, blas_threads
from scratchlm.ngram import methods, smoothing
from scratchlm.ngram.disk.plan import MOST_THREADS, Plan, each
from scratchlm.ngram.disk.runs import Column, Merged, count_runs
from scratchlm.ngram.disk.table import Block, GrowingTable
from scratchlm.ngram.methods import Discounts, Method, apply, uniform_distribution
from scratchlm.ngram.pruning import remainder
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import STUPID_WEIGHT, Level
from scratchlm.ngram.table import BackoffTable
from scratchlm.text.corpus import Corpus


def estimate_on_disk(
    corpus: Corpus, settings: NgramSettings, memory: float
) -> tuple[BackoffTable, list[Discounts]]:
    """The very table that `estimate` and `apply_cutoffs` would make, and each order's discounts."""
    words, counts = len(corpus.vocabulary), corpus.counts()
    with blas_threads(min(allowed_threads(), MOST_THREADS)):
        plan = Plan.within(memory, corpus.tokens, words, corpus.temp_dir)
        runs, smoother = count_runs(corpus, settings.order, plan), _Smoother(settings, plan)
        # An order is smoothed once the one above is merged, which tells what precedes its n-grams.
        above = Merged(runs.pop(2), None, words, plan) if runs else None
        uniform = uniform_distribution(corpus.vocabulary, counts, settings.closed_vocabulary)
        lower = smoother.unigrams(counts, uniform, above)
        while merged := above:
            above = Merged(runs.pop(merged.n + 1), merged, words, plan) if runs else None
            lower = smoother.order(merged, above, lower)
            logging.getLogger(__name__).info(f"Smoothed {merged.size:,} {merged.n}-grams")
    return smoother.table.finished(smoother.log_unseen), smoother.discounts


class _Smoother:
    """Smooths the orders from 1 up. Each returns p(w | h′) for the n-grams above it, by run."""

    def __init__(self, settings: NgramSettings, plan: Plan) -> None:
        self.settings, self.plan, self.method = settings, plan, partial(methods.smooth, settings)
        self.log_unseen = math.log(STUPID_WEIGHT) if settings.smoothing == "stupid-backoff" else 0.0
        self.table, self.discounts = GrowingTable(plan.folder), list[Discounts]()

    def unigrams(self, c: Ids, uniform: Floats, above: Merged | None) -> Column:
        """The unigrams fit in memory."""
        self.V, words = int(np.count_nonzero(uniform)), len(c)
        preceded, followers = np.zeros(words, np.int64), np.array([words])
        if above:
            for run in above.runs:
                preceded += above.preceding(run, words)
        level = Level(c * (uniform > 0), preceded, uniform, np.zeros(words, np.intp), 1, self.V)
        p, log_prob, log_backoff, used = apply(self.method, level, 1, followers)
        self.discounts.append(used)
        self.table.add_order([Block(followers, log_backoff, np.arange(words), log_prob, None)])
        return self._lower(above, lambda run: p)

    def order(self, merged: Merged, above: Merged | None, lower: Column) -> Column:
        """Any higher order goes a block at a time."""
        n, cutoffs = merged.n, self.settings.cutoffs
        preceded, p_by_block = self._preceded(merged, above), Column(np.float64, self.plan)
        method, used = self._method(merged, preceded), {}

        def smooth(block: int) -> Block:
            c, h, rank = merged.c[block], merged.h[block], merged.rank[block].astype(np.intp)
            start, stop = merged.edges[block : block + 2].tolist()
            p_lower = np.empty(len(c))
            p_lower[rank] = merged.to_block(lower, block)
            level = Level(c, preceded(block), p_lower, h.astype(np.intp), stop - start, self.V)
            followers = np.bincount(level.h, None, level.contexts)
            p, log_prob, log_backoff, used[block] = apply(method, level, n, followers)
            if above:
                p_by_block[block] = p.take(rank)
            done = Block(followers, log_backoff, merged.word[block], log_prob, None)
            done = _cut(done, level, c > cutoffs[n - 1]) if cutoffs else done
            if self.log_unseen:
                done.log_backoff[:] = self.log_unseen
            return done

        self.table.add_order(
            each(f"Smoothing {n}-grams", smooth, merged.blocks, len(merged.blocks))
        )
        self.discounts += [used[0]] if merged.size else []
        return self._lower(above, partial(merged.to_run, p_by_block))

    def _preceded(self, merged: Merged, above: Merged | None) -> Callable[[int], Ids]:
        """A function that gives `Level.preceded` for a block."""
        if above is None:
            return lambda block: np.zeros(merged.c.sizes[block], np.int32)
        by_run, by_block = Column(np.int32, self.plan), Column(np.int32, self.plan)

        def in_run(run: int) -> None:
            by_run[run] = above.preceding(run, merged.run_sizes[run])

        def in_block(block: int) -> None:
            by_block[block] = np.bincount(merged.rank[block], merged.to_block(by_run, block))

        merged.each_run("Adjusting", in_run)
        merged.each_block("Adjusting", in_block)
        return by_block.__getitem__

    def _method(self, merged: Merged, preceded: Callable[[int], Ids]) -> Method:
        """The chosen method. Kneser-Ney gets the discounts of the whole order, not of one block."""
        if self.settings.smoothing != "kneser-ney" or self.settings.discount:
            return self.method

        def counts_of_counts(block: int) -> list[int]:
            before = preceded(block)
            return smoothing.counts_of_counts(np.where(before > 0, before, merged.c[block]), 4)

        t = np.sum(merged.each_block("Discounting", counts_of_counts), axis=0).tolist()
        discounts, fell_back = smoothing.kneser_ney_discounts(t)
        return lambda level, n: smoothing.kneser_ney(level, discounts)._replace(fell_back=fell_back)

    def _lower(self, above: Merged | None, p_in_run: Callable[[int], Floats]) -> Column:
        lower = Column(np.float64, self.plan)
        if above:

            def look_up(run: int) -> None:
                lower[run] = p_in_run(run).take(above.suffix[run])

            above.each_run("Interpolating", look_up)
        return lower


def _cut(whole: Block, level: Level, keep: Mask) -> Block:
    """Only the n-grams to keep, with α(h) = left(h) / room(h) as in `pruning.renormalize`."""
    h, log_prob = level.h[keep], whole.log_prob[keep]
    with np.errstate(divide="ignore"):
        log_lower = np.log(level.lower[keep]).astype(np.float32)  # As the table holds it.
    left = remainder(h, np.exp(log_prob, dtype=np.float64), level.contexts)
    room = remainder(h, np.exp(log_lower, dtype=np.float64), level.contexts)
    followers = np.bincount(h, None, level.contexts)
    return Block(followers, np.log(left / room), whole.word[keep], log_prob, keep)
