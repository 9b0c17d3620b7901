"""The inputs of `transformer`: its layers, decoding with a cache, Adam and BPE."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.course.assignments.drawing import (
    EXTREME,
    Rng,
    dimensions,
    normal,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import transformer as key


def _rows(rng: Rng, size: int) -> Floats:
    return normal(rng, *dimensions(rng, size, 3 if size in (3, 5) else 2))


def _layer_norm(rng: Rng, size: int) -> Outputs:
    x = _rows(rng, size)
    if size == EXTREME:
        x = (x / 100).round(4)
    elif size == EXTREME + 1:
        x[0] = x[0, 0]
    return x, normal(rng, x.shape[-1]), normal(rng, x.shape[-1])


def _gelu(rng: Rng, size: int) -> Outputs:
    x = _rows(rng, size)
    if size >= EXTREME:
        x[0] += [1000, -1000]
    return (x,)


def _causal_attention(rng: Rng, size: int) -> Outputs:
    batch, steps, heads, width = dimensions(rng, size, 4)
    heads = 1 if size == 1 else heads
    q, k, v = (normal(rng, batch, steps, heads * width) for _ in range(3))
    if size == 6:  # Every score of every head is large.
        q[..., ::width], k[..., ::width] = 3, k[..., ::width] + 1000
    elif size == 7:  # Only the score of a key that the query does not see.
        q[..., 0], k[:, 1, 0] = [2, -2], 1000
    elif size == 8:  # One query's scores are far above the other's.
        q[..., 0], k[..., 0] = [2, 0.5], k[..., 0] + 1000
    return q, k, v, heads


def _rotary(rng: Rng, size: int) -> Outputs:
    batch, heads, steps, half = dimensions(rng, size, 4) if size > 1 else (1, 1, 2, 1)
    return normal(rng, batch, heads, steps, 2 * half), 0 if size < 3 else int(rng.integers(1, 50))


def _decoding(rng: Rng, size: int) -> Outputs:
    batch, heads, steps, half = dimensions(rng, size, 4) if size > 1 else (1, 1, 1, 1)
    steps = 0 if size == EXTREME else steps
    new = (normal(rng, batch, heads * 2 * half) for _ in range(3))
    return *new, *(normal(rng, batch, heads, steps, 2 * half) for _ in range(2))


def _adam(rng: Rng, size: int) -> Outputs:
    shape = (2,) if size < 3 else dimensions(rng, size, 2)
    w, g, m, v = (normal(rng, *shape) for _ in range(4))
    t, v = 1 if size == 1 else int(rng.integers(2, 20)), (abs(v) / 10).round(3)
    if size == 1:
        m, v = np.zeros_like(m), np.zeros_like(v)
    elif size == EXTREME:
        g, m, v = g * 1e-7, m * 1e-7, v * 1e-14
    elif size == EXTREME + 1:
        g[0] = m[0] = v[0] = 0
    return w, g, m, v, t, float(rng.choice([0.1, 0.25, 0.5])), 0.0 if size == 1 else 0.1


def _word(rng: Rng, size: int) -> str:
    """Few letters, so that pairs repeat, overlap and tie. From size 6, one takes two bytes."""
    letters = "aabé" if size >= 6 else "aabc"[: 2 + (size + 1) // 2]
    return "".join(rng.choice([*letters], rng.integers(3, 4 + size)))


def _word_counts(rng: Rng, size: int) -> Outputs:
    """Size 5 asks for more merges than there can be, and has a word that occurs once."""
    counts = {_word(rng, size): int(rng.integers(1, 6)) for _ in range(1 + size // 2)}
    if size == 1:
        counts = dict.fromkeys(counts, 2)
    return counts | ({"xyz": 1} if size == 5 else {}), 30 if size == 5 else size


def _word_and_merges(rng: Rng, size: int) -> Outputs:
    merges = key.learn_merges({_word(rng, size): 2 for _ in range(4)}, size)
    return _word(rng, size) + _word(rng, size) * (size > 2), merges


EXERCISES = [
    exercise(key.layer_norm_forward, _layer_norm, "y", "dx, dgamma, dbeta"),
    exercise(key.gelu_forward, _gelu, "y", "dx"),
    exercise(key.causal_attention_forward, _causal_attention, "y", "dq, dk, dv"),
    exercise(key.rotary_forward, _rotary, "y", "dx"),
    exercise(key.decode_step, _decoding, "y, keys, values"),
    exercise(key.adam_step, _adam, "w_new, m_new, v_new"),
    exercise(key.learn_merges, _word_counts, "merges"),
    exercise(key.apply_merges, _word_and_merges, "tokens"),
]
