"""The key to `transformer`. Its docstrings are the handout, and tests hold it to the library."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from numpy import ndarray as Array

Arrays = tuple[Array, ...]
Pair = tuple[int, int]


def layer_norm_forward(x: Array, gamma: Array, beta: Array) -> tuple[Array, Arrays]:
    """y = gamma ⊙ (x − μ) / √(σ² + ε) + beta,   with ε = 1e-5

    μ = mean(x) and σ² = mean((x − μ)²) are over the last axis. σ² may be tiny, or 0.

    Shapes: x (N, D) or (B, T, D), gamma and beta (D,) -> y, of the same shape as x.
    """
    centered = x - x.mean(axis=-1, keepdims=True)
    variance = (centered**2).mean(axis=-1, keepdims=True)
    deviation = np.sqrt(variance + 1e-5)
    normalized = centered / deviation
    return gamma * normalized + beta, (x, normalized, deviation, gamma)


def layer_norm_backward(dy: Array, cache: Arrays) -> Arrays:
    """μ and σ² depend on x too.

    Shapes: dy and dx have the shape of x; dgamma and dbeta (D,).
    """
    x, normalized, deviation, gamma = cache
    rows = tuple(range(x.ndim - 1))
    d_normalized = dy * gamma
    through_mean = d_normalized.mean(axis=-1, keepdims=True)
    through_variance = normalized * (d_normalized * normalized).mean(axis=-1, keepdims=True)
    dx = (d_normalized - through_mean - through_variance) / deviation
    return dx, (dy * normalized).sum(axis=rows), dy.sum(axis=rows)


def gelu_forward(x: Array) -> tuple[Array, Arrays]:
    """GPT-2's GELU, for each entry. x may be as large as ±1000.

        y = x (1 + tanh(√(2 / π) (x + 0.044715 x³))) / 2

    Shapes: x (N, D) or (B, T, D) -> y, of the same shape.
    """
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    t = np.tanh(inner)
    return x * (1 + t) / 2, (x, t)


def gelu_backward(dy: Array, cache: Arrays) -> Array:
    """Shapes: dy and dx have the shape of x."""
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
    """Multi-head attention, in which position t sees the positions up to and including t.

    Cut the last axis of q, k and v into `heads` blocks of d = D / heads neighbouring columns.

        headₕ = softmax(qₕ kₕᵀ / √d) vₕ,   where the softmax is over the keys that a query sees
        y = the heads side by side, in order

    A score may be over 1000, even for a key that the query does not see.

    Shapes: q, k and v (B, T, D) -> y (B, T, D).
    """
    q, k, v = (split_heads(x, heads) for x in (q, k, v))
    visible = np.tri(q.shape[2], dtype=bool)
    scale = 1 / np.sqrt(q.shape[-1])
    scores = np.where(visible, q @ k.swapaxes(2, 3) * scale, -np.inf)
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = exps / exps.sum(axis=-1, keepdims=True)
    return join_heads(weights @ v), (q, k, v, weights, scale)


def causal_attention_backward(dy: Array, cache: Arrays) -> Arrays:
    """Shapes: dy (B, T, D) -> dq, dk and dv (B, T, D)."""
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
    """Rotary positions. Row t of x, counted from 0, is at position start + t.

    For i from 0 to d/2 − 1, take entries i and i + d/2 of a row as a point (a, b), and turn it:

        θ = (start + t) / 10000^(2i / d)      (a′, b′) = (a cos θ − b sin θ, a sin θ + b cos θ)

    Shapes: x (B, heads, T, d), for an even d -> y, of the same shape.
    """
    theta = angles(x, start)
    return turn(x, theta), theta


def rotary_backward(dy: Array, cache: Array) -> Array:
    """Shapes: dy and dx have the shape of x."""
    return turn(dy, -cache)


def decode_step(q: Array, k: Array, v: Array, past_keys: Array, past_values: Array) -> Arrays:
    """Attention for one new token, with a key-value cache of the S tokens before it. S may be 0.

    Cut q, k and v into heads, as in causal_attention. Turn q and k, as in rotary, to position S.
    The cached keys have been turned already. Add the new key and value to the end of the cache.
    Then the query attends to all S + 1 positions, with scores divided by √d.

    Shapes: q, k and v (B, D), past_keys and past_values (B, heads, S, d)
    -> y (B, D), keys and values (B, heads, S + 1, d).
    """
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
    """Step t of Adam, counted from 1, with AdamW's weight decay. g is the gradient of w.

        m_new = β₁ m + (1 − β₁) g          m̂ = m_new / (1 − β₁ᵗ)
        v_new = β₂ v + (1 − β₂) g ⊙ g      v̂ = v_new / (1 − β₂ᵗ)
        w_new = w − lr (m̂ / (√v̂ + ε) + weight_decay w)

    β₁ = 0.9, β₂ = 0.999 and ε = 1e-8. A gradient may be tiny, or 0.

    Shapes: w, g, m, v and the three results all have one shape.
    """
    beta1, beta2 = 0.9, 0.999
    m_new = beta1 * m + (1 - beta1) * g
    v_new = beta2 * v + (1 - beta2) * g**2
    m_hat = m_new / (1 - beta1**t)
    v_hat = v_new / (1 - beta2**t)
    return w - lr * (m_hat / (np.sqrt(v_hat) + 1e-8) + weight_decay * w), m_new, v_new


def merge(tokens: list[int], pair: Pair, new: int) -> list[int]:
    """Replace the pair with the new token, from left to right."""
    merged: list[int] = []
    for token in tokens:
        if merged and (merged[-1], token) == pair:
            merged[-1] = new
        else:
            merged.append(token)
    return merged


def learn_merges(word_counts: dict[str, int], max_merges: int) -> list[Pair]:
    """Learn byte-pair encoding (BPE) from the number of times that each word occurs in a text.

    Each word starts as its UTF-8 bytes, which are the tokens 0 to 255. Then, max_merges times:

    1. Count the pairs of neighbouring tokens inside each word, times that word's count.
       "aaa" holds the pair (a, a) twice.
    2. Take the most frequent pair, or the smallest tuple if there is a tie. Stop early if no pair
       occurs at least twice.
    3. In each word, replace that pair, from left to right, with a new token: 256, then 257, ...

    merges is the list of those pairs, in order: {"abab": 2} gives [(97, 98), (256, 256)].
    """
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
    """Cut a word into tokens with merges from learn_merges, where merges[i] makes token 256 + i.

    Start from the word's UTF-8 bytes. Apply each merge in the order in which it was learned,
    wherever its pair is, from left to right. Return a list of integers.
    """
    tokens = list(word.encode())
    for new, pair in enumerate(merges, 256):
        tokens = merge(tokens, pair, new)
    return tokens


def rms_norm_forward(x: Array, gamma: Array) -> tuple[Array, Arrays]:
    """RMSNorm: y = gamma ⊙ x / √(mean(x²) + ε),   with ε = 1e-5

    The mean is over the last axis. It may be tiny, or 0.

    Shapes: x (N, D) or (B, T, D), gamma (D,) -> y, of the same shape as x.
    """
    rms = np.sqrt((x**2).mean(axis=-1, keepdims=True) + 1e-5)
    normalized = x / rms
    return gamma * normalized, (normalized, rms, gamma)


def rms_norm_backward(dy: Array, cache: Arrays) -> Arrays:
    """The square root depends on x too.

    Shapes: dy and dx have the shape of x; dgamma (D,).
    """
    normalized, rms, gamma = cache
    d_normalized = dy * gamma
    through_rms = normalized * (d_normalized * normalized).mean(axis=-1, keepdims=True)
    dx = (d_normalized - through_rms) / rms
    return dx, (dy * normalized).sum(axis=tuple(range(dy.ndim - 1)))
