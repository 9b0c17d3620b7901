"""A solution to `transformer`. The handout's equations are in `assignments/transformer.py`."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]
Pair = tuple[int, int]


def layer_norm_forward(x: Array, gamma: Array, beta: Array) -> tuple[Array, Arrays]:
    centered = x - x.mean(axis=-1, keepdims=True)
    variance = (centered**2).mean(axis=-1, keepdims=True)
    deviation = np.sqrt(variance + 1e-5)
    normalized = centered / deviation
    return gamma * normalized + beta, (x, normalized, deviation, gamma)


def layer_norm_backward(dy: Array, cache: Arrays) -> Arrays:
    x, normalized, deviation, gamma = cache
    rows = tuple(range(x.ndim - 1))
    d_normalized = dy * gamma
    through_mean = d_normalized.mean(axis=-1, keepdims=True)
    through_variance = normalized * (d_normalized * normalized).mean(axis=-1, keepdims=True)
    dx = (d_normalized - through_mean - through_variance) / deviation
    return dx, (dy * normalized).sum(axis=rows), dy.sum(axis=rows)


def gelu_forward(x: Array) -> tuple[Array, Arrays]:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    t = np.tanh(inner)
    return x * (1 + t) / 2, (x, t)


def gelu_backward(dy: Array, cache: Arrays) -> Array:
    x, t = cache
    d_inner = math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x**2)
    return dy * ((1 + t) / 2 + x * (1 - t**2) * d_inner / 2)


def split_heads(x: Array, heads: int) -> Array:
    """(B, T, D) -> (B, heads, T, d)."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    """(B, heads, T, d) -> (B, T, D)."""
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def causal_attention_forward(q: Array, k: Array, v: Array, heads: int) -> tuple[Array, Arrays]:
    q, k, v = (split_heads(x, heads) for x in (q, k, v))
    visible = np.tri(q.shape[2], dtype=bool)
    scale = 1 / np.sqrt(q.shape[-1])
    scores = np.where(visible, q @ k.swapaxes(2, 3) * scale, -np.inf)
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = exps / exps.sum(axis=-1, keepdims=True)
    return join_heads(weights @ v), (q, k, v, weights, scale)


def causal_attention_backward(dy: Array, cache: Arrays) -> Arrays:
    q, k, v, weights, scale = cache
    d_heads = split_heads(dy, q.shape[1])
    d_weights = d_heads @ v.swapaxes(2, 3)
    d_scores = weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))
    dq = d_scores @ k * scale
    dk = d_scores.swapaxes(2, 3) @ q * scale
    dv = weights.swapaxes(2, 3) @ d_heads
    return join_heads(dq), join_heads(dk), join_heads(dv)


def angles(x: Array, start: int) -> Array:
    """θ for each position and each pair of entries. Shape: (T, d/2)."""
    steps, size = x.shape[-2:]
    return np.outer(start + np.arange(steps), 10000 ** -(np.arange(0, size, 2) / size))


def turn(x: Array, theta: Array) -> Array:
    a, b = np.split(x, 2, axis=-1)
    cos, sin = np.cos(theta), np.sin(theta)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def rotary_forward(x: Array, start: int) -> tuple[Array, Array]:
    theta = angles(x, start)
    return turn(x, theta), theta


def rotary_backward(dy: Array, theta: Array) -> Array:
    return turn(dy, -theta)


def decode_step(q: Array, k: Array, v: Array, past_keys: Array, past_values: Array) -> Arrays:
    _, heads, position, size = past_keys.shape
    q, k, v = (split_heads(x[:, None], heads) for x in (q, k, v))
    theta = angles(q, position)
    keys = np.concatenate([past_keys, turn(k, theta)], axis=2)
    values = np.concatenate([past_values, v], axis=2)
    scores = turn(q, theta) @ keys.swapaxes(2, 3) / np.sqrt(size)
    weights = np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
    return join_heads(weights @ values)[:, 0], keys, values


def adam_step(
    w: Array, g: Array, m: Array, v: Array, t: int, lr: float, weight_decay: float
) -> Arrays:
    beta1, beta2 = 0.9, 0.999
    m_new = beta1 * m + (1 - beta1) * g
    v_new = beta2 * v + (1 - beta2) * g**2
    m_hat = m_new / (1 - beta1**t)
    v_hat = v_new / (1 - beta2**t)
    return w - lr * (m_hat / (np.sqrt(v_hat) + 1e-8) + weight_decay * w), m_new, v_new


def merge(tokens: list[int], pair: Pair, new: int, most: float = math.inf) -> list[int]:
    """Replace the pair with the new token, from left to right, up to `most` times."""
    merged: list[int] = []
    for token in tokens:
        if most and merged and (merged[-1], token) == pair:
            merged[-1], most = new, most - 1
        else:
            merged.append(token)
    return merged


def learn_merges(word_counts: dict[str, int], max_merges: int) -> list[Pair]:
    words = [(list(word.encode()), count) for word, count in word_counts.items()]
    merges = []
    for new in range(256, 256 + max_merges):
        pairs: Counter[Pair] = Counter()
        for tokens, count in words:
            for pair in pairwise(tokens):
                pairs[pair] += count
        if max(pairs.values(), default=0) < 2:
            break
        best = max(sorted(pairs), key=pairs.__getitem__)
        merges.append(best)
        words = [(merge(tokens, best, new), count) for tokens, count in words]
    return merges


def apply_merges(word: str, merges: list[Pair]) -> list[int]:
    tokens = list(word.encode())
    for new, pair in enumerate(merges, 256):
        tokens = merge(tokens, pair, new)
    return tokens
