"""Making a model smaller: drop n-grams, and let back-off take over their probability."""

from collections.abc import Sequence

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.ngram.table import BackoffTable

_TINY = 1e-9
"""Stands in for a remainder that rounding has pushed to 0 or below."""
_ROUNDING = 1e-5
"""Rounding moves a sum of probabilities by less than this."""


def apply_cutoffs(table: BackoffTable, count: Ids, cutoffs: Sequence[int]) -> BackoffTable:
    """Drop the n-grams seen at most cutoffs[n − 1] times.

    Cut-offs never fall with n, so what is kept keeps its prefix and its suffix.
    """
    keep = np.ones(len(table.trie), bool)
    for n in range(2, table.trie.order + 1):
        keep[table.trie.level(n)] = count[table.trie.level(n)] > cutoffs[n - 1]
    table = _subset(table, keep)
    return table if table.log_unseen else renormalize(table)  # Stupid back-off's weight is fixed.


def prune_by_entropy(
    table: BackoffTable, threshold: float, start_id: int, end_id: int
) -> BackoffTable:
    """Drop each n-gram whose removal alone would raise the perplexity by less than this share.

    That share is eᴰ − 1, where D is the relative entropy between the two models (Stolcke, 1998).
    Without hw, the context's weight α becomes α′, so w changes, and so does all that backs off:

        D = p(h) [p(w | h) log(p(w | h) / (α′ p(w | h′))) + left(h) log(α / α′)]
        α = left(h) / room(h)        α′ = (left(h) + p(w | h)) / (room(h) + p(w | h′))
    """
    trie = table.trie
    keep = np.ones(len(trie), bool)
    p_context = np.exp(table.log_prob[trie.level(1)], dtype=np.float64)
    p_context[start_id] = p_context[end_id]  # As many sentences start as end.
    suffixes = {}
    for n, suffix, log_lower in table.lower_orders():
        p, lower = np.exp(table.log_prob[trie.level(n)], dtype=np.float64), np.exp(log_lower)
        h = trie.context_of(n)
        left, room = (remainder(h, x, len(p_context))[h] for x in (p, lower))
        alpha = (left + p) / (room + lower)
        with np.errstate(divide="ignore", invalid="ignore"):
            own = np.where(p > 0, p * np.log(p / (alpha * lower)), 0)
            entropy = p_context[h] * (own + left * np.log(left / room / alpha))
        keep[trie.level(n)] = entropy >= np.log1p(threshold)
        p_context = p_context[h] * p
        suffixes[n] = suffix
    # Other toolkits reach an n-gram through its prefix or its suffix, so both stay with it.
    for n in range(trie.order, 2, -1):
        kept = keep[trie.level(n)]
        keep[trie.level(n - 1)][trie.context_of(n)[kept]] = True
        keep[suffixes[n][kept]] = True
    return renormalize(_subset(table, keep))


def _subset(table: BackoffTable, keep: Mask) -> BackoffTable:
    trie, log_backoff = table.trie.subset(keep), table.log_backoff[keep[: len(table.log_backoff)]]
    return BackoffTable(trie, table.log_prob[keep], log_backoff, table.log_unseen)


def renormalize(table: BackoffTable, *, rescale: bool = False) -> BackoffTable:
    """Set each α(h), in place, to left(h) / room(h), so that every context sums to 1.

    No α(h) can do that if h's own n-grams sum to more than 1, or if they sum to less and there is
    no room. Only a model that was not normalised has such contexts, and `rescale` mends them.
    """
    trie = table.trie
    for n, _, log_lower in table.lower_orders():
        log_prob, h, contexts = table.log_prob[trie.level(n)], trie.context_of(n), trie.level(n - 1)
        size = contexts.stop - contexts.start
        room = remainder(h, np.exp(log_lower), size)
        if rescale:
            total = np.bincount(h, np.exp(log_prob, dtype=np.float64), size)
            is_wrong = (total > 1 + _ROUNDING) | ((total < 1 - _ROUNDING) & (room < _ROUNDING / 10))
            log_prob -= np.log(np.where(is_wrong & (total > 0), total, 1))[h]
        left = remainder(h, np.exp(log_prob, dtype=np.float64), size)
        table.log_backoff[contexts] = np.log(left / room)
    return table


def remainder(h: Ids, p: Floats, contexts: int) -> Floats:
    """1 − Σ_w p over each context's n-grams: left(h) for p(w | h), and room(h) for p(w | h′)."""
    return np.maximum(1 - np.bincount(h, p, contexts), _TINY)
