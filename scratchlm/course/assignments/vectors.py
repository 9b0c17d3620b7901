"""The inputs of `vectors`: skip-gram, analogies and query likelihood."""

import numpy as np

from scratchlm.course.assignments.drawing import LONG, THIN, Rng, dimensions, normal, repeating_ids
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import vectors as key

_WORDS = ["man", "king", "woman", "queen", "apple", "river", "stone", "cloud", "horse", "lamp"]


def _skipgram(rng: Rng, size: int) -> Outputs:
    batch, noise, width = dimensions(rng, size, 3)
    words = max(batch, noise, width) + 1
    centers, contexts = repeating_ids(rng, words, batch), repeating_ids(rng, words, batch)
    # A negative is never its own pair's context: programs differ on what to do with that.
    negatives = (contexts[:, None] + rng.integers(1, words, (batch, noise))) % words
    if size >= 3:  # One negative repeats inside a pair, and another pair draws it too.
        negatives[0, -1] = negatives[-1, 0] = negatives[0, 0]
    W_in, W_out = normal(rng, words, width), normal(rng, words, width)
    if size == 7:
        W_in[centers[0], 0], W_out[[contexts[0], negatives[0, 0]], 0] = 30, 30
    elif size == 8:
        W_in[centers[0], 0], W_out[contexts[0], 0] = 30, -30
    return centers, contexts, negatives, W_in, W_out


def _analogy(rng: Rng, size: int) -> Outputs:
    """Draw until the answer is clear of the next word, where rounding cannot change it."""
    words = _WORDS[: 5 if size in THIN else 4 + size]
    words += [f"word{n}" for n in range(20)] if size in LONG else []
    while True:
        vectors = {word: normal(rng, 2 + size // 2) for word in words}
        a, b, c = rng.permutation(words)[:3].tolist()
        # As with real vectors, a question word is often the nearest of all: here c, b, or a.
        step = normal(rng, len(vectors[a]), scale=0.2)
        if size in (2, 6, 8):
            vectors[b] = (vectors[a] + step).round(2)
        if size in (4, 6, 8):
            vectors[c] = (vectors[a] - step).round(2)
        if size == 9:  # The two candidates point away from the query.
            vectors[b] = (vectors[a] + step).round(2)
            for word in (word for word in words if word not in (a, b, c)):
                vectors[word] = (normal(rng, len(step), scale=0.5) - vectors[c]).round(2)
        if size == 10:  # This asks for the nearest neighbour of c.
            b = a
        if all(vector.any() for vector in vectors.values()):
            best, cosine = key.analogy(a, b, c, vectors)
            others = {word: vector for word, vector in vectors.items() if word != best}
            if size in LONG:  # The answer is the first word, or the last.
                answer = {best: vectors[best]}
                vectors = answer | others if size == 11 else others | answer
            if cosine - key.analogy(a, b, c, others)[1] > 1e-3:
                return a, b, c, vectors


def _search(rng: Rng, size: int) -> Outputs:
    words = _WORDS[: 2 + size // 2]
    lengths = rng.integers(2, 3 + size, size=12 if size == 12 else 2 + size // 3)
    documents = [rng.choice(words, length).tolist() for length in lengths]
    query = rng.choice(np.concatenate(documents), (size + 1) // 2).tolist()
    query += query[:1] if size % 3 == 0 else []
    if size % 4 == 0:  # An unknown word comes first, or last.
        query.insert(0 if size == 4 else len(query), "zebra")
    if size == 9:
        query, documents = ["zebra"], documents[:1]
    elif size == 10:  # Words keep their case, and a document may be empty.
        query, documents = [*query, "King"], [[], *documents, ["King", "king"]]
    elif size == 11:  # The product of this many probabilities underflows.
        query *= 100
    return query, documents, float(rng.choice([0.5, 2, 10, 1000] if size > 4 else [2, 5, 10]))


EXERCISES = [
    exercise(key.skipgram_forward, _skipgram, "loss", "dW_in, dW_out"),
    exercise(key.analogy, _analogy, "word, cosine"),
    exercise(key.query_likelihood, _search, "scores"),
]
