"""Small operations on a matrix, arranged for the order in which a CPU fetches memory."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels.float_tile import dot_products


@inline
def affine(weight: Floats, x: Floats, bias: Floats, out: Floats) -> None:
    """out = x weightᵀ + bias, on contiguous arrays. Shapes: x (1, in), out (1, out)."""
    dot_products(x, weight, out)
    for i in range(len(bias)):
        out[0, i] += bias[i]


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
