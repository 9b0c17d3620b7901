"""One token through one `TransformerBlock`, as in generating text.

NumPy's call overhead would take as long as reading the weights, so the whole block is one kernel.
"""

import math
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.activations import gelu, swiglu
from scratchlm.fused.kernels.matrices import dot_rows
from scratchlm.fused.kernels.products import MISFIT, Matrix, linear
from scratchlm.fused.kernels.scalar import ONE, ZERO
from scratchlm.fused.kernels.softmax import exponentiate
from scratchlm.fused.kernels.teamwork import share

Norm: TypeAlias = tuple[Floats, Floats, float]
"""The gain, bias and ε of a `LayerNorm`, or with an empty bias of an `RMSNorm`."""


@kernel
def block_step(
    queue: Ids,
    x: Floats,
    norms: tuple[Norm, Norm],
    matrices: tuple[Matrix, Matrix, Matrix, Matrix],
    is_gated: bool,
    rotation: Floats,
    past: Floats,
    length: int,
) -> Floats:
    """The block's output. The token's key and value are written to position `length` − 1 of `past`.

    The matrices are those of the queries, keys and values, the attention's output, and the
    feed-forward layer's way up and way down. `rotation` has this position's cos θ and sin θ.

    Shapes: x (D,) -> (D,); rotation (2, d/2), or (2, 0) for none; past (2, G, capacity, d).
    """
    qkv, output, up, down = matrices
    (_, groups, _, size), half = past.shape, rotation.shape[1]

    heads = _linear(queue, qkv, _normalized(x, norms[0])).reshape(-1, size)
    n_queries = len(heads) - 2 * groups
    if n_queries < 1 or n_queries % groups:
        raise ValueError(MISFIT)
    for h in range(n_queries + groups):
        for i in range(half):
            a, b, cos, sin = heads[h, i], heads[h, half + i], rotation[0, i], rotation[1, i]
            heads[h, i], heads[h, half + i] = a * cos - b * sin, a * sin + b * cos
    for g in range(2 * groups):
        for i in range(size):
            past[g // groups, g % groups, length - 1, i] = heads[n_queries + g, i]
    context = np.zeros((n_queries, size), np.float32)
    _attend(queue, heads, past, np.empty((n_queries, length), np.float32), context)
    stream = _linear(queue, output, context.reshape(1, -1))[0]
    _add(stream, x)

    inner = _linear(queue, up, _normalized(stream, norms[1]))
    active = np.empty((1, inner.size // 2 if is_gated else inner.size), np.float32)
    if is_gated:
        swiglu(inner.reshape(1, 2, -1), active)
    else:
        gelu(inner[0], active[0])
    y = _linear(queue, down, active)[0]
    _add(y, stream)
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
    """Shapes: x (D,) -> (1, D)."""
    gain, bias, epsilon = norm
    if len(gain) != len(x):
        raise ValueError(MISFIT)
    y = np.empty((1, len(x)), np.float32)
    total = squares = ZERO
    if len(bias):
        for i in range(len(x)):
            total += x[i]
    mean = np.float32(total / len(x))
    for i in range(len(x)):
        squares += (x[i] - mean) * (x[i] - mean)
    scale = np.float32(1 / math.sqrt(squares / len(x) + epsilon))
    for i in range(len(x)):
        y[0, i] = (x[i] - mean) * scale * gain[i]
    if len(bias):
        _add(y[0], bias)
    return y


@inline
def _attend(queue: Ids, queries: Floats, past: Floats, weights: Floats, context: Floats) -> None:
    """Add softmax(q Kᵀ / √d) V to each head's row of context (H, d). weights (H, T) is scratch."""
    job = jobs.bind(_some_heads, (queries, past, weights, context))
    share(queue, job, len(context), 2 * weights.shape[1] * past.shape[1] * past.strides[2])


@inline
def _some_heads(
    queries: Floats, past: Floats, weights: Floats, context: Floats, start: int, end: int
) -> None:
    (heads, size), length = context.shape, weights.shape[1]
    for h in range(start, end):
        group = h // (heads // past.shape[1])
        keys, values, row, out = past[0, group], past[1, group], weights[h], context[h]
        dot_rows(keys, queries[h], row, 0, length)
        share_of_one = ONE / exponentiate(row, np.float32(1 / math.sqrt(size)))[1]
        for t in range(length):
            weight = row[t] * share_of_one
            for i in range(size):
                out[i] += weight * values[t, i]
