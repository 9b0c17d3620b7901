"""Small operations on a matrix, arranged for the order in which a CPU fetches memory."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels.bfloat16 import as_float


@inline
def dot_rows(weight: Floats, x: Floats, out: Floats, start: int, end: int) -> None:
    """Rows `start` to `end` of out = weight @ x. The weights may be the bits of bfloat16.

    They go four at a time, from far apart, which keeps more fetches under way.
    """
    quarter, last = (end - start + 3) // 4, end - 1
    for a in range(start, start + quarter):
        b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        sum_a = sum_b = sum_c = sum_d = x.dtype.type(0)
        for j in range(len(x)):
            sum_a += as_float(weight[a, j]) * x[j]
            sum_b += as_float(weight[b, j]) * x[j]
            sum_c += as_float(weight[c, j]) * x[j]
            sum_d += as_float(weight[d, j]) * x[j]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@inline
def affine(weight: Floats, x: Floats, bias: Floats, out: Floats) -> None:
    """out = weight @ x + bias."""
    dot_rows(weight, x, out, 0, len(out))
    for i in range(len(out)):
        out[i] += bias[i]


@kernel
def transposed(matrix: Floats) -> Floats:
    """A contiguous copy of matrix.T. Eight rows at a time stay in cache, where NumPy's do not."""
    height, width = matrix.shape
    result = np.empty((width, height), matrix.dtype)
    whole = height - height % 8
    for start in range(0, whole, 8):
        band = matrix[start : start + 8]
        for j in range(width):
            part = result[j, start : start + 8]
            for i in range(8):
                part[i] = band[i, j]
    for i in range(whole, height):
        for j in range(width):
            result[j, i] = matrix[i, j]
    return result
