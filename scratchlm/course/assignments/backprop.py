"""The inputs of `backprop`: the forward and backward pass of each layer."""

import numpy as np

from scratchlm.course.assignments.drawing import (
    LONG,
    Rng,
    activations,
    cell_weights,
    dimensions,
    normal,
    padding_mask,
    repeating_ids,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import backprop as key


def _linear(rng: Rng, size: int) -> Outputs:
    n, inputs, outputs = dimensions(rng, size, 3)
    return normal(rng, n, inputs), normal(rng, outputs, inputs), normal(rng, outputs)


def _embedding(rng: Rng, size: int) -> Outputs:
    n, words, width = dimensions(rng, size, 3)
    shape = (2, n) if size in (3, 5, 9, 11) else (n,)
    if size == 12:  # The first row and the last, whose id does not fit in a byte.
        return np.array([299, 0, *rng.integers(300, size=3), 299, 299]), normal(rng, 300, 1)
    return repeating_ids(rng, words, *shape), normal(rng, words + 1, width)


def _elementwise(rng: Rng, size: int) -> Outputs:
    return (activations(rng, size, 2),)


def _log_softmax(rng: Rng, size: int) -> Outputs:
    x = normal(rng, *dimensions(rng, size, 3 if size in (3, 5, 9, 12) else 2))
    # Each of these breaks one more way of writing it: all large, a row apart, an entry apart.
    shifts = {6: 1000, 7: [[0], [-1000]], 8: [0, -1000]}
    return (x + np.array(shifts.get(size, 0)),)


def _nll(rng: Rng, size: int) -> Outputs:
    n, words = dimensions(rng, size, 2)
    log_probs, _ = key.log_softmax_forward(normal(rng, n, words))
    targets = rng.integers(words, size=n)
    if size in LONG:  # Neither the first id nor the last stands for padding.
        targets[:2] = 0, words - 1
    return log_probs.round(3), targets


def _rnn_cell(rng: Rng, size: int) -> Outputs:
    batch, inputs, hidden = dimensions(rng, size, 3)
    x, h = normal(rng, batch, inputs), normal(rng, batch, hidden, scale=0.5)
    return x, h, *cell_weights(rng, inputs, hidden)


def _lstm_cell(rng: Rng, size: int) -> Outputs:
    batch, inputs, hidden = dimensions(rng, size, 3)
    x, h = normal(rng, batch, inputs), normal(rng, batch, hidden, scale=0.5)
    return x, h, normal(rng, batch, hidden), *cell_weights(rng, inputs, hidden, gates=4)


def _attention(rng: Rng, size: int) -> Outputs:
    batch, queries, keys, width = dimensions(rng, size, 4)
    q, k, v = (normal(rng, batch, length, width) for length in (queries, keys, keys))
    is_whole = size in (1, 6, 8)
    mask = np.ones((batch, keys), bool) if is_whole else padding_mask(rng, batch, keys)
    if size == 6:  # Adding one vector to every key makes all the scores large.
        q[..., 0], k[..., 0] = 3, k[..., 0] + 1000
    elif size == 7:  # Only the score of a key that the mask drops is large.
        q[..., 0], k[~mask, 0] = 2, 1000
    elif size == 8:  # One query's scores are far above the other's.
        q[..., 0], k[..., 0] = [2, 0.5], k[..., 0] + 1000
    return q, k, v, mask


_CELL = "dW_ih, dW_hh, db"

EXERCISES = [
    exercise(key.linear_forward, _linear, "y", "dx, dW, db"),
    exercise(key.embedding_forward, _embedding, "y", "dW"),
    exercise(key.tanh_forward, _elementwise, "y", "dx"),
    exercise(key.sigmoid_forward, _elementwise, "y", "dx"),
    exercise(key.log_softmax_forward, _log_softmax, "y", "dx"),
    exercise(key.nll_forward, _nll, "loss", "dlog_probs"),
    exercise(key.rnn_cell_forward, _rnn_cell, "h_next", f"dx, dh, {_CELL}"),
    exercise(key.lstm_cell_forward, _lstm_cell, "h_next, c_next", f"dx, dh, dc, {_CELL}"),
    exercise(key.attention_forward, _attention, "context", "dq, dk, dv"),
]
