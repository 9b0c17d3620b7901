"""Smoothing the merged runs a block at a time, into a table that stays on disk."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.machine import allowed_threads, blas_threads
from scratchlm.ngram.disk.plan import MOST_THREADS, Plan, each
from scratchlm.ngram.disk.runs import Column, Merged, count_runs
from scratchlm.ngram.disk.table import Block, GrowingTable
from scratchlm.ngram.methods import Smoother
from scratchlm.ngram.pruning import remainder
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import Level, counts_of_counts
from scratchlm.ngram.table import BackoffTable
from scratchlm.text.corpus import Corpus


def estimate_on_disk(
    corpus: Corpus, settings: NgramSettings, memory: float
) -> tuple[BackoffTable, Smoother]:
    """The very table that `estimate` and `apply_cutoffs` would make, and what smoothed it."""
    words, c = len(corpus.vocabulary), corpus.counts()
    smoother, table = Smoother(settings, corpus.vocabulary, c), GrowingTable(corpus.temp_dir)
    with blas_threads(min(allowed_threads(), MOST_THREADS)):
        plan = Plan.within(memory, corpus.tokens, words, corpus.temp_dir)
        runs = count_runs(corpus, settings.order, plan)
        # An order is smoothed once the one above is merged, which tells what precedes its n-grams.
        above = Merged(runs.pop(2), None, words, plan) if runs else None
        p_in_run = _smooth_unigrams(smoother, table, c, above)
        while merged := above:
            lower = merged.of_suffixes(p_in_run)
            del p_in_run  # Its file would otherwise stay until the next order is done.
            above = Merged(runs.pop(merged.n + 1), merged, words, plan) if runs else None
            p_in_run = _smooth_order(smoother, table, merged, above, lower)
            logging.getLogger(__name__).info(f"Smoothed {merged.size:,} {merged.n}-grams")
    return table.finished(smoother.log_unseen), smoother


def _smooth_unigrams(
    smoother: Smoother, table: GrowingTable, c: Ids, above: Merged | None
) -> Callable[[int], Floats]:
    """The unigrams fit in memory. Returns a function from a run to the p of its unigrams."""
    words, uniform = len(c), smoother.uniform
    preceded, followers = np.zeros(words, np.int64), np.array([words])
    if above:
        for run in above.runs:
            preceded += above.preceding(run, words)
    level = Level(c * (uniform > 0), preceded, uniform, np.zeros(words, np.intp), 1, smoother.V)
    p, log_prob, log_backoff = smoother.apply(level, 1, followers)
    table.add_order([Block(followers, log_backoff, np.arange(words), log_prob, None)])
    return lambda run: p


def _smooth_order(
    smoother: Smoother, table: GrowingTable, merged: Merged, above: Merged | None, lower: Column
) -> Callable[[int], Floats]:
    """Likewise for a higher order, a block at a time. `lower` holds p(w | h′), by run."""
    n, settings, t = merged.n, smoother.settings, None
    preceded, p_by_block = _preceded(merged, above), Column(np.float64, merged.plan)

    def adjusted_counts_of_counts(block: int) -> list[int]:
        before = preceded(block)
        return counts_of_counts(np.where(before > 0, before, merged.c[block]), 4)

    if settings.smoothing == "kneser-ney" and not settings.discount:
        t = np.sum(merged.each_block("Discounting", adjusted_counts_of_counts), axis=0).tolist()

    def smooth(block: int) -> Block:
        c, h, rank = merged.c[block], merged.h[block], merged.rank[block].astype(np.intp)
        start, stop = merged.edges[block : block + 2].tolist()
        p_lower = np.empty(len(c))
        p_lower[rank] = merged.to_block(lower, block)
        level = Level(c, preceded(block), p_lower, h.astype(np.intp), stop - start, smoother.V, t)
        followers = np.bincount(level.h, None, level.contexts)
        p, log_prob, log_backoff = smoother.apply(level, n, followers)
        if above:
            p_by_block[block] = p.take(rank)
        whole = Block(followers, log_backoff, merged.word[block], log_prob, None)
        if not settings.cutoffs:
            return whole
        cut = _cut(whole, level, c > settings.cutoffs[n - 1])
        return cut._replace(log_backoff=log_backoff) if smoother.log_unseen else cut

    table.add_order(each(f"Smoothing {n}-grams", smooth, merged.blocks, len(merged.blocks)))
    return partial(merged.to_run, p_by_block)


def _preceded(merged: Merged, above: Merged | None) -> Callable[[int], Ids]:
    """A function that gives `Level.preceded` for a block."""
    if above is None:
        return lambda block: np.zeros(merged.c.sizes[block], np.int32)
    by_run, by_block = Column(np.int32, merged.plan), Column(np.int32, merged.plan)

    def in_run(run: int) -> None:
        by_run[run] = above.preceding(run, merged.run_sizes[run])

    def in_block(block: int) -> None:
        by_block[block] = np.bincount(merged.rank[block], merged.to_block(by_run, block))

    merged.each_run("Adjusting", in_run)
    merged.each_block("Adjusting", in_block)
    return by_block.__getitem__


def _cut(whole: Block, level: Level, keep: Mask) -> Block:
    """Only the n-grams to keep, with α(h) = left(h) / room(h) as in `pruning.renormalize`."""
    h, log_prob = level.h[keep], whole.log_prob[keep]
    with np.errstate(divide="ignore"):
        log_lower = np.log(level.lower[keep]).astype(np.float32)  # As the table holds it.
    left = remainder(h, np.exp(log_prob, dtype=np.float64), level.contexts)
    room = remainder(h, np.exp(log_lower, dtype=np.float64), level.contexts)
    followers = np.bincount(h, None, level.contexts)
    return Block(followers, np.log(left / room), whole.word[keep], log_prob, keep)
