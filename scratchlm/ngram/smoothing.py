"""From counts to probabilities, one order at a time.

h is a context, h′ is h less its first word, c(hw) is a count and c(h) = Σ_w c(hw). Each method
gives p(w | h) for the n-grams that were seen, and a weight for each context. Every other word
gets weight(h) p(w | h′). Below the unigrams lies the uniform distribution, 1 / V.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask

STUPID_WEIGHT = 0.4
KATZ_LIMIT = 5
"""Katz does not discount counts above this."""


@dataclass(frozen=True)
class Level:
    """The n-grams of one order. Each array has one value for each n-gram hw."""

    c: Ids
    """c(hw). Only a unigram can have 0."""
    preceded: Ids
    """How many distinct words precede hw: 0 at the top order, and if hw starts with `<s>`."""
    lower: Floats
    """p(w | h′)."""
    h: Ids
    """Which context is hw's."""
    contexts: int
    V: int
    """How many words can be predicted."""
    t: Sequence[int] | None = None
    """If this is only a block of its order: the whole order's counts of adjusted counts."""

    def sum(self, x: Floats | Ids | Mask) -> Floats:
        """Σ_w x(hw). Shapes: (n-grams,) -> (contexts,)."""
        return np.asarray(np.bincount(self.h, x, self.contexts), np.float64)


class Estimate(NamedTuple):
    """What a method makes of one order."""

    p: Floats
    """p(w | h), for each n-gram."""
    weight: Floats
    """The back-off weight, for each context."""
    discounts: Sequence[float] = ()
    fell_back: bool = False
    """Whether the counts were too few, or too odd, to estimate the discounts from."""


def maximum_likelihood(level: Level) -> Estimate:
    """p(w | h) = c(hw) / c(h). Nothing is left for an unseen word."""
    return Estimate(level.c / level.sum(level.c)[level.h], np.zeros(level.contexts))


def stupid_backoff(level: Level) -> Estimate:
    """S(w | h) = c(hw) / c(h) if hw was seen, and 0.4 S(w | h′) if not. It does not sum to 1."""
    return Estimate(maximum_likelihood(level).p, np.full(level.contexts, STUPID_WEIGHT))


def add_k(level: Level, k: float) -> Estimate:
    """p(w | h) = (c(hw) + k) / (c(h) + kV).

    Only the longest context counts. Shorter ones are uniform, as if they had no counts, so that
    an unseen word gets kV / (c(h) + kV) · 1 / V.
    """
    c = np.where(level.preceded == 0, level.c, 0)
    total = level.sum(c) + k * level.V
    return Estimate((c + k) / total[level.h], k * level.V / total)


def jelinek_mercer(level: Level, weight: float) -> Estimate:
    """p(w | h) = λ c(hw) / c(h) + (1 − λ) p(w | h′), where λ is this order's weight."""
    p = weight * maximum_likelihood(level).p + (1 - weight) * level.lower
    return Estimate(p, np.full(level.contexts, 1 - weight))


def witten_bell(level: Level) -> Estimate:
    """p(w | h) = (c(hw) + T(h) p(w | h′)) / (c(h) + T(h)). T(h) distinct words follow h."""
    c, h = level.c, level.h
    types = level.sum(c > 0)
    total = level.sum(c) + types
    return Estimate((c + types[h] * level.lower) / total[h], types / total)


def absolute_discounting(level: Level, discount: float | None = None) -> Estimate:
    """Subtract one D from every count. Unless it is given, D = t₁ / (t₁ + 2 t₂)."""
    t = counts_of_counts(level.c, 2)
    estimable = t[1] > 0 and t[2] > 0
    discounts = [discount or (t[1] / (t[1] + 2 * t[2]) if estimable else 0.5)]
    return Estimate(*subtract(level, level.c, discounts), discounts, not (discount or estimable))


