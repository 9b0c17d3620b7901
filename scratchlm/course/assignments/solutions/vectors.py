"""A solution to `vectors`. Where there is no docstring, `assignments/vectors.py` has it."""

from collections import Counter

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]


def skipgram_forward(
    centers: Array, contexts: Array, negatives: Array, W_in: Array, W_out: Array
) -> tuple[Array, Arrays]:
    v = W_in[centers]
    positive = np.einsum("bd,bd->b", v, W_out[contexts])
    negative = np.einsum("bd,bkd->bk", v, W_out[negatives])
    loss = np.logaddexp(0, -positive).sum() + np.logaddexp(0, negative).sum()
    return loss, (centers, contexts, negatives, W_in, W_out, positive, negative)


def skipgram_backward(d_loss: float, cache: Arrays) -> tuple[Array, Array]:
    centers, contexts, negatives, W_in, W_out, positive, negative = cache
    d_positive = d_loss * (1 / (1 + np.exp(-positive)) - 1)[:, None]
    d_negative = d_loss * (1 / (1 + np.exp(-negative)))[..., None]
    dv = d_positive * W_out[contexts] + (d_negative * W_out[negatives]).sum(axis=1)
    dW_in, dW_out = np.zeros_like(W_in), np.zeros_like(W_out)
    np.add.at(dW_in, centers, dv)
    np.add.at(dW_out, contexts, d_positive * W_in[centers])
    np.add.at(dW_out, negatives, d_negative * W_in[centers, None])
    return dW_in, dW_out


def analogy(a: str, b: str, c: str, vectors: dict[str, Array]) -> tuple[str, float]:
    unit = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    query = unit[b] - unit[a] + unit[c]
    cosines = {word: unit[word] @ query / np.linalg.norm(query) for word in vectors}
    best = max((word for word in vectors if word not in (a, b, c)), key=cosines.__getitem__)
    return best, cosines[best]


def query_likelihood(query: list[str], documents: list[list[str]], mu: float) -> Array:
    """Score each document d by how likely its own unigram model finds the query:

        score(d) = Σ_w log p(w | d), over the query's words, each as often as it occurs
        p(w | d) = (tf(w, d) + μ p_C(w)) / (|d| + μ)

    tf counts w in d, and |d| is d's length. p_C(w) is w's share of all the documents' tokens.
    Leave out a query word that no document has. The log is natural.

    query is a list of words, and documents is a list of such lists -> scores, one a document.
    """
    collection = Counter(word for document in documents for word in document)
    scores = np.zeros(len(documents))
    for word in query:
        if word in collection:
            background = collection[word] / collection.total()
            for d, document in enumerate(documents):
                scores[d] += np.log((document.count(word) + mu * background) / (len(document) + mu))
    return scores
