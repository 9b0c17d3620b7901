"""Training an n-gram model: count, smooth each order from unigrams up, then prune."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from scratchlm._support.machine import memory_limit
from scratchlm._support.settings import takes
from scratchlm.errors import SettingsError, option, warn
from scratchlm.ngram.counts import NgramCounts
from scratchlm.ngram.disk.estimation import estimate_on_disk
from scratchlm.ngram.fitting import fit_lambdas
from scratchlm.ngram.methods import Smoother
from scratchlm.ngram.model import NgramModel
from scratchlm.ngram.pruning import apply_cutoffs
from scratchlm.ngram.settings import NgramSettings, memory_budget, needs_memory
from scratchlm.ngram.smoothing import Level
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
        warn(f"{smoothing}'s weights are all 0.5: {cure}")
        chosen = replace(chosen, lambdas=[0.5])
    if budget is None:
        try:
            table, smoother = _estimate_in_memory(text, chosen, valid)
        except MemoryError:
            if isinstance(text, NgramCounts) or needs_memory(chosen, valid is not None):
                raise
            budget = min(memory_limit() / 2, _LARGEST_DEFAULT_BUDGET)
    if budget is not None:
        if isinstance(text, NgramCounts):
            raise SettingsError(f"these counts are already in memory: leave out {option('memory')}")
        table, smoother = estimate_on_disk(text, chosen, budget)
    if guessed := ", ".join(map(str, sorted(smoother.guessed))):
        warn(
            f"the counts of order {guessed} give no usable discounts, as is usual "
            "for characters, subwords, little text or few words: fixed ones are used there"
        )
    used = asdict(replace(smoother.settings, prune=None))
    used["discounts"] = list(smoother.discounts.values())
    details = {name: list(v) if isinstance(v, tuple) else v for name, v in used.items() if v}
    model = NgramModel(text.vocabulary, table, details)
    return model.pruned(chosen.prune) if chosen.prune else model


def _estimate_in_memory(
    text: Corpus | NgramCounts, chosen: NgramSettings, valid: Corpus | Text | None
) -> tuple[BackoffTable, Smoother]:
    counts = text if isinstance(text, NgramCounts) else NgramCounts(text, chosen.order)
    if counts.order != chosen.order:
        raise SettingsError(
            f"these counts are of order {counts.order}: leave out order={chosen.order}"
        )
    smoother = Smoother(chosen, counts.vocabulary, counts._count[counts._trie.level(1)])
    if chosen.smoothing == "jelinek-mercer" and chosen.lambdas is None and valid is not None:
        lambdas = fit_lambdas(counts, as_corpus(valid, counts.vocabulary), smoother.uniform)
        smoother.settings = replace(chosen, lambdas=lambdas)
    table = estimate(counts, smoother)
    if chosen.cutoffs:
        table = apply_cutoffs(table, counts._count, chosen.cutoffs)
    return table, smoother


def estimate(counts: NgramCounts, smoother: Smoother) -> BackoffTable:
    """Smooth each order in turn. Its p(w | h) is the next order's p(w | h′)."""
    trie, p = counts._trie, smoother.uniform
    log_prob = np.zeros(len(trie), np.float32)
    log_backoff = np.zeros(len(trie.first_child) - 1, np.float32)
    for n in range(1, trie.order + 1):
        nodes, contexts, followers = trie.level(n), trie.level(n - 1), trie.followers(n - 1)
        c = counts._count[nodes]
        if n == 1:
            c = c * (p > 0)  # `<s>` is counted, but never predicted.
        else:
            p = p[counts._suffix[nodes] - contexts.start]
        preceded = np.zeros(len(c), np.int32)
        if n < trie.order:
            preceded += np.bincount(counts._suffix[trie.level(n + 1)] - nodes.start, None, len(c))
        level = Level(c, preceded, p, trie.context_of(n), len(followers), smoother.V)
        p, log_prob[nodes], log_backoff[contexts] = smoother.apply(level, n, followers)
        del level
    return BackoffTable(trie, log_prob, log_backoff, smoother.log_unseen)
