"""A character RNN, trained with the student's clipping and SGD. Then a beam search over words."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from .common import Results, batch, cross_entropy, number_characters, train

BATCH, LENGTH, HIDDEN, WORDS = 32, 24, 96, 150


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    characters, ids = number_characters(text)
    V, one_hot = len(characters), np.eye(len(characters))
    shapes = [(HIDDEN, V), (HIDDEN, HIDDEN), (HIDDEN,), (V, HIDDEN)]
    scales = [0.5, 0.05, 0, 0.05]
    weights = [rng.normal(0, scale, shape) for scale, shape in zip(scales, shapes, strict=True)]

    def step(t: int) -> float:
        inputs, targets = batch(ids, BATCH, LENGTH, rng)
        *cell, W_out = weights
        hs, cache = yours.rnn_forward(one_hot[inputs.T], np.zeros((BATCH, HIDDEN)), *cell)
        loss, d_logits = cross_entropy(hs @ W_out.T, targets.T)
        _, _, *d_cell = yours.rnn_backward(d_logits @ W_out, cache)
        dW_out = d_logits.reshape(-1, V).T @ np.reshape(hs, (-1, HIDDEN))
        grads, _ = yours.clip_gradients([*d_cell, dW_out], 0.5)
        weights[:] = yours.sgd_step(weights, grads, 1.5 * (1.1 - t / steps), 1e-5)
        return loss

    yield from train(step, steps)
    *cell, W_out = weights
    for temperature in (0.3, 0.6, 1.0):
        written, h = [characters.index("\n")], np.zeros((1, HIDDEN))
        for _ in range(80):
            (h,), _ = yours.rnn_forward(one_hot[[written[-1:]]], h, *cell)
            _, token = yours.sample_with_temperature(W_out @ h[0], temperature, rng.random())
            written.append(int(token))
        yield {"temperature": temperature, "sample": "".join(characters[i] for i in written[1:])}
    yield from _beam_search(yours, text)


def _beam_search(yours: SimpleNamespace, text: str) -> Results:
    """The likeliest sentence under a bigram model of the commonest words."""
    common = [word for word, _ in Counter(text.split()).most_common(WORDS)]
    words = {word: i for i, word in enumerate(dict.fromkeys(["<unk>", "<s>", "</s>", *common]))}
    counts = np.full((len(words), len(words)), 0.001)
    for line in text.splitlines():
        for pair in pairwise([1, *(words.get(word, 0) for word in line.split()), 2]):
            counts[pair] += 1
    log_probs = np.log(counts / counts.sum(axis=1, keepdims=True))
    log_probs[:, :2] = log_probs[1, 2] = -np.inf
    for width in (1, 8):
        tokens, score = yours.beam_search(log_probs, width, 10)
        sentence = " ".join([*words][token] for token in tokens)
        yield {"beam": width, "score": round(float(score), 2), "sentence": sentence}
