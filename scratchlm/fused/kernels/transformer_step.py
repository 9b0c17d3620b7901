"""One token of each of a few texts through one `TransformerBlock`, as in generating.

NumPy's call overhead would take as long as reading the weights, so for one text the whole block is
one kernel. Several texts share its first and last parts, so that each weight is fetched once.
"""

from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.activations import gelu, swiglu
from scratchlm.fused.kernels.attention import rotate
from scratchlm.fused.kernels.matrices import dot_rows
from scratchlm.fused.kernels.norms import normalize
from scratchlm.fused.kernels.products import MISFIT, Matrix, linear
from scratchlm.fused.kernels.scalar import ONE
from scratchlm.fused.kernels.softmax import exponentiate
from scratchlm.fused.kernels.teamwork import share

Norm: TypeAlias = tuple[Floats, Floats, float]
"""The gain, bias and ε of a `LayerNorm`, or with an empty bias of an `RMSNorm`."""

Rotation: TypeAlias = tuple[Floats, Floats]
"""cos θ and sin θ for each pair that is turned. There may be none."""

Keys: TypeAlias = tuple[Floats, int, int]
"""One text's buffer (2, G, capacity, d), the first position that its token sees, and its own."""

FeedForward: TypeAlias = tuple[Norm, Matrix, bool, Matrix]
"""The norm, the way up, whether the activation is SwiGLU and not GELU, and the way down."""


@kernel
def block_step(
    queue: Ids,
    x: Floats,
    norm: Norm,
    qkv: Matrix,
    rotation: Rotation,
    keys: Keys,
    scale: float,
    output: Matrix,
    feed_forward: FeedForward,
) -> Floats:
    """The three kernels below, for one text. Shapes: x (1, 1, D) -> (1, 1, D)."""
    heads = before_attention(queue, x[0], norm, qkv).reshape(-1, keys[0].shape[3])
    context = attend(queue, heads, rotation, keys, scale).reshape(1, -1)
    return after_attention(queue, x[0], context, output, feed_forward).reshape(x.shape)


@kernel
def before_attention(queue: Ids, x: Floats, norm: Norm, qkv: Matrix) -> Floats:
    """The queries, keys and values. Shapes: x (B, D) -> (B, (H + 2G) d)."""
    return _linear(queue, qkv, _normalized(x, norm))


@kernel
def attend(queue: Ids, qkv: Floats, rotation: Rotation, keys: Keys, scale: float) -> Floats:
    """One text's context. The token's key and value are written to its place in the buffer.

    Shapes: qkv (H + 2G, d) -> (H, d).
    """
    (past, first, position), (cos, sin) = keys, rotation
    groups, size = past.shape[1], past.shape[3]
    heads = len(qkv) - 2 * groups
    if heads < 1 or heads % groups or qkv.shape[1] != size or 2 * len(cos) > size:
        raise ValueError(MISFIT)
    turned = qkv[: heads + groups].reshape(1, -1, 1, size)
    rotate(turned, cos.reshape(1, 1, len(cos)), sin.reshape(1, 1, len(cos)), turned)
    for g in range(2 * groups):
        for i in range(size):
            past[g // groups, g % groups, position, i] = qkv[heads + g, i]
    weights = np.empty((heads, position + 1 - first), np.float32)
    context = np.zeros((heads, size), np.float32)
    _attend(queue, qkv, past, first, np.float32(scale), weights, context)
    return context


@kernel
def after_attention(
    queue: Ids, x: Floats, context: Floats, output: Matrix, feed_forward: FeedForward
) -> Floats:
    """The block's output. Shapes: x (B, D), context (B, H d) -> (B, D)."""
    norm, up, is_gated, down = feed_forward
    stream = _linear(queue, output, context)
    _add(stream.ravel(), x.ravel())
    inner = _linear(queue, up, _normalized(stream, norm))
    active = np.empty((len(x), inner.shape[1] // 2 if is_gated else inner.shape[1]), np.float32)
    if is_gated:
        swiglu(inner.reshape(len(x), 2, -1), active)
    else:
        gelu(inner.ravel(), active.ravel())
    y = _linear(queue, down, active)
    _add(y.ravel(), stream.ravel())
    return y


@inline
def _linear(queue: Ids, matrix: Matrix, x: Floats) -> Floats:
    return linear(queue, matrix[0], matrix[1], matrix[2], x)


@inline
def _add(total: Floats, more: Floats) -> None:
    if len(total) != len(more):
        raise ValueError(MISFIT)
    for i in range(len(total)):
        total[i] += more[i]


@kernel
def _normalized(x: Floats, norm: Norm) -> Floats:
    """Shapes: x (N, D) -> (N, D)."""
    gain, bias, epsilon = norm
    shift = bias if len(bias) else np.zeros_like(gain)
    if not len(gain) == len(shift) == x.shape[1]:
        raise ValueError(MISFIT)
    y = np.empty_like(x)
    normalize(x, gain, shift, epsilon, len(bias) > 0, y, np.empty((len(x), 2), np.float32))
    return y


@inline
def _attend(
    queue: Ids,
    queries: Floats,
    past: Floats,
    first: int,
    scale: np.float32,
    weights: Floats,
    context: Floats,
) -> None:
    """Add softmax(s q Kᵀ) V to each head's row of context (H, d). weights (H, T) is scratch."""
    job = jobs.bind(_some_heads, (queries, past, first, scale, weights, context))
    share(queue, job, len(context), 2 * weights.shape[1] * past.shape[1] * past.strides[2])


@inline
def _some_heads(
    queries: Floats,
    past: Floats,
    first: int,
    scale: np.float32,
    weights: Floats,
    context: Floats,
    start: int,
    end: int,
) -> None:
    (heads, size), length = context.shape, weights.shape[1]
    for h in range(start, end):
        group = h // (heads // past.shape[1])
        keys, values = past[0, group, first:], past[1, group, first:]
        row, out = weights[h], context[h]
        dot_rows(keys, queries[h], row, 0, length)
        share_of_one = ONE / exponentiate(row, scale)[1]
        for t in range(length):
            weight = row[t] * share_of_one
            for i in range(size):
                out[i] += weight * values[t, i]
