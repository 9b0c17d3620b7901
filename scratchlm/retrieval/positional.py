"""The positional language model (Lv and Zhai, 2009): a unigram model at every position.

Each word lends a count to the positions around it, which fades by a kernel k:

    c′(w, i) = Σ_j [word j is w] k(i, j)
    Z_i = Σ_j k(i, j)
    p(w | d, i) = (c′(w, i) + μ p_C(w)) / (Z_i + μ)

A document scores by its best positions, so query words that stand together count for more.
"""

from collections.abc import Callable

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.retrieval.field import Query
from scratchlm.retrieval.kernels import positional_scores
from scratchlm.retrieval.likelihood import Dirichlet, ranked
from scratchlm.retrieval.settings import Ranking
from scratchlm.retrieval.snippets import centred

KERNELS: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "gaussian": (lambda u: np.exp(-(u**2) / 2), 10),  # e⁻⁵⁰ is lost in a float64's rounding.
    "triangle": (lambda u: 1 - u, 1),
    "cosine": (lambda u: (1 + np.cos(np.pi * u)) / 2, 1),
    "circle": (lambda u: np.sqrt(1 - u**2), 1),
    "passage": (np.ones_like, 1),
}
"""k as a function of u = |i − j| / σ, and the u past which it is 0."""

_DOCUMENTS_AT_ONCE = 256


class PositionalModels:
    """The models of every position, on top of those of whole documents."""

    def __init__(self, whole: Dirichlet, ranking: Ranking) -> None:
        self.whole, self.field, self.mu = whole, whole.field, whole.weight
        shape, limit = KERNELS[ranking.kernel]
        longest = int(self.field.lengths.max())
        self.reach = min(int(limit * ranking.sigma), longest)
        # k[reach + j − i] = k(i, j), and one_side[n] = k(0, 0) + k(0, 1) + … + k(0, n).
        self.k = shape(np.abs(np.arange(-self.reach, self.reach + 1)) / ranking.sigma)
        self.one_side = np.cumsum(np.pad(self.k[self.reach :], (0, longest - self.reach)))
        self.few, self.gamma = min(ranking.best_positions, longest), ranking.document_weight

    def position_shares(self, query: Query, d: int) -> Floats:
        """c(w, q) log p(w | d, i). Shape: (terms, |d|)."""
        document = self.field.document(d)
        n = len(document)
        z = self.one_side[:n] + self.one_side[:n][::-1] - 1  # Both sides count k(i, i) = 1.
        shares = np.empty((len(query), n))
        for row, (w, c) in enumerate(query.items()):
            lent = np.zeros(n)
            for j in np.flatnonzero(document == w).tolist():
                around, k = self.around(j, n)
                lent[around] += k
            shares[row] = c * np.log(self.whole.probability(w, lent, z))
        return shares

    def around(self, j: int, n: int) -> tuple[slice, Floats]:
        """The positions that j reaches in a document of length n, and k at each."""
        start, stop = max(j - self.reach, 0), min(j + self.reach + 1, n)
        return slice(start, stop), self.k[self.reach + start - j : self.reach + stop - j]

    def shares(self, query: Query, documents: Ids) -> Floats:
        """Each term's part of (1 − γ) mean of the best positions + γ whole. Shape: (terms, n)."""
        best = []
        for d in documents:
            shares = self.position_shares(query, d)
            best.append(shares[:, np.argsort(-shares.sum(axis=0))[: self.few]].mean(axis=1))
        whole = self.whole.shares(query, documents)
        return (1 - self.gamma) * np.transpose(best) + self.gamma * whole

    def best(self, query: Query, documents: Ids, bonus: Floats, top: int) -> tuple[Ids, Floats]:
        """The best of some documents, by the sum of `shares` plus a bonus for each.

        c′ is at most tf, and Z_i is least at a document's edge. That caps each score, so
        documents are scored from the highest cap down, until no other can make the top.
        """
        field, mu, gamma = self.field, self.mu, self.gamma
        terms, c = np.array([*query], np.int64), np.array([*query.values()])
        whole, lengths = self.whole.scores(query)[documents], field.lengths[documents]
        edge = c.sum() * np.log((lengths + mu) / (self.one_side[lengths - 1] + mu))
        caps = whole + (1 - gamma) * edge + bonus
        order = np.argsort(-caps)
        weights = terms, c, mu * self.whole.p_c[terms]
        found, scores = documents[:0], whole[:0]
        for start in range(0, len(order), _DOCUMENTS_AT_ONCE):
            block = order[start : start + _DOCUMENTS_AT_ONCE]
            if len(found) == top and caps[block[0]] < scores[-1] - 1e-9:
                break
            spans = field.offsets[documents[block]], lengths[block]
            best = positional_scores(
                weights, field.terms, *spans, self.k, self.one_side, mu, self.few
            )
            new = (1 - gamma) * best + gamma * whole[block] + bonus[block]
            found, scores = ranked(np.append(found, documents[block]), np.append(scores, new), top)
        return found, scores

    def passage(self, query: Query, d: int, width: int) -> tuple[int, int]:
        """The `width` positions in a row that lend the best position most of its score."""
        document = self.field.document(d)
        n = len(document)
        scores, is_wanted = self.position_shares(query, d).sum(axis=0), np.isin(document, [*query])
        centre = int(scores.argmax())
        if not is_wanted[self.around(centre, n)[0]].any():  # An edge won by its small Z alone.
            centre = int(np.where(is_wanted, scores, -np.inf).argmax())
        around, k = self.around(centre, n)
        near, width = document[around], min(width, n)
        window = np.ones(min(width, len(near)))
        gains = np.zeros(len(near) - len(window) + 1)
        for w, c in query.items():
            lent = np.convolve(k * (near == w), window, "valid")
            gains += c * np.log1p(lent / (self.mu * self.whole.p_c[w]))
        return centred(is_wanted, around.start + int(gains.argmax()), width)
