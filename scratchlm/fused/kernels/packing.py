"""Copying a factor of a matrix product into the order in which a tile reads it.

The copy is made of words, so here float32 is rounded to pairs of bfloat16, or bfloat16 is widened.
A `Factor` describes either factor of a (M, K) @ b (K, N) in the same way: its *depth* is K, and its
*width* is M or N. One of its two strides must be 1, so it may be the transpose of an array.
"""

from functools import partial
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
    Matrix,
    Operand,
    Registers,
    emitting,
)
from scratchlm.fused.kernels.tile import both_ways, number_type

Factor: TypeAlias = tuple[int, int, int, int, int, int]
"""(address, depth, width, the strides along each in entries, an entry's bytes: 2 is bfloat16)."""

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


@inline
def part(factor: Factor, k: int, depth: int, j: int, width: int) -> Factor:
    """The part of a factor that starts at the depth k and the width j, and has this size."""
    address, _, _, depth_stride, width_stride, size = factor
    address += (k * depth_stride + j * width_stride) * size
    return address, depth, width, depth_stride, width_stride, size


@kernel
def pack(words: Floats, factor: Factor, address: int, as_panels: np.bool_) -> None:
    """Write a factor at an address, with zeros beyond its edges. `words` gives only their type.

    Shapes: as panels, (⌈width / COLUMNS⌉, padded depth, COLUMNS), for the right factor.
    Otherwise (width in whole registers, padded depth), for the left one.
    """
    source, depth, width, depth_stride, width_stride, size = factor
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
                (source + read * size, stride),
                (address + written * words.itemsize, COLUMNS if as_panels else padded),
                (depth - k * numbers, width - j),
                (runs_along_depth, runs_along_depth == as_panels, size == 2),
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

    how = (whether the source's rows run along the depth, whether to transpose the square,
    whether the source is bfloat16).
    """

    def emit(registers: Registers, words: Operand, *places: Operand) -> None:
        builder, word = registers.builder, words.data.type.pointee
        number, target = number_type(word), registers.matrix(places[1], word)
        (depth, width), (runs_along_depth, transpose, is_bfloat16) = places[2:]
        square = [cgutils.alloca_once(builder, ir.VectorType(word, LANES)) for _ in range(LANES)]

        def load(source: Matrix, row: int, start: int, edges: tuple[ir.Value, ...]) -> ir.Value:
            """Zeros stand for what is beyond the edges (rows, columns), if there are any."""
            registers.prefetch(registers.address(source, row + 2 * LANES, start))  # For later.
            mask = None
            if edges:  # All ones if row < rows. A comparison would become a slower branch.
                exists = builder.ashr(builder.sub(depth.type(row), edges[0]), depth.type(63))
                mask = registers.mask(start, builder.and_(edges[1], exists))
            return registers.as_floats(registers.load(registers.address(source, row, start), mask))

        def read(source: Matrix, edges: tuple[ir.Value, ...]) -> None:
            for is_along_depth in both_ways(builder, runs_along_depth):
                some = partial(load, source, edges=edges[::-1] if is_along_depth else edges)
                for i, row in enumerate(square):
                    if word != INT32:
                        vector = some(i, 0)
                    elif is_along_depth:  # The two numbers of a pair are side by side.
                        vector = registers.paired(some(i, 0), some(i, LANES), False)
                    else:  # One is above the other.
                        vector = registers.paired(some(2 * i, 0), some(2 * i + 1, 0), True)
                    builder.store(vector, row)

        is_whole = builder.and_(
            builder.icmp_signed(">=", depth, depth.type(LANES * (1 + (word == INT32)))),
            builder.icmp_signed(">=", width, width.type(LANES)),
        )
        for is_bits in both_ways(builder, is_bfloat16) if number == ir.FloatType() else [False]:
            source = registers.matrix(places[0], ir.IntType(16) if is_bits else number)
            for needs_no_mask in both_ways(builder, is_whole):
                read(source, () if needs_no_mask else (depth, width))
        with builder.if_then(transpose):
            columns = _transposed(registers, [builder.load(row) for row in square])
            for column, row in zip(columns, square, strict=True):
                builder.store(column, row)
        for i, row in enumerate(square):
            registers.store(builder.load(row), registers.address(target, i, 0))

    return void(words, source, target, size, how), emitting(emit)


def _transposed(registers: Registers, rows: list[ir.Value]) -> list[ir.Value]:
    """The columns of a square. Each round swaps the two off-diagonal blocks of each larger block.

    Blocks of one and two entries stay within 128 bits, where a shuffle is a single instruction.
    """
    rows = list(rows)
    for block in [1 << n for n in range(LANES.bit_length() - 1)]:
        upper = [j - block + LANES if j & block else j for j in range(LANES)]
        for i in range(LANES):
            if not i & block:
                pair = rows[i], rows[i + block]
                rows[i] = registers.shuffle(*pair, upper)
                rows[i + block] = registers.shuffle(*pair, [j + block for j in upper])
    return rows
