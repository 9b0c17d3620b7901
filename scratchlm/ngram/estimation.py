"""Training an n-gram model: count, smooth each order from unigrams up, then prune."""

import math
import warnings
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import memory_limit
from scratchlm._support.settings import takes
from scratchlm.errors import ScratchlmWarning, SettingsError, option
from scratchlm.ngram.counts import NgramCounts
from scratchlm.ngram.disk.estimation import estimate_on_disk
from scratchlm.ngram.fitting import fit_lambdas
from scratchlm.ngram.methods import Discounts, Method, apply, smooth, uniform_distribution
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.pruning import apply_cutoffs
from scratchlm.ngram.settings import NgramSettings, memory_budget, needs_memory
from scratchlm.ngram.smoothing import STUPID_WEIGHT, Level
from scratchlm.ngram.table import BackoffTable
from scratchlm.text.corpus import Corpus, Text, as_corpus

_LARGEST_DEFAULT_BUDGET = 8e9

DiskCorpus = Corpus.from_files
"""Every corpus moves to disk when it is long, so this is only another name."""


@takes(NgramSettings)
def train_ngram(
    text: Corpus | NgramCounts | Text,
    order: int | None = None,
    smoothing: str = NgramSettings.smoothing,
    *,
    valid: Corpus | Text | None = None,
    memory: str | float | None = None,
    **options: Any,
) -> NgramModel:
    """Estimate a model from a text, or from its counts. The order is 3, or that of the counts.

    Only `jelinek-mercer` reads `valid`, to fit its weights. With `memory`, such as "1G" or a
    number of bytes, the work is done on disk within that budget. So it is if the text turns out
    not to fit in memory.
    """
    if order is None:
        order = text.order if isinstance(text, NgramCounts) else NgramSettings.order
    chosen = NgramSettings(order, smoothing, **options)
    budget = memory_budget(memory, chosen, valid is not None)
    if not isinstance(text, Corpus | NgramCounts):
        text = Corpus.from_text(text)
    if smoothing == "jelinek-mercer" and chosen.lambdas is None and valid is None:
        cure = f"fit them on {option('valid')}, or give {option('lambdas')}"
        warnings.warn(f"{smoothing}'s weights are all 0.5: {cure}", ScratchlmWarning, stacklevel=3)
        chosen = replace(chosen, lambdas=[0.5])
    if budget is None:
        try:
            chosen, table, discounts = _estimate_in_memory(text, chosen, valid)
        except MemoryError:
            if isinstance(text, NgramCounts) or needs_memory(chosen, valid is not None):
                raise
            budget = min(memory_limit() / 2, _LARGEST_DEFAULT_BUDGET)
    if budget is not None:
        if isinstance(text, NgramCounts):
            raise SettingsError(f"these counts are already in memory: leave out {option('memory')}")
        table, discounts = estimate_on_disk(text, chosen, budget)
    if guessed := [str(n) for n, (_, fell_back) in enumerate(discounts, 1) if fell_back]:
        warnings.warn(
            f"the counts of order {', '.join(guessed)} give no usable discounts, as is usual "
            "for characters, subwords, little text or few words: fixed ones are used there",
            ScratchlmWarning,
            stacklevel=3,
        )
    used = asdict(replace(chosen, prune=None)) | {"discounts": [d for d, _ in discounts if d]}
    details = {name: list(v) if isinstance(v, tuple) else v for name, v in used.items() if v}
    model = NgramModel(text.vocabulary, table, details)
    return model.pruned(chosen.prune) if chosen.prune else model


def _estimate_in_memory(
    text: Corpus | NgramCounts, chosen: NgramSettings, valid: Corpus | Text | None
) -> tuple[NgramSettings, BackoffTable, list[Discounts]]:
    """The settings with any weights that were fitted, the table, and each order's discounts."""
    counts = text if isinstance(text, NgramCounts) else NgramCounts(text, chosen.order)
    if counts.order != chosen.order:
        raise SettingsError(
            f"these counts are of order {counts.order}: leave out order={chosen.order}"
        )
    unigrams = counts._count[counts._trie.level(1)]
    uniform = uniform_distribution(counts.vocabulary, unigrams, chosen.closed_vocabulary)
    if chosen.smoothing == "jelinek-mercer" and chosen.lambdas is None and valid is not None:
        held_out = as_corpus(valid, counts.vocabulary)
        chosen = replace(chosen, lambdas=fit_lambdas(counts, held_out, uniform))
    table, discounts = estimate(counts, uniform, partial(smooth, chosen))
    is_stupid = chosen.smoothing == "stupid-backoff"
    if is_stupid:  # Only this method has a weight for unseen contexts.
        table = replace(table, log_unseen=math.log(STUPID_WEIGHT))
        table.log_backoff[1:] = table.log_unseen
    if chosen.cutoffs:
        table = apply_cutoffs(table, counts._count, chosen.cutoffs, normalized=not is_stupid)
    return chosen, table, discounts


def estimate(
    counts: NgramCounts, uniform: Floats, method: Method
) -> tuple[BackoffTable, list[Discounts]]:
    """Apply a method to each order. Return the table, and the discounts that each order used."""
    trie, size = counts._trie, int(np.count_nonzero(uniform))
    log_prob = np.zeros(len(trie), np.float32)
    log_backoff = np.zeros(len(trie.first_child) - 1, np.float32)
    discounts, p = [], uniform
    for n in range(1, trie.order + 1):
        nodes, contexts = trie.level(n), trie.level(n - 1)
        c = counts._count[nodes]
        if not len(c):  # No sentence is this long.
            break
        if n == 1:
            c = c * (uniform > 0)  # `<s>` is counted, but never predicted.
        else:
            p = p[counts._suffix[nodes] - contexts.start]
        preceded = np.zeros(len(c), np.int32)
        if n < trie.order:
            preceded += np.bincount(counts._suffix[trie.level(n + 1)] - nodes.start, None, len(c))
        level = Level(c, preceded, p, trie.context_of(n), contexts.stop - contexts.start, size)
        p, log_prob[nodes], log_backoff[contexts], used = apply(
            method, level, n, trie.followers(n - 1)
        )
        discounts.append(used)
        del level
    return BackoffTable(trie, log_prob, log_backoff), discounts
