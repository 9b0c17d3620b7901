"""The equations on a dense table of counts, with no index and no shortcut, to compare with."""

import math

import numpy as np
from hypothesis import strategies as st

WORDS = ["a", "b", "c", "d", "e", "f"]
KERNELS = {
    "gaussian": lambda u: math.exp(-u * u / 2),
    "triangle": lambda u: max(1 - u, 0),
    "cosine": lambda u: (1 + math.cos(math.pi * u)) / 2 if u <= 1 else 0,
    "circle": lambda u: math.sqrt(max(1 - u * u, 0)),
    "passage": lambda u: float(u <= 1),
}

collections = st.lists(st.lists(st.sampled_from(WORDS), max_size=14), min_size=1, max_size=24).map(
    lambda documents: [*documents, ["a"]]
)
queries = st.lists(st.sampled_from([*WORDS, "unknown"]), max_size=5).map(lambda q: [*q, "a"])
backgrounds = st.sampled_from(["df", "cf"])


class Dense:
    def __init__(self, documents, background="df"):
        self.documents = documents
        self.words = list(dict.fromkeys(word for document in documents for word in document))
        self.tf = np.array([[d.count(w) for w in self.words] for d in documents], float)
        self.lengths = self.tf.sum(axis=1, keepdims=True)
        self.mle = self.tf / np.maximum(self.lengths, 1)
        totals = (self.tf > 0 if background == "df" else self.tf).sum(axis=0)
        self.p_c = totals / totals.sum()

    def counts(self, query):
        return np.array([query.count(word) for word in self.words], float)

    def dirichlet(self, mu):
        return (self.tf + mu * self.p_c) / (self.lengths + mu)

    def jm(self, lam):
        return (1 - lam) * self.mle + lam * self.p_c

    def scores(self, p, c):
        """By id, for the documents that share a term with the query and can produce it."""
        return {
            str(d + 1): float(c[c > 0] @ np.log(p[d, c > 0]))
            for d in range(len(p))
            if self.tf[d, c > 0].any() and p[d, c > 0].all()
        }

    def positions(self, d, c, mu, kernel, sigma):
        document, scores = self.documents[d], []
        for i in range(len(document)):
            lent = np.zeros(len(self.words))
            for j, word in enumerate(document):
                lent[self.words.index(word)] += KERNELS[kernel](abs(i - j) / sigma)
            scores.append(c @ np.log((lent + mu * self.p_c) / (lent.sum() + mu)))
        return scores


def texts(documents):
    return [" ".join(document) for document in documents]


def assert_top(hits, scores, top):
    """The hits are a top of the scores, whichever way rounding breaks a tie."""
    found = [hit.score for hit in hits]
    assert len({hit.id for hit in hits}) == len(hits)
    close = {"rtol": 1e-10, "atol": 1e-10}
    np.testing.assert_allclose(found, sorted(scores.values(), reverse=True)[:top], **close)
    np.testing.assert_allclose(found, [scores[hit.id] for hit in hits], **close)
    for hit in hits:
        if hit.shares is not None:
            np.testing.assert_allclose(sum(s.score for s in hit.shares), hit.score, **close)
