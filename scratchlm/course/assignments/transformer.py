"""The inputs of `transformer`: its layers, decoding with a cache, Adam and BPE."""

import numpy as np

from scratchlm.course.assignments.drawing import (
    LONG,
    Rng,
    activations,
    dimensions,
    normal,
    weight_decay,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import transformer as key


def _axes(size: int) -> int:
    return 3 if size in (3, 5, 9, 12) else 2


def _layer_norm(rng: Rng, size: int) -> Outputs:
    x = normal(rng, *dimensions(rng, size, _axes(size)))
    if size == 7:  # The variance is near ε.
        x = (x / 100).round(4)
    elif size == 8:
        x[0] = x[0, 0]
    return x, normal(rng, x.shape[-1]), normal(rng, x.shape[-1])


def _rms_norm(rng: Rng, size: int) -> Outputs:
    x, gamma, _ = _layer_norm(rng, size)
    if size == 8:
        x[0] = 0
    return x, gamma


def _gelu(rng: Rng, size: int) -> Outputs:
    return (activations(rng, size, _axes(size)),)


def _causal_attention(rng: Rng, size: int) -> Outputs:
    shapes = {1: [1, 2, 1, 2], 11: [1, 20, 2, 2], 12: [1, 2, 9, 8]}
    batch, steps, heads, width = shapes.get(size) or dimensions(rng, size, 4)
    q, k, v = (normal(rng, batch, steps, heads * width) for _ in range(3))
    if size == 6:  # Every score of every head is large.
        q[..., ::width], k[..., ::width] = 3, k[..., ::width] + 1000
    elif size == 7:  # Only the score of a key that the query does not see.
        q[..., 0], k[:, 1, 0] = [2, -2], 1000
    elif size == 8:  # One query's scores are far above the other's.
        q[..., 0], k[..., 0] = [2, 0.5], k[..., 0] + 1000
    return q, k, v, heads


def _heads(rng: Rng, size: int) -> list[int]:
    """The batch, the heads, the positions, and half of a head's size."""
    return {1: [1, 1, 2, 1], 11: [1, 2, 40, 2], 12: [1, 9, 2, 8]}.get(size) or dimensions(
        rng, size, 4
    )


def _rotary(rng: Rng, size: int) -> Outputs:
    batch, heads, steps, half = _heads(rng, size)
    start = 0 if size < 3 else int(rng.integers(1, 50)) + 5000 * (size == 12)
    return normal(rng, batch, heads, steps, 2 * half), start


def _decoding(rng: Rng, size: int) -> Outputs:
    batch, heads, steps, half = _heads(rng, size)
    steps = {1: 1, 7: 0}.get(size, steps)
    new = (normal(rng, batch, heads * 2 * half) for _ in range(3))
    return *new, *(normal(rng, batch, heads, steps, 2 * half) for _ in range(2))


def _adam(rng: Rng, size: int) -> Outputs:
    shape = (2,) if size < 3 else dimensions(rng, size, _axes(size))
    w, g, m, v = (normal(rng, *shape) for _ in range(4))
    t = {1: 1, 9: 1, 11: 150, 12: 3000}.get(size, int(rng.integers(2, 20)))
    v = (abs(v) / 10).round(3)
    if size == 1:
        m, v = np.zeros_like(m), np.zeros_like(v)
    elif size == 7:
        g, m, v = g * 1e-7, m * 1e-7, v * 1e-14
    elif size == 8:
        g[0] = m[0] = v[0] = 0
    elif size == 10:  # With no gradient, the averages still move the weight.
        g[:] = 0
    return w, g, m, v, t, float(rng.choice([0.1, 0.25, 0.5])), weight_decay(rng, size)


def _word(rng: Rng, size: int) -> str:
    """Few letters, so that pairs repeat, overlap and tie. From size 6, some take several bytes."""
    letters = "aabA é€" if size in LONG else "aabé" if size >= 6 else "aabc"[: 2 + (size + 1) // 2]
    return "".join(rng.choice([*letters], rng.integers(3, 4 + size)))


def _word_counts(rng: Rng, size: int) -> Outputs:
    """The merges stop at `max_merges`, or at a pair that occurs once, or when no pair is left."""
    words = 14 if size in LONG else 1 + size // 2
    counts = {_word(rng, size): int(rng.integers(1, 6)) for _ in range(words)}
    if size == 1:
        return dict.fromkeys(counts, 2), 1
    if size == 5:
        return counts | {"xyz": 1}, 30
    if size == 9:
        return {"a": 3, _word(rng, 2): 2, _word(rng, 3): 300}, 30
    return counts, {10: 0, 11: 25, 12: 40}.get(size, size)


def _word_and_merges(rng: Rng, size: int) -> Outputs:
    """At size 9 there are no merges, at 10 the word is one letter, and at 12 it is one token."""
    words = [_word(rng, size) for _ in range(4)]
    merges = key.learn_merges(dict.fromkeys(words, 2), {9: 0, 11: 30, 12: 100}.get(size, size))
    word = _word(rng, size) + _word(rng, size) * (size > 2)
    return {10: "a", 11: word + words[0], 12: max(words, key=len)}.get(size, word), merges


EXERCISES = [
    exercise(key.layer_norm_forward, _layer_norm, "y", "dx, dgamma, dbeta"),
    exercise(key.gelu_forward, _gelu, "y", "dx"),
    exercise(key.causal_attention_forward, _causal_attention, "y", "dq, dk, dv"),
    exercise(key.rotary_forward, _rotary, "y", "dx"),
    exercise(key.decode_step, _decoding, "y, keys, values"),
    exercise(key.adam_step, _adam, "w_new, m_new, v_new"),
    exercise(key.learn_merges, _word_counts, "merges", draws=2),
    exercise(key.apply_merges, _word_and_merges, "tokens", draws=2),
    exercise(key.rms_norm_forward, _rms_norm, "y", "dx, dgamma"),
]
