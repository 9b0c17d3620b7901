"""A linear layer on a few vectors, with float32, bfloat16 or int8 weights, on two threads."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.int8 import dot_products, round_inputs
from scratchlm.fused.kernels.matrices import dot_rows
from scratchlm.fused.kernels.teamwork import share
from scratchlm.nn.layers.quantized import GROUP

MISFIT = "a layer's weights do not fit its neighbours"
NO_BIAS = np.zeros(0, np.float32)

Matrix: TypeAlias = tuple[NDArray[Any], Floats | None, Floats]
"""A layer's weight, scales and bias, for `linear`."""


@kernel
def linear(
    queue: Ids, weight: NDArray[Any], scales: Floats | None, bias: Floats, x: Floats
) -> Floats:
    """The twin of `QuantizedLinear.forward`, or with no scales of `Linear.forward`, in float32.

    The bias may be `NO_BIAS`. Shapes: x (N, in) -> (N, out).
    """
    (height, width), groups = weight.shape, -(-x.shape[1] // GROUP)
    if len(bias) and len(bias) != height:
        raise ValueError(MISFIT)
    y = np.empty((len(x), height), np.float32)
    if scales is None:  # Numba compiles only the branch that applies.
        if width != x.shape[1]:
            raise ValueError(MISFIT)
        multiply(queue, weight, bias, x, y)
    else:
        if width != groups * GROUP or len(scales) != height or scales.shape[1] != groups:
            raise ValueError(MISFIT)
        p, t = np.empty((len(x), width), np.int16), np.empty((len(x), groups), np.float32)
        round_inputs(x, p, t)
        _multiply_int8(queue, weight, scales, bias, p, t, y)
    return y


@kernel
def multiply(queue: Ids, weight: Floats, bias: Floats, x: Floats, y: Floats) -> None:
    """y = x weightᵀ + bias, where the bias may be empty. No shape is checked."""
    share(queue, jobs.bind(_some_rows, (weight, bias, x, y)), len(weight), weight.nbytes)


@inline
def _some_rows(weight: Floats, bias: Floats, x: Floats, y: Floats, start: int, end: int) -> None:
    for n in range(len(x)):
        dot_rows(weight, x[n], y[n], start, end)
        _add_bias(y[n, start:end], bias[start:end])


@inline
def _multiply_int8(
    queue: Ids, q: Ids, s: Floats, bias: Floats, p: Ids, t: Floats, y: Floats
) -> None:
    share(queue, jobs.bind(_some_int8_rows, (q, s, bias, p, t, y)), len(q), q.nbytes)


@inline
def _some_int8_rows(
    q: Ids, s: Floats, bias: Floats, p: Ids, t: Floats, y: Floats, start: int, end: int
) -> None:
    """The rows go in the order of `dot_rows`. After the first vector, they are in the cache."""
    quarter, last = (end - start + 3) // 4, end - 1
    for n in range(len(y)):
        x, out = (p[n], t[n]), y[n]
        for a in range(start, start + quarter):
            b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
            out[a], out[b], out[c], out[d] = dot_products((q, s), x, (a, b, c, d))
        _add_bias(out[start:end], bias[start:end])


@inline
def _add_bias(y: Floats, bias: Floats) -> None:
    for i in range(len(bias)):
        y[i] += bias[i]
