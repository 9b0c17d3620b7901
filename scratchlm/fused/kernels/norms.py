"""Normalisation, a row at a time. The equations are in `nn/layers/layer_norm.py`.

`RMSNorm` is the case in which `centered` is false and the bias is zero.
"""

import math
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels.thread_pool import shared

Norm: TypeAlias = tuple[Floats, Floats, float, bool]
"""The gain, bias, ε and `centered`. An empty gain stands for no norm at all."""


@kernel
def normalize(
    x: Floats,
    gain: Floats,
    bias: Floats,
    epsilon: float,
    centered: bool,
    y: Floats,
    moments: Floats,
) -> None:
    """Write y (N, D), and each row's μ and 1 / σ to moments (N, 2)."""
    number, size = x.dtype.type, x.shape[1]
    for n in range(len(x)):
        total, squares = number(0), number(0)
        if centered:
            for j in range(size):
                total += x[n, j]
        mean = number(total / size)
        for j in range(size):
            squares += (x[n, j] - mean) * (x[n, j] - mean)
        scale = number(1 / math.sqrt(squares / size + epsilon))
        moments[n, 0], moments[n, 1] = mean, scale
        for j in range(size):
            y[n, j] = (x[n, j] - mean) * scale * gain[j] + bias[j]


@shared
def shared_normalize(
    x: Floats, norm: Norm, y: Floats, moments: Floats, start: int, end: int
) -> None:
    """`normalize`, for the team."""
    normalize(x[start:end], *norm, y[start:end], moments[start:end])


@kernel
def normalize_rows(x: Floats, norm: Norm, y: Floats) -> None:
    """`normalize`, where no backward pass follows."""
    if len(norm[0]):
        normalize(x, *norm, y, np.empty((len(x), 2), x.dtype))
        return
    for n in range(len(x)):
        for j in range(x.shape[1]):
            y[n, j] = x[n, j]


@shared
def normalize_backward(
    dy: Floats,
    x: Floats,
    moments: Floats,
    gain: Floats,
    centered: bool,
    dx: Floats,
    sums: Floats,
    start: int,
    end: int,
) -> None:
    """Write dx (N, D). Each of P runs of rows adds its d_gain and d_bias to sums (P, 2, D)."""
    for part in range(start, end):
        some = slice(part * len(x) // len(sums), (part + 1) * len(x) // len(sums))
        _backward(
            dy[some], x[some], moments[some], gain, centered, dx[some], sums[part, 0], sums[part, 1]
        )


@inline
def _backward(
    dy: Floats,
    x: Floats,
    moments: Floats,
    gain: Floats,
    centered: bool,
    dx: Floats,
    d_gain: Floats,
    d_bias: Floats,
) -> None:
    number, size = x.dtype.type, x.shape[1]
    for n in range(len(x)):
        mean, scale = moments[n, 0], moments[n, 1]
        total, product = number(0), number(0)
        for j in range(size):
            weighted = dy[n, j] * (x[n, j] - mean) * scale
            total += dy[n, j] * gain[j]
            product += weighted * gain[j]
            d_gain[j] += weighted
            d_bias[j] += dy[n, j]
        through_mean, slope = number(total / size if centered else 0), number(product / size)
        for j in range(size):
            through_deviation = (x[n, j] - mean) * scale * slope
            dx[n, j] = (dy[n, j] * gain[j] - through_mean - through_deviation) * scale