def kneser_ney(level: Level, discounts: Sequence[float] | None = None) -> Estimate:
    """Interpolated modified Kneser-Ney (Chen and Goodman), as KenLM estimates it.

    A lower order matters only where the higher one has no answer. So its adjusted count a is not
    how often hw occurs, but how many distinct words it follows. Counts of 1, 2, and 3 or more
    each have their own discount.
    """
    a = np.where(level.preceded > 0, level.preceded, level.c)
    estimated, fell_back = kneser_ney_discounts(level.t or counts_of_counts(a, 4))
    chosen = discounts or estimated
    return Estimate(*subtract(level, a, chosen), chosen, fell_back and not discounts)


def kneser_ney_discounts(t: Sequence[int]) -> tuple[list[float], bool]:
    """D₁, D₂ and D₃, and whether fixed ones had to replace them.

    Y = t₁ / (t₁ + 2 t₂)        D_k = k − (k + 1) Y t_(k+1) / t_k
    """
    if min(t[1:4]) > 0:
        y = t[1] / (t[1] + 2 * t[2])
        estimated = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
        if min(estimated) > 1e-9:  # A discount of 0 could leave nothing for unseen words.
            return estimated, False
    return [0.5, 1.0, 1.5], True


def subtract(level: Level, a: Ids, discounts: Sequence[float]) -> tuple[Floats, Floats]:
    """p(w | h) = (a − D(a)) / Σ_w a + γ(h) p(w | h′), where γ(h) = Σ_w D(a) / Σ_w a.

    γ(h) is the share of the counts that the discounts took.
    The discounts are for a = 1, 2, …, and the last also serves every larger count.
    """
    taken = np.array([0, *discounts])[np.minimum(a, len(discounts))]
    total = level.sum(a)
    gamma = level.sum(taken) / total
    p = (a - taken) / total[level.h]
    p += gamma[level.h] * level.lower
    return p, gamma


def katz(level: Level) -> Estimate:
    """p(w | h) = d_c c(hw) / c(h) if hw was seen, and α(h) p(w | h′) if not.

    d_c is Good-Turing's discount, and α(h) = (1 − Σ_w p(w | h)) / (1 − Σ_w p(w | h′)), where
    both sums are over the words seen after h.
    """
    c, h = level.c, level.h
    ratios, fell_back = good_turing(c)
    kept = c * np.array([1, *ratios, 1])[np.minimum(c, KATZ_LIMIT + 1)]
    total, total_kept = level.sum(c), level.sum(kept)
    # If none of a context's counts is discounted, one more event makes room for unseen words.
    total += total_kept == total
    # If every word has followed a context, no probability needs to be kept for unseen ones.
    complete = level.sum(c > 0) == level.V
    p = np.where(complete[h], c / level.sum(c)[h], kept / total[h])
    room = np.maximum(1 - level.sum(level.lower * (c > 0)), 1e-15)
    alpha = np.where(complete, 1, (1 - total_kept / total) / room)
    return Estimate(p, alpha, ratios, fell_back and not complete.all())


def good_turing(c: Ids) -> tuple[list[float], bool]:
    """d_r = (r* / r − μ) / (1 − μ) for r = 1 … K, and whether any had to be replaced.

    r* = (r + 1) t_(r+1) / t_r and μ = (K + 1) t_(K+1) / t₁. A ratio outside (0, 1) would give
    seen words nothing, or more than they had. Half a count is taken instead.
    """
    t = np.array(counts_of_counts(c, KATZ_LIMIT + 1))
    r = np.arange(1, KATZ_LIMIT + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        mu = (KATZ_LIMIT + 1) * t[-1] / t[1]
        d = ((r + 1) * t[r + 1] / t[r] / r - mu) / (1 - mu)
    usable = (mu < 1) & (d > 1e-9) & (d < 1 - 1e-9)
    return np.where(usable, d, (r - 0.5) / r).tolist(), bool(np.any(~usable & (t[r] > 0)))


def counts_of_counts(c: Ids, most: int) -> list[int]:
    """t_k for k = 0 … most: how many n-grams have the count k."""
    return [int(np.count_nonzero(c == k)) for k in range(most + 1)]
