"""Query likelihood: score(q, d) = Σ_w c(w, q) log p(w | d), under each document's unigram model.

tf counts w in d, and |d| is d's length. The background p_C(w) is w's share of all the tokens
(cf), or of all the postings (df). The second is not inflated by one document that repeats w.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.retrieval.field import Field, Query
from scratchlm.retrieval.kernels import top_scores

_COMMON = 16  # A term is common if it is in more documents than this, and than one in this.


class DocumentModels:
    """A unigram model for every document of a field, with no smoothing: p(w | d) = tf / |d|.

    Concepts are measured against the words, their `host`: p(c | d) is the probability that a word
    of d starts c. Against other concepts alone, a lexicon's only concept would tell nothing.
    """

    def __init__(self, field: Field, host: Field) -> None:
        self.field, self.lengths = field, host.lengths

    def probability(self, w: int, tf: Floats, length: Floats) -> Floats:
        """p(w | d), from w's count in each document and that document's length."""
        return tf / np.maximum(length, 1)

    def shares(self, query: Query, documents: Ids) -> Floats:
        """c(w, q) log p(w | d), which sums over the terms to the score. Shape: (terms, n)."""
        length = self.lengths[documents]
        p = [self.probability(w, self.field.counts(w, documents), length) for w in query]
        with np.errstate(divide="ignore"):
            return np.array([*query.values()])[:, None] * np.log(p)

    def best(self, query: Query, top: int) -> tuple[Ids, Floats]:
        """The best documents, and their scores. One missing word makes a query impossible."""
        rarest = min(query, key=lambda w: self.field.df[w])
        documents = self.field.documents[self.field.postings(rarest)]
        return ranked(documents, self.shares(query, documents).sum(axis=0), top)


class Smoothed(DocumentModels, ABC):
    """p(w | d) = (1 − α_d) tf / |d| + α_d p_C(w), where α_d is the background's share. Exactly,

        score = Σ_{w in d} c(w, q) gain(w, d) + |q| log α_d + Σ_w c(w, q) log p_C(w),
        gain(w, d) = log(p(w | d) / (α_d p_C(w))),

    so a search reads only the postings of the query's terms.
    """

    def __init__(self, field: Field, host: Field, background: str, weight: float) -> None:
        super().__init__(field, host)
        self.weight = weight
        if background == "df":
            self.p_c: Floats = field.df / host.df.sum()
        else:
            self.p_c = field.cf() / host.lengths.sum()
        self.log_p_c = np.log(self.p_c)

    @abstractmethod
    def alpha(self, length: Floats) -> Floats:
        """α_d for a document of each length."""

    def probability(self, w: int, tf: Floats, length: Floats) -> Floats:
        alpha = self.alpha(length)
        return (1 - alpha) * super().probability(w, tf, length) + alpha * self.p_c[w]

    @cached_property
    def gains(self) -> Floats:
        """gain(w, d) = log(1 + tf (1 − α_d) / (|d| α_d p_C(w))), for every posting."""
        field, alpha = self.field, self.alpha(self.lengths)
        odds = ((1 - alpha) / (np.maximum(self.lengths, 1) * alpha))[field.documents]
        odds *= field.tf
        odds /= np.repeat(self.p_c, field.df)
        return np.log1p(odds, out=odds)

    @cached_property
    def log_alpha(self) -> Floats:
        """Shape: (D,)."""
        return np.log(self.alpha(self.lengths))

    def scores(self, query: Query) -> Floats:
        """The score of every document. Shape: (D,)."""
        scores = sum(query.values()) * self.log_alpha
        for w, c in query.items():
            postings = self.field.postings(w)
            scores[self.field.documents[postings]] += c * self.gains[postings]
        return scores + sum(c * self.log_p_c[w] for w, c in query.items())

    def best(self, query: Query, top: int) -> tuple[Ids, Floats]:
        """The top of `scores` among documents with a query term, found by the fused kernel."""
        field, terms, c = self.field, np.array([*query], np.int64), np.array([*query.values()])
        lists, top = (field.starts, field.documents, self.gains), min(top, len(self.lengths))
        return top_scores(
            terms, c, lists, self._sketch, self.log_p_c, self.log_alpha, self._ceiling, top
        )

    @cached_property
    def _sketch(self) -> tuple[Ids, Ids, Floats]:
        """The gains of common terms, rounded up to bytes: (rows, levels, steps).

        gain(w, d) ≈ steps[w] levels[rows[w], d], to within a step. A rare term's row is −1.
        """
        field, size = self.field, len(self.field.lengths)
        steps = np.maximum.reduceat(self.gains, field.starts[:-1]) / 254
        common = np.flatnonzero(field.df > max(size // _COMMON, _COMMON))
        rows, levels = np.full(len(steps), -1, np.int64), np.zeros((len(common), size), np.uint8)
        for row, w in enumerate(common.tolist()):
            postings, rows[w] = field.postings(w), row
            levels[row, field.documents[postings]] = np.ceil(self.gains[postings] / steps[w])
        return rows, levels, steps

    @cached_property
    def _ceiling(self) -> float:
        """The greatest log α of a document that has any term."""
        return self.log_alpha[self.field.lengths > 0].max()


class JelinekMercer(Smoothed):
    """p(w | d) = (1 − λ) tf / |d| + λ p_C(w), so α_d = λ, which is the `weight`."""

    def alpha(self, length: Floats) -> Floats:
        return np.full(len(length), self.weight)


class Dirichlet(Smoothed):
    """p(w | d) = (tf + μ p_C(w)) / (|d| + μ), so α_d = μ / (|d| + μ), where μ is the `weight`.

    It is as if μ words drawn from the background were added to each document.
    """

    def alpha(self, length: Floats) -> Floats:
        return self.weight / (length + self.weight)


def ranked(documents: Ids, scores: Floats, top: int) -> tuple[Ids, Floats]:
    """The best of the documents that can produce the query. In a tie, the earlier comes first."""
    least = np.partition(scores, -top)[-top] if len(scores) > top else -np.inf
    kept = np.flatnonzero((scores >= least) & (scores > -np.inf))
    order = kept[np.lexsort((documents[kept], -scores[kept]))[:top]]
    return documents[order], scores[order]
