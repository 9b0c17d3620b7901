"""`transformer`: its layers, decoding with a cache, Adam and BPE. The answers are the library's."""

from functools import partial

import numpy as np

from scratchlm import nn
from scratchlm._support.arrays import Floats
from scratchlm.course.assignments import known_mistakes
from scratchlm.course.assignments.drawing import EXTREME, Rng, dimensions, normal
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.layers import LayerCache, backward, forward, holding
from scratchlm.text.tokenizers.bpe import merges as bpe

Pair = tuple[int, int]


def layer_norm_forward(x: Floats, gamma: Floats, beta: Floats) -> Outputs:
    """y = gamma ⊙ (x − μ) / √(σ² + ε) + beta,   with ε = 1e-5

    μ = mean(x) and σ² = mean((x − μ)²) are over the last axis. σ² may be tiny, or 0.

    Shapes: x (N, D) or (B, T, D), gamma and beta (D,) -> y, of the same shape as x.
    """
    return forward(holding(nn.LayerNorm(1), gamma, beta), x)


def layer_norm_backward(dy: Floats, cache: LayerCache) -> tuple[Floats, ...]:
    """μ and σ² depend on x too.

    Shapes: dy and dx have the shape of x; dgamma and dbeta (D,).
    """
    return backward(dy, cache)


def gelu_forward(x: Floats) -> Outputs:
    """GPT-2's GELU, for each entry. x may be as large as ±1000.

        y = x (1 + tanh(√(2 / π) (x + 0.044715 x³))) / 2

    Shapes: x (N, D) or (B, T, D) -> y, of the same shape.
    """
    return forward(nn.GELU(), x)


def gelu_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy and dx have the shape of x."""
    return backward(dy, cache)[0]


def causal_attention_forward(q: Floats, k: Floats, v: Floats, heads: int) -> Outputs:
    """Multi-head attention, in which position t sees the positions up to and including t.

    Cut the last axis of q, k and v into `heads` blocks of d = D / heads neighbouring columns.

        headₕ = softmax(qₕ kₕᵀ / √d) vₕ,   where the softmax is over the keys that a query sees
        y = the heads side by side, in order

    A score may be over 1000, even for a key that the query does not see.

    Shapes: q, k and v (B, T, D) -> y (B, T, D).
    """
    return forward(_attention(q.shape[-1], heads), np.concatenate([q, k, v], axis=-1))


def causal_attention_backward(dy: Floats, cache: LayerCache) -> list[Floats]:
    """Shapes: dy (B, T, D) -> dq, dk and dv (B, T, D)."""
    return np.split(backward(dy, cache)[0], 3, axis=-1)


def rotary_forward(x: Floats, start: int) -> Outputs:
    """Rotary positions. Row t of x, counted from 0, is at position start + t.

    For i from 0 to d/2 − 1, take entries i and i + d/2 of a row as a point (a, b), and turn it:

        θ = (start + t) / 10000^(2i / d)      (a′, b′) = (a cos θ − b sin θ, a sin θ + b cos θ)

    Shapes: x (B, heads, T, d), for an even d -> y, of the same shape.
    """
    return forward(nn.RotaryPositions(), x, start)


def rotary_backward(dy: Floats, cache: LayerCache) -> Floats:
    """Shapes: dy and dx have the shape of x."""
    return backward(dy, cache)[0]


def decode_step(
    q: Floats, k: Floats, v: Floats, past_keys: Floats, past_values: Floats
) -> tuple[Floats, Floats, Floats]:
    """Attention for one new token, with a key-value cache of the S tokens before it. S may be 0.

    Cut q, k and v into heads, as in causal_attention. Turn q and k, as in rotary, to position S.
    The cached keys have been turned already. Add the new key and value to the end of the cache.
    Then the query attends to all S + 1 positions, with scores divided by √d.

    Shapes: q, k and v (B, D), past_keys and past_values (B, heads, S, d)
    -> y (B, D), keys and values (B, heads, S + 1, d).
    """
    past = np.pad([past_keys, past_values], [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)])
    layer = _attention(q.shape[-1], past_keys.shape[1], nn.RotaryPositions())
    y, _ = layer.forward(np.hstack([q, k, v])[:, None], past)
    return y[:, 0], past[0], past[1]


def adam_step(
    w: Floats, g: Floats, m: Floats, v: Floats, t: int, lr: float, weight_decay: float
) -> Outputs:
    """Step t of Adam, counted from 1, with AdamW's weight decay. g is the gradient of w.

        m_new = β₁ m + (1 − β₁) g          m̂ = m_new / (1 − β₁ᵗ)
        v_new = β₂ v + (1 − β₂) g ⊙ g      v̂ = v_new / (1 − β₂ᵗ)
        w_new = w − lr (m̂ / (√v̂ + ε) + weight_decay w)

    β₁ = 0.9, β₂ = 0.999 and ε = 1e-8. A gradient may be tiny, or 0.

    Shapes: w, g, m, v and the three results all have one shape.
    """
    adam = nn.Adam(nn.Layer(), lr)
    adam.steps = t
    return tuple(adam.update(g, weight_decay, w, m, v))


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
    words = {word.encode(): count for word, count in word_counts.items()}
    return bpe.learn_merges(words, max_merges, 2)


def apply_merges(word: str, merges: list[Pair]) -> list[int]:
    """Cut a word into tokens with merges from learn_merges, where merges[i] makes token 256 + i.

    Start from the word's UTF-8 bytes. Apply each merge in the order in which it was learned,
    wherever its pair is, from left to right. Return a list of integers.
    """
    texts = _spellings(merges)
    ranks = {(texts[a], texts[b]): rank for rank, (a, b) in enumerate(merges)}
    return [*map(texts.index, bpe.apply_merges([*map(chr, word.encode())], ranks))]


def _attention(size: int, heads: int, rotary: nn.RotaryPositions | None = None) -> nn.SelfAttention:
    """The library's layer with identity matrices as its projections, so its input is [q, k, v]."""
    layer = nn.SelfAttention(1, heads, head_size=size // heads, bias=False, rotary=rotary)
    return holding(layer, np.eye(3 * size), np.eye(size))


def _spellings(merges: list[Pair]) -> list[str]:
    """Each token's bytes, with a character for a byte."""
    texts = [*map(chr, range(256))]
    for first, second in merges:
        texts.append(texts[first] + texts[second])
    return texts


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
    """Draw until no two tokens are spelt alike, since the library knows a token by its text."""
    while True:
        merges = learn_merges({_word(rng, size): 2 for _ in range(4)}, size)
        if len(set(_spellings(merges))) == 256 + len(merges):
            return _word(rng, size) + _word(rng, size) * (size > 2), merges


_exercise = partial(known_mistakes.exercise, "transformer")

EXERCISES = [
    _exercise(layer_norm_forward, _layer_norm, "y", layer_norm_backward, "dx, dgamma, dbeta"),
    _exercise(gelu_forward, _gelu, "y", gelu_backward, "dx"),
    _exercise(
        causal_attention_forward, _causal_attention, "y", causal_attention_backward, "dq, dk, dv"
    ),
    _exercise(rotary_forward, _rotary, "y", rotary_backward, "dx"),
    _exercise(decode_step, _decoding, "y, keys, values"),
    _exercise(adam_step, _adam, "w_new, m_new, v_new"),
    _exercise(learn_merges, _word_counts, "merges"),
    _exercise(apply_merges, _word_and_merges, "tokens"),
]
