"""The key to `vectors`. Its docstrings are the handout, and tests hold it to the library."""

from collections import Counter

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]


def skipgram_forward(
    centers: Array, contexts: Array, negatives: Array, W_in: Array, W_out: Array
) -> tuple[Array, Arrays]:
    """The negative-sampling loss, summed over B pairs of a centre word and a context word:

        loss = Σₙ [ −log σ(u_context · v) − Σₖ log σ(−uₖ · v) ],   over the pairs n

    v is the centre's row of W_in. Each u is a row of W_out: the context's, or one of the pair's K
    negatives'. Ids may repeat. A dot product may be as large as ±1000.

    Shapes: centers and contexts (B,), negatives (B, K), W_in and W_out (V, D) -> loss, one number.
    """
    v = W_in[centers]
    positive = np.einsum("bd,bd->b", v, W_out[contexts])
    negative = np.einsum("bd,bkd->bk", v, W_out[negatives])
    loss = np.logaddexp(0, -positive).sum() + np.logaddexp(0, negative).sum()
    return loss, (centers, contexts, negatives, W_in, W_out, positive, negative)


def skipgram_backward(d_loss: float, cache: Arrays) -> tuple[Array, Array]:
    """Shapes: d_loss, one number that need not be 1 -> dW_in and dW_out (V, D)."""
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
    """a is to b as c is to what? ("man", "king", "woman") should give "queen".

    Scale the vectors of a, b and c to length 1, and form query = b − a + c. Return the word whose
    vector has the highest cosine with the query, other than a, b and c, and that cosine.

    vectors maps each word to an array (D,).
    """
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
