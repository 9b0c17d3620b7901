"""Fitting Jelinek-Mercer's weights to held-out text."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.ngram.counts import NgramCounts
from scratchlm.ngram.kernels import UNSEEN
from scratchlm.text.corpus import Corpus


def fit_lambdas(counts: NgramCounts, valid: Corpus, uniform: Floats) -> list[float]:
    """The Jelinek-Mercer weights that make held-out text likeliest, by EM.

    A token comes from the top order with probability λ, or else is handed down an order:

        λₙ ← E[tokens that order n produced] / E[tokens that reached order n]

    An order whose context is unseen always hands down, and is not counted. Adding one to
    the count of each outcome keeps every λ strictly between 0 and 1.
    """
    trie, count, ids = counts._trie, counts._count, valid.ids
    own = np.zeros((trie.order, len(ids)))  # c(hw) / c(h)
    seen = np.ones(own.shape, bool)
    nodes = ids + 1
    own[0] = count[nodes] / count[trie.level(1)][uniform > 0].sum()
    for n in range(1, trie.order):
        contexts = np.roll(nodes, 1)  # The n-gram that ends just before each token.
        contexts[valid.offsets[:-1]] = 1 + valid.vocabulary.start_id if n == 1 else UNSEEN
        seen[n] = (contexts != UNSEEN) & (count[contexts] > 0)
        nodes = np.full_like(ids, UNSEEN)
        nodes[seen[n]] = trie.children(contexts[seen[n]], ids[seen[n]])
        np.divide(count[nodes], count[contexts], out=own[n], where=nodes != UNSEEN)
    possible = uniform[ids] > 0
    own, seen = own[:, possible], seen[:, possible]

    lambdas = np.full(trie.order, 0.5)
    for _ in range(1000):
        weights = lambdas[:, None] * seen
        # handed[n] is the chance that every order from n up hands the token down.
        handed = np.cumprod(1 - weights[::-1], axis=0)[::-1]
        produced = weights * own
        produced[:-1] *= handed[1:]
        reached = handed[0] * uniform.max() + np.cumsum(produced, axis=0)
        evidence = 1 / reached[-1]
        previous, lambdas = lambdas, (produced @ evidence + 1) / ((reached * seen) @ evidence + 2)
        if np.abs(lambdas - previous).max() < 1e-6:
            break
    return lambdas.tolist()
