"""`backprop`: the forward and backward pass of each layer. The answers are `scratchlm.nn`'s."""

from functools import partial

import numpy as np

from scratchlm import nn
from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.course.assignments import known_mistakes
from scratchlm.course.assignments.drawing import (
    EXTREME,
    Rng,
    cell_weights,
    dimensions,
    normal,
    padding_mask,
    repeating_ids,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.layers import LayerCache, backward, cell, forward, holding


def linear_forward(x: Floats, W: Floats, b: Floats) -> Outputs:
    """y = x Wᵀ + b

    Shapes: x (N, in), W (out, in), b (out,) -> y (N, out).
    """
    return forward(holding(nn.Linear(1, 1), W, b), x)


def linear_backward(dy: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Shapes: dy (N, out) -> dx (N, in), dW (out, in), db (out,)."""
    return backward(dy, cache)


def embedding_forward(ids: Ids, W: Floats) -> Outputs:
    """y holds the row of W for each id. An id may occur more than once.

    Shapes: ids (N,) or (B, T), integers; W (V, D) -> y (N, D) or (B, T, D).
    """
    return forward(holding(nn.Embedding(1, 1), W), ids)


def embedding_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy (N, D) or (B, T, D) -> dW (V, D)."""
    return backward(dy, cache)[0]


def tanh_forward(x: Floats) -> Outputs:
    """y = tanh x, for each entry. x may be as large as ±1000.

    Shapes: x (N, D) -> y (N, D).
    """
    return forward(nn.Tanh(), x)


def tanh_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy (N, D) -> dx (N, D)."""
    return backward(dy, cache)[0]


def sigmoid_forward(x: Floats) -> Outputs:
    """y = σ(x) = 1 / (1 + exp(−x)), for each entry. x may be as large as ±1000.

    Shapes: x (N, D) -> y (N, D).
    """
    return forward(nn.Sigmoid(), x)


def sigmoid_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy (N, D) -> dx (N, D)."""
    return backward(dy, cache)[0]


def log_softmax_forward(x: Floats) -> Outputs:
    """y = x − log Σᵥ exp(xᵥ), over the last axis. x may be as large as ±1000.

    Shapes: x (N, V) or (B, T, V) -> y, of the same shape.
    """
    return forward(nn.LogSoftmax(), x)


def log_softmax_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy and dx have the shape of x. dy is any array, not only a one-hot one."""
    return backward(dy, cache)[0]


def nll_forward(log_probs: Floats, targets: Ids) -> Outputs:
    """The negative log-likelihood: loss = −(1 / N) Σₙ log_probs[n, targets[n]]

    Shapes: log_probs (N, V), targets (N,), integers -> loss, one number.
    """
    return forward(nn.NegativeLogLikelihood(), log_probs, targets)


def nll_backward(d_loss: Floats, cache: LayerCache) -> Floats:
    """Shapes: d_loss, one number that need not be 1 -> dlog_probs (N, V)."""
    return backward(d_loss, cache)[0]


def rnn_cell_forward(x: Floats, h: Floats, W_ih: Floats, W_hh: Floats, b: Floats) -> Outputs:
    """h_next = tanh(x W_ihᵀ + h W_hhᵀ + b)

    Shapes: x (B, in), h (B, H), W_ih (H, in), W_hh (H, H), b (H,) -> h_next (B, H).
    """
    return forward(cell(nn.RNNCell, W_ih, W_hh, b), x, (h,))


def rnn_cell_backward(dh_next: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Shapes: dh_next (B, H) -> each gradient has the shape of its input."""
    return backward((dh_next,), cache)


def lstm_cell_forward(
    x: Floats, h: Floats, c: Floats, W_ih: Floats, W_hh: Floats, b: Floats
) -> Outputs:
    """z_i, z_f, z_g, z_o = x W_ihᵀ + h W_hhᵀ + b, cut into four blocks of H columns
    i = σ(z_i)   f = σ(z_f)   g = tanh z_g   o = σ(z_o)
    c_next = f ⊙ c + i ⊙ g
    h_next = o ⊙ tanh c_next

    Shapes: x (B, in), h and c (B, H), W_ih (4H, in), W_hh (4H, H), b (4H,)
    -> h_next and c_next (B, H).
    """
    return forward(cell(nn.LSTMCell, W_ih, W_hh, b), x, (h, c))


def lstm_cell_backward(dh_next: Floats, dc_next: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Shapes: dh_next and dc_next (B, H) -> each gradient has the shape of its input."""
    return backward((dh_next, dc_next), cache)


def attention_forward(q: Floats, k: Floats, v: Floats, mask: Mask) -> Outputs:
    """context = softmax(q kᵀ / √D) v, where the softmax is over the keys that the mask keeps.

    The mask is true where a key is kept, and keeps at least one. A score may be over 1000,
    even for a key that the mask drops.

    Shapes: q (B, T_q, D), k and v (B, T_k, D), mask (B, T_k) -> context (B, T_q, D).
    """
    return forward(nn.Attention(), q, k, v, mask)


def attention_backward(d_context: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """Shapes: d_context (B, T_q, D) -> dq (B, T_q, D), dk and dv (B, T_k, D)."""
    return backward(d_context, cache)


def _linear(rng: Rng, size: int) -> Outputs:
    n, inputs, outputs = dimensions(rng, size, 3)
    return normal(rng, n, inputs), normal(rng, outputs, inputs), normal(rng, outputs)


def _embedding(rng: Rng, size: int) -> Outputs:
    n, words, width = dimensions(rng, size, 3)
    shape = (2, n) if size in (3, 5) else (n,)
    return repeating_ids(rng, words, *shape), normal(rng, words + 1, width)


def _elementwise(rng: Rng, size: int) -> Outputs:
    x = normal(rng, *dimensions(rng, size, 2))
    if size >= EXTREME:
        x[0] += [1000, -1000]
    return (x,)


def _log_softmax(rng: Rng, size: int) -> Outputs:
    x = normal(rng, *dimensions(rng, size, 3 if size in (3, 5) else 2))
    # Each of these breaks one more way of writing it: all large, a row apart, an entry apart.
    shifts = {6: 1000, 7: [[0], [-1000]], 8: [0, -1000]}
    return (x + np.array(shifts.get(size, 0)),)


def _nll(rng: Rng, size: int) -> Outputs:
    n, words = dimensions(rng, size, 2)
    log_probs, _ = nn.LogSoftmax().forward(normal(rng, n, words))
    return log_probs.round(3), rng.integers(words, size=n)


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


_exercise = partial(known_mistakes.exercise, "backprop")
_CELL = "dW_ih, dW_hh, db"

EXERCISES = [
    _exercise(linear_forward, _linear, "y", linear_backward, "dx, dW, db"),
    _exercise(embedding_forward, _embedding, "y", embedding_backward, "dW"),
    _exercise(tanh_forward, _elementwise, "y", tanh_backward, "dx"),
    _exercise(sigmoid_forward, _elementwise, "y", sigmoid_backward, "dx"),
    _exercise(log_softmax_forward, _log_softmax, "y", log_softmax_backward, "dx"),
    _exercise(nll_forward, _nll, "loss", nll_backward, "dlog_probs"),
    _exercise(rnn_cell_forward, _rnn_cell, "h_next", rnn_cell_backward, f"dx, dh, {_CELL}"),
    _exercise(
        lstm_cell_forward, _lstm_cell, "h_next, c_next", lstm_cell_backward, f"dx, dh, dc, {_CELL}"
    ),
    _exercise(attention_forward, _attention, "context", attention_backward, "dq, dk, dv"),
]
