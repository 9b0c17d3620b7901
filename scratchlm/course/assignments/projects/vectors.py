"""Skip-gram vectors from the student's loss and gradients, and then a search of the same text."""

import re
from collections import Counter
from types import SimpleNamespace

import numpy as np

from .common import Results, train

BATCH, NEGATIVES, WINDOW, WIDTH, WORDS = 512, 4, 3, 24, 400


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    lines = text.splitlines()
    documents = [re.findall(r"\w+", line.lower()) for line in lines]
    tokens = [word for document in documents for word in document]
    words, counts = zip(*Counter(tokens).most_common(WORDS), strict=True)
    numbers = {word: i for i, word in enumerate(words)}
    ids = np.array([numbers[word] for word in tokens if word in numbers])
    # As in word2vec, frequent words are often dropped, and are drawn less often as negatives.
    ids = ids[rng.random(len(ids)) < np.sqrt(0.003 * len(ids) / np.array(counts))[ids]]
    noise = np.power(counts, 0.75) / np.power(counts, 0.75).sum()
    W_in, W_out = weights = rng.normal(0, 0.1, (2, len(words), WIDTH))
    squares = np.full_like(weights, 1e-8)

    def step(t: int) -> float:
        centers = rng.integers(len(ids), size=BATCH)
        contexts = centers + rng.choice([-1, 1], BATCH) * rng.integers(1, WINDOW + 1, BATCH)
        negatives = rng.choice(len(words), (BATCH, NEGATIVES), p=noise)
        pairs = ids[centers], ids[contexts % len(ids)]
        loss, cache = yours.skipgram_forward(*pairs, negatives, W_in, W_out)
        grads = np.array(yours.skipgram_backward(1.0, cache))
        squares[:] += grads**2  # Adagrad, so that a rare word learns as fast as a frequent one.
        weights[:] -= 0.2 * grads / np.sqrt(squares)
        return loss / BATCH

    yield from train(step, steps)
    vectors = dict(zip(words, W_in - W_in.mean(axis=0), strict=True))
    probes = [word for word in words[len(words) // 10 :] if len(word) > 3][:5] or [*words[:5]]
    for word in probes:  # "the is to the as this word is to what?" asks for its nearest neighbour.
        nearest, cosine = yours.analogy(words[0], words[0], word, vectors)
        yield {"word": word, "nearest": nearest, "cosine": round(float(cosine), 2)}
    scores = yours.query_likelihood(probes[:2], documents, 50.0)
    yield {"query": " ".join(probes[:2]), "best line": lines[int(np.argmax(scores))][:200]}
