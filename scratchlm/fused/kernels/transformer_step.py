"""One token of each of a few texts through one `TransformerBlock`, as in generating.

NumPy's call overhead would take as long as reading the weights, so the block is three kernels. The
first and last take all the texts at once, so that each weight is fetched once.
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


@kernel
def before_attention(queue: Ids, x: Floats, norm: Norm, qkv: Matrix) -> Floats:
    """The queries, keys and values. Shapes: x (B, D) -> (B, (H + 2G) d)."""
    return _linear(queue, qkv, _normalized(x, norm))


@kernel
def attend(
    queue: Ids,
    qkv: Floats,
    cos: Floats,
    sin: Floats,
    past: Floats,
    first: int,
    position: int,
    scale: float,
    context: Floats,
) -> None:
    """For one text, write the token's key and value to `past`, and add to its zeroed context.

    The token sees the positions from `first` up to its own.

    Shapes: qkv (H + 2G, d); cos and sin (1, R/2), to turn R entries; past (2, G, capacity, d);
    context (H, d).
    """
    (heads, size), groups = context.shape, past.shape[1]
    if qkv.shape != (heads + 2 * groups, size) or past.shape[3] != size or heads % groups:
        raise ValueError(MISFIT)
    turned = qkv[: heads + groups].reshape(1, -1, 1, size)
    rotate(turned, cos.reshape(1, *cos.shape), sin.reshape(1, *sin.shape), turned)
    for g in range(2 * groups):
        for i in range(size):
            past[g // groups, g % groups, position, i] = qkv[heads + g, i]
    weights = np.empty((heads, position + 1 - first), np.float32)
    _attend(queue, qkv, past, first, np.float32(scale), weights, context)


@kernel
def after_attention(
    queue: Ids,
    x: Floats,
    context: Floats,
    output: Matrix,
    norm: Norm,
    up: Matrix,
    is_gated: bool,
    down: Matrix,
) -> Floats:
    """The block's output. Shapes: x (B, D), context (B, H d) -> (B, D)."""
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
