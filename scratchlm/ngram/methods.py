"""Applying the chosen smoothing method to one order, in memory or a block at a time."""

import math

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.ngram import smoothing
from scratchlm.ngram.settings import NgramSettings
from scratchlm.ngram.smoothing import STUPID_WEIGHT, Estimate, Level
from scratchlm.text.vocabulary import Vocabulary


class Smoother:
    """The method that the settings name, for a text with these counts of its words.

    `uniform` (words,) is 1 / V for each word that can be predicted, and 0 for the others.
    `discounts[n]` is what order n used, and `guessed` holds the orders that had to use fixed ones.
    """

    def __init__(self, settings: NgramSettings, vocabulary: Vocabulary, c: Ids) -> None:
        possible = np.ones(len(vocabulary))
        if vocabulary.never_predicted is not None:
            possible[vocabulary.never_predicted] = 0
        if settings.closed_vocabulary and vocabulary.unk_id is not None:
            possible[vocabulary.unk_id] = c[vocabulary.unk_id] > 0
        self.settings, self.V = settings, int(possible.sum())
        self.uniform: Floats = possible / self.V
        self.unseen = STUPID_WEIGHT if settings.smoothing == "stupid-backoff" else 1.0
        """The weight of a context that nothing follows. Every other method sums to 1."""
        self.log_unseen = math.log(self.unseen)
        self.discounts: dict[int, list[float]] = {}
        self.guessed: set[int] = set()

    def apply(self, level: Level, n: int, followers: Ids) -> tuple[Floats, Floats, Floats]:
        """p and log p for each n-gram, and the log of each context's weight.

        `followers` says how many n-grams each context has. The logarithms are float32.
        """
        # log 0 is meant, and the 0 / 0 of a context that nothing follows is never used.
        with np.errstate(divide="ignore", invalid="ignore"):
            p, weight, discounts, fell_back = self.estimate(level, n)
            if n == 1:  # Unseen words are stored too, so the root needs no weight.
                p, weight = np.where(level.c > 0, p, weight * level.lower), np.ones(1)
            log_backoff = np.log(np.where(followers > 0, weight, self.unseen)).astype(np.float32)
            log_prob = np.log(p).astype(np.float32)
        if discounts and len(p):  # An order is empty if no sentence is that long.
            self.discounts[n] = list(discounts)
            if fell_back:
                self.guessed.add(n)
        return p, log_prob, log_backoff

    def estimate(self, level: Level, n: int) -> Estimate:
        """What the method makes of the n-grams of order n."""
        settings = self.settings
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
