"""The formats of a weight matrix, and the one function that multiplies by any of them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import OPTIONS, inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.float_tile import ROWS_AT_ONCE, dot_products
from scratchlm.fused.kernels.integer_tile import TILE, multiply_panel, round_group
from scratchlm.fused.kernels.thread_pool import share
from scratchlm.nn.layers.quantized import GROUP, PANEL

MISFIT = "a layer's weights do not fit its neighbours"
NO_BIAS = np.zeros(0, np.float32)
WORK_OF_A_NUMBER = 16
"""For `share`: an operation on one activation takes about as long as this many weights."""

Rounded: TypeAlias = tuple[Ids, Floats, Ids]


class Float32(NamedTuple):
    """The arrays of a `Linear`, which may also be float64. Any format's bias may be empty."""

    weight: Floats
    bias: Floats


class Bfloat16(Float32):
    """The same, with the bits of a `Bfloat16Parameter`. The tile widens them as it reads them."""


class _Integers(NamedTuple):
    integers: Ids
    scales: Floats
    bias: Floats
    inputs: int
    outputs: int


class Int8(_Integers):
    """The arrays of a `QuantizedLinear` of 8 bits. The scales may be the bits of bfloat16."""

    bits = 8


class Int4(_Integers):
    """The same for 4 bits."""

    bits = 4


Weights: TypeAlias = Float32 | Int8 | Int4


@inline
def share_coarsely(queue: Ids, job: tuple[int, int], items: int, work: int) -> None:
    """`share`, in larger blocks. Weights come from memory, so the start of each block is slow."""
    share(queue, job, items, work // 4)


@kernel
def product(queue: Ids, weights: Weights, x: Floats) -> Floats:
    """x Wᵀ + b, on the team's threads. Every array is contiguous. Shapes: (N, in) -> (N, out)."""
    return _product(queue, weights, x)  # type: ignore[arg-type]  # See `_choose`.


def _product(queue: Ids, weights: Float32, x: Floats) -> Floats:
    weight, bias = weights
    if x.shape[1] != weight.shape[1] or (len(bias) and len(bias) != len(weight)):
        raise ValueError(MISFIT)
    y = np.empty((len(x), len(weight)), x.dtype)
    multiply_floats(queue, weights, x, y)
    return y


@overload(_product, jit_options=OPTIONS, strict=False)
def _choose(queue: types.Array, weights: types.BaseTuple, x: types.Array) -> Callable[..., Floats]:
    if issubclass(weights.instance_class, Float32):
        return _product
    bits = weights.instance_class.bits
    inputs = np.dtype(TILE[bits].inputs)

    def integer_product(queue: Ids, weights: _Integers, x: Floats) -> Floats:
        q, s, bias, width, height = weights
        panels, groups = -(-height // PANEL), -(-width // GROUP)
        fits = q.shape == (panels, groups, bits, PANEL, 4) and s.shape == (panels, groups, PANEL)
        if not fits or x.shape[1] != width or (len(bias) and len(bias) != height):
            raise ValueError(MISFIT)
        p, t = np.empty((len(x), groups, GROUP), inputs), np.empty((len(x), groups), np.float32)
        y = np.empty((len(x), height), np.float32)
        _share_integers(queue, weights, x, (p, t, np.empty(t.shape, np.int32)), y)
        return y

    return integer_product


@inline
def multiply_floats(queue: Ids, weights: Float32, x: Floats, y: Floats) -> None:
    """`product`, written to y. No shape is checked."""
    job = jobs.bind(_float_pieces, (weights, x, y))
    share_coarsely(queue, job, _count_pieces(y), len(x) * weights.weight.nbytes)


@inline
def _float_pieces(weights: Float32, x: Floats, y: Floats, start: int, end: int) -> None:
    for number in range(start, end):
        top, bottom, left, right = _piece(y, number)
        dot_products(x[top:bottom], weights.weight[left:right], y[top:bottom, left:right])
        _add_bias(y[top:bottom, left:right], weights.bias[left:right])


@inline
def _share_integers(queue: Ids, weights: _Integers, x: Floats, rounded: Rounded, y: Floats) -> None:
    job = jobs.bind(_round_rows, (weights, x, rounded))
    share_coarsely(queue, job, len(x), WORK_OF_A_NUMBER * x.size)
    job = jobs.bind(_integer_pieces, (weights, rounded, y))
    share_coarsely(queue, job, _count_pieces(y), len(x) * weights.integers.size)


@inline
def _round_rows(weights: _Integers, x: Floats, rounded: Rounded, start: int, end: int) -> None:
    for n in range(start, end):
        for g in range(weights.scales.shape[1]):
            round_group(weights, x, rounded, n, g)


@inline
def _integer_pieces(weights: _Integers, rounded: Rounded, y: Floats, start: int, end: int) -> None:
    for number in range(start, end):
        top, bottom, left, right = _piece(y, number)
        for column in range(left, right, PANEL):
            row = top
            while row < bottom:
                row += multiply_panel(weights, rounded, y, row, column // PANEL)
        _add_bias(y[top:bottom, left:right], weights.bias[left:right])


@inline
def _piece_width(y: Floats) -> int:
    return PANEL if len(y) <= ROWS_AT_ONCE else 4 * PANEL


@inline
def _count_pieces(y: Floats) -> int:
    return -(-len(y) // ROWS_AT_ONCE) * -(-y.shape[1] // _piece_width(y))


@inline
def _piece(y: Floats, number: int) -> tuple[int, int, int, int]:
    """The edges of a piece of y. They are numbered downwards, so the weights stay in the cache."""
    across, down = divmod(number, -(-len(y) // ROWS_AT_ONCE))
    top, left = down * ROWS_AT_ONCE, across * _piece_width(y)
    return top, min(top + ROWS_AT_ONCE, len(y)), left, min(left + _piece_width(y), y.shape[1])


@inline
def _add_bias(y: Floats, bias: Floats) -> None:
    for n in range(len(y) if len(bias) else 0):
        for i in range(len(bias)):
            y[n, i] += bias[i]
