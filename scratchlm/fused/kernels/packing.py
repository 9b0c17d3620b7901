"""Copying a factor of a matrix product into the order in which a tile reads it.

The copy is made of words, so this is also where float32 is rounded to pairs of bfloat16.
A `Factor` describes either factor of a (M, K) @ b (K, N) in the same way: its *depth* is K, and its
*width* is M or N. One of its two strides must be 1, so it may be the transpose of an array.
"""

from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba import types, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import Intrinsic, inline, kernel
from scratchlm.fused.kernels.registers import (
    CACHE_LINE,
    COLUMNS,
    INT32,
    LANES,
    Operand,
    Registers,
    emitting,
)
from scratchlm.fused.kernels.tile import number_type

Factor: TypeAlias = tuple[int, int, int, int, int]
"""(address, depth, width, the stride along the depth, the stride along the width), in entries."""

AS_PANELS, AS_ROWS = np.True_, np.False_
"""For Python's own True and False, Numba would compile `pack` once each."""


@inline
def numbers_in_a_word(words: Floats) -> int:
    """2 for pairs of bfloat16, whose type is the only one that is an integer, and otherwise 1."""
    return 2 if words.dtype.type(0.5) == 0 else 1


@kernel
def address_of(array: Floats) -> int:
    """Where its first entry is. The caller must keep the array alive."""
    return int(np.int64(array.ctypes.data))


@inline
def aligned(words: Floats) -> int:
    """The first address in an array that starts a cache line."""
    return -(-address_of(words) // CACHE_LINE) * CACHE_LINE


@inline
def padded_depth(words: Floats, depth: int) -> int:
    """How many words hold this many numbers, in whole registers."""
    return -(-depth // (LANES * numbers_in_a_word(words))) * LANES


@kernel
def pack(words: Floats, factor: Factor, address: int, as_panels: np.bool_) -> None:
    """Write a factor at an address, with zeros beyond its edges. `words` gives only their type.

    Shapes: as panels, (⌈width / COLUMNS⌉, padded depth, COLUMNS), for the right factor.
    Otherwise (width in whole registers, padded depth), for the left one.
    """
    source, depth, width, depth_stride, width_stride = factor
    padded, numbers = padded_depth(words, depth), numbers_in_a_word(words)
    runs_along_depth = depth_stride == 1
    stride = width_stride if runs_along_depth else depth_stride
    deep, wide = padded // LANES, -(-width // LANES)
    for outer in range(wide if runs_along_depth else deep):  # The source is read in its own order.
        for inner in range(deep if runs_along_depth else wide):
            k, j = (inner, outer) if runs_along_depth else (outer, inner)
            k, j = k * LANES, j * LANES
            read = k * numbers * depth_stride + j * width_stride
            if as_panels:
                written = (j // COLUMNS * padded + k) * COLUMNS + j % COLUMNS
            else:
                written = j * padded + k
            _copy_square(
                words,
                (source + read * words.itemsize, stride),
                (address + written * words.itemsize, COLUMNS if as_panels else padded),
                (depth - k * numbers, width - j),
                (runs_along_depth, runs_along_depth == as_panels),
            )


@intrinsic
def _copy_square(
    typing_context: object,
    words: types.Array,
    source: types.UniTuple,
    target: types.UniTuple,
    size: types.UniTuple,
    how: types.UniTuple,
) -> Intrinsic:
    """Write LANES × LANES words. Of the source, only size = (depth, width) numbers may be read.

    how = (whether the source's rows run along the depth, whether to transpose the square).
    """

    def emit(registers: Registers, words: Operand, *places: Operand) -> None:
        builder, word = registers.builder, words.data.type.pointee
        source, target = (
            registers.matrix(places[0], number_type(word)),
            registers.matrix(places[1], word),
        )
        (depth, width), (runs_along_depth, transpose) = places[2:]
        square = [cgutils.alloca_once(builder, ir.VectorType(word, LANES)) for _ in range(LANES)]

        def load(row: int, start: int, rows: ir.Value, columns: ir.Value) -> ir.Value:
            """Zeros stand for what is beyond the rows or the columns."""
            registers.prefetch(registers.address(source, row + 2 * LANES, start))  # For later.
            # All ones if row < rows. A comparison would become a branch, which is slower.
            exists = builder.ashr(builder.sub(rows.type(row), rows), rows.type(63))
            end = builder.and_(columns, exists)
            return registers.load(registers.address(source, row, start), registers.mask(start, end))

        with builder.if_else(runs_along_depth) as (along_depth, along_width):
            with along_depth:  # The two numbers of a pair are side by side.
                for i, row in enumerate(square):
                    vector = load(i, 0, width, depth)
                    if word == INT32:
                        vector = registers.paired(vector, load(i, LANES, width, depth), False)
                    builder.store(vector, row)
            with along_width:  # One is above the other.
                for i, row in enumerate(square):
                    if word == INT32:
                        both = load(2 * i, 0, depth, width), load(2 * i + 1, 0, depth, width)
                        builder.store(registers.paired(*both, True), row)
                    else:
                        builder.store(load(i, 0, depth, width), row)
        with builder.if_then(transpose):
            columns = registers.transposed([builder.load(row) for row in square])
            for column, row in zip(columns, square, strict=True):
                builder.store(column, row)
        for i, row in enumerate(square):
            registers.store(builder.load(row), registers.address(target, i, 0))

    return void(words, source, target, size, how), emitting(emit)
