"""`vectors`: skip-gram, analogies and query likelihood.

The library's search needs an index and a compiled loop, so query likelihood takes its answers
from the model solution, which a test holds equal to it.
"""

from functools import partial

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.course.assignments import known_mistakes
from scratchlm.course.assignments.drawing import EXTREME, Rng, dimensions, normal, repeating_ids
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.layers import LayerCache, backward, forward, holding
from scratchlm.course.assignments.solutions.vectors import query_likelihood
from scratchlm.vectors.skipgram import SkipGram
from scratchlm.vectors.word_vectors import WordVectors

_WORDS = ["man", "king", "woman", "queen", "apple", "river", "stone", "cloud", "horse", "lamp"]


def skipgram_forward(
    centers: Ids, contexts: Ids, negatives: Ids, W_in: Floats, W_out: Floats
) -> Outputs:
    """The negative-sampling loss, summed over B pairs of a centre word and a context word:

        loss = Σₙ [ −log σ(u_context · v) − Σₖ log σ(−uₖ · v) ],   over the pairs n

    v is the centre's row of W_in. Each u is a row of W_out: the context's, or one of the pair's K
    negatives'. Ids may repeat. A dot product may be as large as ±1000.

    Shapes: centers and contexts (B,), negatives (B, K), W_in and W_out (V, D) -> loss, one number.
    """
    return forward(holding(SkipGram(1, 1), W_in, W_out), centers, contexts, negatives)


def skipgram_backward(d_loss: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Shapes: d_loss, one number that need not be 1 -> dW_in and dW_out (V, D)."""
    return backward(d_loss, cache)


def analogy(a: str, b: str, c: str, vectors: dict[str, Floats]) -> tuple[str, float]:
    """a is to b as c is to what? ("man", "king", "woman") should give "queen".

    Scale the vectors of a, b and c to length 1, and form query = b − a + c. Return the word whose
    vector has the highest cosine with the query, other than a, b and c, and that cosine.

    vectors maps each word to an array (D,).
    """
    return WordVectors(vectors, list(vectors.values())).analogy(b, minus=a, plus=c)[0]


def _skipgram(rng: Rng, size: int) -> Outputs:
    batch, noise, width = dimensions(rng, size, 3)
    words = max(batch, noise, width) + 1
    centers, contexts = repeating_ids(rng, words, batch), repeating_ids(rng, words, batch)
    # A negative is never its own pair's context: programs differ on what to do with that.
    negatives = (contexts[:, None] + rng.integers(1, words, (batch, noise))) % words
    if size >= 3:  # One negative repeats inside a pair, and another pair draws it too.
        negatives[0, -1] = negatives[-1, 0] = negatives[0, 0]
    W_in, W_out = normal(rng, words, width), normal(rng, words, width)
    if size == EXTREME:
        W_in[centers[0], 0], W_out[[contexts[0], negatives[0, 0]], 0] = 30, 30
    elif size == EXTREME + 1:
        W_in[centers[0], 0], W_out[contexts[0], 0] = 30, -30
    return centers, contexts, negatives, W_in, W_out


def _analogy(rng: Rng, size: int) -> Outputs:
    """Draw until the answer is clear of the next word, where rounding cannot change it."""
    words = _WORDS[: min(4 + size, len(_WORDS))]
    while True:
        vectors = {word: normal(rng, 2 + size // 2) for word in words}
        a, b, c = rng.permutation(words)[:3].tolist()
        # As with real vectors, a question word is often the nearest of all: here c, b, or a.
        step = normal(rng, len(vectors[a]), scale=0.2)
        if size in (2, 6, 8):
            vectors[b] = (vectors[a] + step).round(2)
        if size in (4, 6, 8):
            vectors[c] = (vectors[a] - step).round(2)
        if all(vector.any() for vector in vectors.values()):
            best, second = WordVectors(vectors, list(vectors.values())).analogy(b, a, c, top=2)
            if best[1] - second[1] > 1e-3:
                return a, b, c, vectors


def _search(rng: Rng, size: int) -> Outputs:
    words = _WORDS[: 2 + size // 2]
    lengths = rng.integers(2, 3 + size, size=2 + size // 3)
    documents = [rng.choice(words, length).tolist() for length in lengths]
    query = rng.choice(np.concatenate(documents), (size + 1) // 2).tolist()
    query += query[:1] if size % 3 == 0 else ["zebra"] if size % 4 == 0 else []
    return query, documents, float(rng.choice([2, 5, 10]))


_exercise = partial(known_mistakes.exercise, "vectors")

EXERCISES = [
    _exercise(skipgram_forward, _skipgram, "loss", skipgram_backward, "dW_in, dW_out"),
    _exercise(analogy, _analogy, "word, cosine"),
    _exercise(query_likelihood, _search, "scores"),
]
