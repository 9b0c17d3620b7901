"""One tile of a matrix product, as LLVM's instructions, so that its sums stay in registers.

    sums[i, j] = Σₖ left[i, k] right[k, j], for up to ROWS × COLUMNS places (i, j)

Both factors are words, as `packing.py` lays them out. A matrix is given as (address, stride).
"""

from collections.abc import Callable, Iterator

from llvmlite import ir
from numba import types, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic
from scratchlm.fused.kernels.registers import (
    CACHE_LINE,
    COLUMNS,
    INT32,
    LANES,
    VECTORS,
    Matrix,
    Operand,
    Registers,
    emitting,
)

ROWS = 6


@intrinsic
def multiply_tile(
    typing_context: object,
    a: types.Array,
    panels: types.Array,
    out: types.Array,
    place: types.BaseTuple,
) -> Intrinsic:
    """With place = (panel, top, height, start, end, ahead, pace), and rows = top : top + height:

        out[rows, the panel's columns] += a[rows, start:end] @ panels[panel, start:end]

    It overwrites if `start` is 0. Meanwhile it prefetches the flattened panels from `ahead` on,
    `pace` entries for each row that it reads. This is the tile for a product with few rows.
    """

    def emit(
        registers: Registers, a: Operand, panels: Operand, out: Operand, place: Operand
    ) -> None:
        builder, (panel, top, height, start, end, ahead, pace) = registers.builder, place
        depth = builder.extract_value(panels.shape, 1)
        column = builder.mul(panel, panel.type(COLUMNS))

        def part(array: cgutils.Structure, row: ir.Value, column: ir.Value) -> Matrix:
            whole = Matrix(array.data, builder.extract_value(array.shape, 1))
            return Matrix(registers.address(whole, row, column), whole.stride)

        left, result = part(a, top, start), part(out, top, column)
        first_row = builder.add(builder.mul(panel, depth), start)
        right = registers.address(Matrix(panels.data, depth.type(COLUMNS)), first_row, 0)
        fetched = Matrix(builder.gep(panels.data, [ahead]), pace)

        def prefetch(k: ir.Value) -> None:  # Half a row, so that any two tiles fetch all of it.
            for j in range(0, COLUMNS // 2, CACHE_LINE // 4):
                registers.prefetch(registers.address(fetched, k, j))

        for rows in range(1, ROWS + 1):  # Registers cannot be indexed, so each height has a loop.
            with builder.if_then(builder.icmp_signed("==", height, height.type(rows))):
                steps = builder.sub(end, start)
                lefts = [registers.address(left, i, 0) for i in range(rows)]
                sums = _sums(registers, lefts, right, VECTORS, steps, prefetch)
                places = [registers.address(result, i, j * LANES) for i, j in sums]
                with builder.if_then(cgutils.is_not_null(builder, start)):
                    for total, place in zip(sums.values(), places, strict=True):
                        builder.store(
                            builder.fadd(builder.load(total), registers.load(place)), total
                        )
                for total, place in zip(sums.values(), places, strict=True):
                    registers.store(builder.load(total), place)

    return void(a, panels, out, place), emitting(emit)


@intrinsic
def multiply_any_tile(
    typing_context: object,
    words: types.Array,
    left: types.UniTuple,
    panel: types.Integer,
    added: types.UniTuple,
    out: types.UniTuple,
    size: types.UniTuple,
) -> Intrinsic:
    """With size = (height, width, depth):

        out[:height, :width] = left[:height, :depth] @ panel[:depth, :width] + added

    `words` gives only their type. An `added` with a stride of 0 is a bias, and one at the address 0
    is left out. A low tile repeats its last row. This is the tile for a large product.
    """

    def emit(registers: Registers, words: Operand, *places: Operand) -> None:
        builder, word, (height, width, depth) = (
            registers.builder,
            words.data.type.pointee,
            places[4],
        )
        left, right = (
            registers.matrix(places[0], word),
            builder.inttoptr(places[1], word.as_pointer()),
        )
        added, out = (registers.matrix(place, number_type(word)) for place in places[2:4])
        last = builder.sub(height, height.type(1))
        rows = [height.type(i) for i in range(ROWS)]
        rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows]

        def tile(vectors: int, masks: list[ir.Value | None]) -> None:
            for i in rows:
                for j in range(vectors):
                    registers.prefetch(registers.address(out, i, j * LANES))
            lefts = [registers.address(left, i, 0) for i in rows]
            sums = _sums(registers, lefts, right, vectors, depth)
            with builder.if_then(cgutils.is_not_null(builder, added.pointer)):
                for (i, j), total in sums.items():
                    more = registers.load(registers.address(added, rows[i], j * LANES), masks[j])
                    builder.store(builder.fadd(builder.load(total), more), total)
            for (i, j), total in sums.items():
                place = registers.address(out, rows[i], j * LANES)
                registers.store(builder.load(total), place, masks[j])

        # A store with a mask is slow on AMD's CPUs, so only a tile at the right edge has them.
        with builder.if_then(builder.icmp_signed("==", width, width.type(COLUMNS))):
            tile(VECTORS, [None] * VECTORS)
        with builder.if_then(builder.icmp_signed("<", width, width.type(COLUMNS))):
            needed = builder.sdiv(builder.add(width, width.type(LANES - 1)), width.type(LANES))
            for vectors in range(1, VECTORS + 1):
                with builder.if_then(builder.icmp_signed("==", needed, needed.type(vectors))):
                    tile(
                        vectors,
                        [*[None] * (vectors - 1), registers.mask((vectors - 1) * LANES, width)],
                    )

    return void(words, left, panel, added, out, size), emitting(emit)


def both_ways(builder: ir.IRBuilder, condition: ir.Value) -> Iterator[bool]:
    """Write a branch: the body of a loop over this runs once for each of its two ways."""
    with builder.if_else(condition) as ways:
        for way, holds in zip(ways, (True, False), strict=True):
            with way:
                yield holds


def number_type(word: ir.Type) -> ir.Type:
    """The type of the numbers that such words are made from, and of their sums."""
    return ir.FloatType() if word == INT32 else word


def _sums(
    registers: Registers,
    left: list[ir.Value],
    panel: ir.Value,
    vectors: int,
    depth: ir.Value,
    meanwhile: Callable[[ir.Value], None] | None = None,
) -> dict[tuple[int, int], ir.Value]:
    """For k: for i: for j: sums[i, j] += left[i, k] panel[k, vector j]. Each sum is a variable."""
    builder, rows = registers.builder, len(left)
    right = Matrix(panel, depth.type(COLUMNS))
    zeros = ir.VectorType(number_type(panel.type.pointee), LANES)(None)
    sums = {
        (i, j): cgutils.alloca_once_value(builder, zeros)
        for i in range(rows)
        for j in range(vectors)
    }
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        if meanwhile:
            meanwhile(k)
        weights = [registers.load(registers.address(right, k, j * LANES)) for j in range(vectors)]
        for i in range(rows):
            x = registers.broadcast(builder.load(builder.gep(left[i], [k])))
            for j, weight in enumerate(weights):
                total = registers.multiply_add(x, weight, builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    return sums
