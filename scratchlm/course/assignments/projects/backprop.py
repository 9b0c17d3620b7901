"""A character LSTM, built from the student's layers and trained with Adam."""

from types import SimpleNamespace

import numpy as np
from numpy import ndarray as Array

from .common import Results, batch, draw, number_characters, train

BATCH, LENGTH, WIDTH, HIDDEN = 24, 20, 24, 64


def main(yours: SimpleNamespace, text: str, steps: int, rng: np.random.Generator) -> Results:
    characters, ids = number_characters(text)
    V = len(characters)
    shapes = [
        (V, WIDTH),
        (4 * HIDDEN, WIDTH),
        (4 * HIDDEN, HIDDEN),
        (4 * HIDDEN,),
        (V, HIDDEN),
        (V,),
    ]
    weights = E, W_ih, W_hh, b, W_out, b_out = [rng.normal(0, 0.1, shape) for shape in shapes]
    means, squares = ([np.zeros(shape) for shape in shapes] for _ in range(2))

    def predict(tokens: Array, h: Array, c: Array) -> tuple[Array, Array, Array, list[object]]:
        x, embedding = yours.embedding_forward(tokens, E)
        h, c, cell = yours.lstm_cell_forward(x, h, c, W_ih, W_hh, b)
        logits, linear = yours.linear_forward(h, W_out, b_out)
        log_probs, softmax = yours.log_softmax_forward(logits)
        return log_probs, h, c, [embedding, cell, linear, softmax]

    def step(t: int) -> float:
        inputs, targets = batch(ids, BATCH, LENGTH, rng)
        h, c, dh, dc = np.zeros((4, BATCH, HIDDEN))
        total, history = 0.0, []
        for tokens, following in zip(inputs.T, targets.T, strict=True):
            log_probs, h, c, caches = predict(tokens, h, c)
            loss, nll = yours.nll_forward(log_probs, following)
            total += loss / LENGTH
            history.append([*caches, nll])
        grads = [np.zeros(shape) for shape in shapes]
        for embedding, cell, linear, softmax, nll in reversed(history):
            d_logits = yours.log_softmax_backward(yours.nll_backward(1 / LENGTH, nll), softmax)
            d_hidden, *d_output = yours.linear_backward(d_logits, linear)
            dx, dh, dc, *d_cell = yours.lstm_cell_backward(dh + d_hidden, dc, cell)
            parts = [yours.embedding_backward(dx, embedding), *d_cell, *d_output]
            grads = [g + part for g, part in zip(grads, parts, strict=True)]
        for w, g, m, v in zip(weights, grads, means, squares, strict=True):
            m += 0.1 * (g - m)
            v += 0.01 * (g**2 - v)
            w -= 0.02 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.99**t)) + 1e-8)
        return total

    yield from train(step, steps)
    for _ in range(3):
        written, (h, c) = [characters.index("\n")], np.zeros((2, 1, HIDDEN))
        for _ in range(80):
            log_probs, h, c, _ = predict(np.array(written[-1:]), h, c)
            written.append(draw(np.exp(log_probs[0] / 0.6), rng))
        yield {"sample": "".join(characters[i] for i in written[1:])}
