"""Subsampling, random window sizes, and negative samples."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.text.corpus import Corpus
from scratchlm.vectors.kernels.alias import alias_table, look_up
from scratchlm.vectors.settings import LONGEST_SENTENCE, VectorTraining

_TOKENS_PER_JOB = 32_768
"""Large enough to hide NumPy's call overhead, and small enough to stay in the CPU's cache."""

_PRODUCTS_PER_JOB = 1 << 31
"""About a second's work. Ctrl-C waits for the jobs that have started."""


class Windows(NamedTuple):
    """N windows. Window t is `words[starts[t] : stops[t]]`, and its centre is `words[t]`."""

    words: Ids  # (N,)
    starts: Ids  # (N,)
    stops: Ids  # (N,)
    negatives: Ids  # (N, K)


def keep_probabilities(counts: Ids, sample: float) -> Floats:
    """Subsampling: a word of frequency f is kept with p = √(sample / f) + sample / f, at most 1.

    The thousandth "the" teaches little, and dropping it brings rarer words into the window.
    """
    ratio = (sample or 1) * counts.sum() / np.maximum(counts, 1)
    return np.where(counts > 0, np.minimum(np.sqrt(ratio) + ratio, 1), 0).astype(np.float32)


def noise_distribution(counts: Ids) -> Floats:
    """p(w) ∝ count(w)^¾, which draws rare words more often than the text does."""
    weights = counts**0.75
    return weights / weights.sum()


class Sentences:
    """A corpus as pieces of bounded length. Piece i is `ids[bounds[i] : bounds[i + 1]]`."""

    def __init__(self, corpus: Corpus) -> None:
        self.ids, offsets = corpus.ids, corpus.offsets
        cuts = [
            np.arange(offsets[i], offsets[i + 1], LONGEST_SENTENCE)[1:]
            for i in np.flatnonzero(np.diff(offsets) > LONGEST_SENTENCE)
        ]
        self.bounds = np.sort(np.concatenate([offsets, *cuts]))
        self.lengths = np.diff(self.bounds)

    def jobs(self, rng: np.random.Generator, settings: VectorTraining) -> list[Ids]:
        """Every piece once, shuffled, in groups of about equal work."""
        order = rng.permutation(len(self.lengths))
        products = settings.window * (1 + settings.negative) * settings.embedding
        size = min(_TOKENS_PER_JOB, _PRODUCTS_PER_JOB // products)
        marks = np.arange(size, len(self.ids), size)
        return np.split(order, np.searchsorted(np.cumsum(self.lengths[order]), marks))


class Sampler:
    """Draws windows. A word whose count is 0 is never in one, and is never noise."""

    def __init__(self, counts: Ids, settings: VectorTraining) -> None:
        self.keep = keep_probabilities(counts, settings.sample or 0)
        self.noise = alias_table(noise_distribution(counts))
        self.window, self.negative = settings.window, settings.negative

    def draw(self, sentences: Sentences, job: Ids, rng: np.random.Generator) -> Windows:
        """One window for each word of these pieces that subsampling keeps."""
        lengths = sentences.lengths[job]
        ends = np.cumsum(lengths)
        places = np.arange(lengths.sum()) + np.repeat(sentences.bounds[job + 1] - ends, lengths)
        ids = sentences.ids.take(places)
        kept = np.flatnonzero(rng.random(len(ids), np.float32) < self.keep.take(ids))

        # The dynamic window: a reach drawn from 1 … window, so that near words count for more.
        # No window leaves its own sentence.
        ends = np.searchsorted(kept, ends)
        lengths = np.diff(ends, prepend=0)
        centres = np.arange(len(kept))
        reach = rng.integers(1, self.window, len(kept), endpoint=True)
        starts = np.maximum(centres - reach, np.repeat(ends - lengths, lengths))
        stops = np.minimum(centres + reach + 1, np.repeat(ends, lengths))

        negatives = np.empty((len(kept), self.negative), np.int32)
        look_up(rng.random(negatives.size), *self.noise, negatives.ravel())
        return Windows(ids.take(kept), starts, stops, negatives)
