"""The key to `backprop`. Its docstrings are the handout, and tests hold it to the library."""

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]


def linear_forward(x: Array, W: Array, b: Array) -> tuple[Array, Arrays]:
    """y = x Wᵀ + b

    Shapes: x (N, in), W (out, in), b (out,) -> y (N, out).
    """
    return x @ W.T + b, (x, W)


def linear_backward(dy: Array, cache: Arrays) -> Arrays:
    """Shapes: dy (N, out) -> dx (N, in), dW (out, in), db (out,)."""
    x, W = cache
    return dy @ W, dy.T @ x, dy.sum(axis=0)


def embedding_forward(ids: Array, W: Array) -> tuple[Array, Arrays]:
    """y holds the row of W for each id. An id may occur more than once.

    Shapes: ids (N,) or (B, T), integers; W (V, D) -> y (N, D) or (B, T, D).
    """
    return W[ids], (ids, W)


def embedding_backward(dy: Array, cache: Arrays) -> Array:
    """Shapes: dy (N, D) or (B, T, D) -> dW (V, D)."""
    ids, W = cache
    dW = np.zeros_like(W)
    np.add.at(dW, ids, dy)
    return dW


def tanh_forward(x: Array) -> tuple[Array, Arrays]:
    """y = tanh x, for each entry. x may be as large as ±1000.

    Shapes: x (N, D) -> y (N, D).
    """
    y = np.tanh(x)
    return y, (x, y)


def tanh_backward(dy: Array, cache: Arrays) -> Array:
    """Shapes: dy (N, D) -> dx (N, D)."""
    _, y = cache
    return dy * (1 - y**2)


def sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def sigmoid_forward(x: Array) -> tuple[Array, Arrays]:
    """y = σ(x) = 1 / (1 + exp(−x)), for each entry. x may be as large as ±1000.

    Shapes: x (N, D) -> y (N, D).
    """
    y = sigmoid(x)
    return y, (x, y)


def sigmoid_backward(dy: Array, cache: Arrays) -> Array:
    """Shapes: dy (N, D) -> dx (N, D)."""
    _, y = cache
    return dy * y * (1 - y)


def log_softmax_forward(x: Array) -> Arrays:
    """y = x − log Σᵥ exp(xᵥ), over the last axis. x may be as large as ±1000.

    Shapes: x (N, V) or (B, T, V) -> y, of the same shape.
    """
    shifted = x - x.max(axis=-1, keepdims=True)
    total = np.exp(shifted).sum(axis=-1, keepdims=True)
    y = shifted - np.log(total)
    return y, y


def log_softmax_backward(dy: Array, cache: Array) -> Array:
    """Shapes: dy and dx have the shape of x. dy is any array, not only a one-hot one."""
    y = cache
    return dy - np.exp(y) * dy.sum(axis=-1, keepdims=True)


def nll_forward(log_probs: Array, targets: Array) -> tuple[Array, Arrays]:
    """The negative log-likelihood: loss = −(1 / N) Σₙ log_probs[n, targets[n]]

    Shapes: log_probs (N, V), targets (N,), integers -> loss, one number.
    """
    picked = log_probs[np.arange(len(targets)), targets]
    return -picked.mean(), (log_probs, targets)


def nll_backward(d_loss: float, cache: Arrays) -> Array:
    """Shapes: d_loss, one number that need not be 1 -> dlog_probs (N, V)."""
    log_probs, targets = cache
    dlog_probs = np.zeros_like(log_probs)
    dlog_probs[np.arange(len(targets)), targets] = -d_loss / len(targets)
    return dlog_probs


def rnn_cell_forward(
    x: Array, h: Array, W_ih: Array, W_hh: Array, b: Array
) -> tuple[Array, Arrays]:
    """h_next = tanh(x W_ihᵀ + h W_hhᵀ + b)

    Shapes: x (B, in), h (B, H), W_ih (H, in), W_hh (H, H), b (H,) -> h_next (B, H).
    """
    h_next = np.tanh(x @ W_ih.T + h @ W_hh.T + b)
    return h_next, (x, h, W_ih, W_hh, h_next)


def rnn_cell_backward(dh_next: Array, cache: Arrays) -> Arrays:
    """Shapes: dh_next (B, H) -> each gradient has the shape of its input."""
    x, h, W_ih, W_hh, h_next = cache
    dz = dh_next * (1 - h_next**2)
    return dz @ W_ih, dz @ W_hh, dz.T @ x, dz.T @ h, dz.sum(axis=0)


def lstm_cell_forward(
    x: Array, h: Array, c: Array, W_ih: Array, W_hh: Array, b: Array
) -> tuple[Array, Array, Arrays]:
    """z_i, z_f, z_g, z_o = x W_ihᵀ + h W_hhᵀ + b, cut into four blocks of H columns
    i = σ(z_i)   f = σ(z_f)   g = tanh z_g   o = σ(z_o)
    c_next = f ⊙ c + i ⊙ g
    h_next = o ⊙ tanh c_next

    Shapes: x (B, in), h and c (B, H), W_ih (4H, in), W_hh (4H, H), b (4H,)
    -> h_next and c_next (B, H).
    """
    z_i, z_f, z_g, z_o = np.split(x @ W_ih.T + h @ W_hh.T + b, 4, axis=1)
    i, f, g, o = sigmoid(z_i), sigmoid(z_f), np.tanh(z_g), sigmoid(z_o)
    c_next = f * c + i * g
    h_next = o * np.tanh(c_next)
    return h_next, c_next, (x, h, c, W_ih, W_hh, i, f, g, o, c_next)


def lstm_cell_backward(dh_next: Array, dc_next: Array, cache: Arrays) -> Arrays:
    """Shapes: dh_next and dc_next (B, H) -> each gradient has the shape of its input."""
    x, h, c, W_ih, W_hh, i, f, g, o, c_next = cache
    squashed = np.tanh(c_next)
    d_cell = dc_next + dh_next * o * (1 - squashed**2)
    dz_i = d_cell * g * i * (1 - i)
    dz_f = d_cell * c * f * (1 - f)
    dz_g = d_cell * i * (1 - g**2)
    dz_o = dh_next * squashed * o * (1 - o)
    dz = np.hstack([dz_i, dz_f, dz_g, dz_o])
    return dz @ W_ih, dz @ W_hh, d_cell * f, dz.T @ x, dz.T @ h, dz.sum(axis=0)


def attention_forward(q: Array, k: Array, v: Array, mask: Array) -> tuple[Array, Arrays]:
    """context = softmax(q kᵀ / √D) v, where the softmax is over the keys that the mask keeps.

    The mask is true where a key is kept, and keeps at least one. A score may be over 1000,
    even for a key that the mask drops.

    Shapes: q (B, T_q, D), k and v (B, T_k, D), mask (B, T_k) -> context (B, T_q, D).
    """
    scale = 1 / np.sqrt(q.shape[-1])
    scores = np.where(mask[:, None, :], q @ k.swapaxes(1, 2) * scale, -np.inf)
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = exps / exps.sum(axis=-1, keepdims=True)
    return weights @ v, (q, k, v, weights, scale)


def attention_backward(d_context: Array, cache: Arrays) -> Arrays:
    """Shapes: d_context (B, T_q, D) -> dq (B, T_q, D), dk and dv (B, T_k, D)."""
    q, k, v, weights, scale = cache
    d_weights = d_context @ v.swapaxes(1, 2)
    d_scores = weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))
    dq = d_scores @ k * scale
    dk = d_scores.swapaxes(1, 2) @ q * scale
    return dq, dk, weights.swapaxes(1, 2) @ d_context
