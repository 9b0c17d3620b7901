"""Applying the chosen smoothing method to one order, in memory or a block at a time."""

from collections.abc import Callable

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.ngram import smoothing
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import Estimate, Level
from scratchlm.text.vocabulary import Vocabulary

Method = Callable[[Level, int], Estimate]
"""From the n-grams of order n, and n, to their probabilities."""

Discounts = tuple[list[float], bool]
"""The discounts that an order used, if any, and whether they had to be fixed ones."""


def smooth(settings: NgramSettings, level: Level, n: int) -> Estimate:
    """The method that the settings name, with their options."""
    match settings.smoothing:
        case "mle":
            return smoothing.maximum_likelihood(level)
        case "stupid-backoff":
            return smoothing.stupid_backoff(level)
        case "add-k":
            return smoothing.add_k(level, settings.k or 1.0)
        case "katz":
            return smoothing.katz(level)
        case "jelinek-mercer" if settings.lambdas:
            return smoothing.jelinek_mercer(level, settings.lambdas[n - 1])
        case "witten-bell":
            return smoothing.witten_bell(level)
        case "absolute":
            return smoothing.absolute_discounting(level, settings.discount)
    return smoothing.kneser_ney(level, [settings.discount] if settings.discount else None)


def uniform_distribution(vocabulary: Vocabulary, c: Ids, closed: bool) -> Floats:
    """1 / V for each word that can be predicted, else 0, given their counts. Shape: (words,)."""
    possible = np.ones(len(vocabulary))
    if vocabulary.never_predicted is not None:
        possible[vocabulary.never_predicted] = 0
    if closed and vocabulary.unk_id is not None:
        possible[vocabulary.unk_id] = c[vocabulary.unk_id] > 0
    return possible / possible.sum()


def apply(
    method: Method, level: Level, n: int, followers: Ids
) -> tuple[Floats, Floats, Floats, Discounts]:
    """p and log p for each n-gram, and the log of each context's weight, as the table holds them.

    `followers` says how many n-grams each context has.
    """
    # log 0 is meant, and the 0 / 0 of a context that nothing follows is never used.
    with np.errstate(divide="ignore", invalid="ignore"):
        p, weight, used, fell_back = method(level, n)
        if n == 1:  # Unseen words are stored too, so the root needs no weight.
            p, weight = np.where(level.c > 0, p, weight * level.lower), np.ones(1)
        log_backoff = np.log(np.where(followers > 0, weight, 1)).astype(np.float32)
        return p, np.log(p).astype(np.float32), log_backoff, (list(used), fell_back)
