"""Tiles that read a matrix of floats, or of bfloat16's bits, where it lies, with no packing.

Every matrix has contiguous rows. An entry's sum is added up in the same order in every tile, so a
row of the result does not depend on the rows beside it.
"""

from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import Intrinsic, kernel
from scratchlm.fused.kernels.registers import LANES, Operand, Registers, emitting

_ROWS, WIDTH = 3, 4
"""Twelve sums, three inputs and a weight fill AVX2's sixteen registers."""

ROWS_AT_ONCE, _DEPTH = 48, 768
"""So many rows of x fit the second-level cache, and so many columns of a tile fit the first."""


@kernel
def dot_products(x: Floats, w: Floats, y: Floats) -> None:
    """y = x wᵀ. Shapes: x (N, K), w (M, K), y (N, M)."""
    for first in range(0, len(x), ROWS_AT_ONCE):
        for column in range(0, len(w), WIDTH):
            for start in range(0, max(w.shape[1], 1), _DEPTH):
                top, end = first, min(start + _DEPTH, w.shape[1])
                while top < min(first + ROWS_AT_ONCE, len(x)):
                    top += dot_tile(x, w, y, (top, column, start, end))


@kernel
def weighted_sums(x: Floats, w: Floats, y: Floats) -> None:
    """y = x w. Shapes: x (N, K), w (K, M), y (N, M)."""
    for column in range(0, w.shape[1], WIDTH * LANES):
        top = 0
        while top < len(x):
            top += sum_tile(x, w, y, top, column)


@intrinsic
def dot_tile(
    typing_context: object, x: types.Array, w: types.Array, y: types.Array, place: types.BaseTuple
) -> Intrinsic:
    """A tile of x[:, start:end] w[:, start:end]ᵀ, for place = (top, column, start, end).

    It is added to y, unless `start` is 0. Each sum is a vector until the end. Return how many rows.
    """

    def emit(r: Registers, x: Operand, w: Operand, y: Operand, place: Operand) -> ir.Value:
        builder, (top, column, start, depth) = r.builder, place
        index, count = top.type, builder.extract_value(w.shape, 0)
        columns = [builder.add(column, index(j)) for j in range(WIDTH)]
        columns = [builder.select(builder.icmp_signed("<", j, count), j, column) for j in columns]
        whole = builder.and_(depth, index(-LANES))

        def rows_of(height: int) -> None:
            rows = [builder.add(top, index(i)) for i in range(height)]
            vector = ir.VectorType(y.data.type.pointee, LANES)
            sums = {(n, j): r.variable(vector) for n in rows for j in columns}

            level = 1 if height == 1 else 2  # A single row reads each weight once, and at once.
            following = r.entry(w, builder.add(column, index(level * WIDTH)))

            def add(k: ir.Value, mask: ir.Value | None) -> None:
                inputs = {n: r.load(r.entry(x, n, k), mask) for n in rows}
                for j in columns:
                    weights = r.as_floats(r.load(r.entry(w, j, k), mask))
                    for n in rows:
                        r.accumulate(sums[n, j], inputs[n], weights)

            with cgutils.for_range_slice(builder, start, whole, index(LANES)) as (k, _):
                r.prefetch_all(
                    builder.gep(following, [builder.mul(k, index(WIDTH))]), WIDTH * LANES, level
                )
                add(k, None)
            with builder.if_then(builder.icmp_signed("<", whole, depth)):
                add(whole, r.mask(0, builder.sub(depth, whole)))
            for n in rows:
                totals = _totals(r, [builder.load(sums[n, j]) for j in columns])
                left = builder.select(
                    cgutils.is_null(builder, start), start, builder.sub(count, column)
                )
                earlier = r.load(r.entry(y, n, column), r.mask(0, left, WIDTH), WIDTH)
                r.store_some(builder.fadd(earlier, totals, flags=["contract"]), y, n, column)

        return r.tallest_tile(rows_of, _ROWS, y, top)

    return int64(x, w, y, types.UniTuple(int64, 4)), emitting(emit)


@intrinsic
def sum_tile(
    typing_context: object,
    x: types.Array,
    w: types.Array,
    y: types.Array,
    top: types.Integer,
    column: types.Integer,
) -> Intrinsic:
    """A tile of x w. Each lane is one column's sum. Return how many rows."""

    def emit(
        r: Registers, x: Operand, w: Operand, y: Operand, top: Operand, column: Operand
    ) -> ir.Value:
        builder, index = r.builder, top.type
        depth, width = cgutils.unpack_tuple(builder, w.shape)
        columns = [builder.add(column, index(j * LANES)) for j in range(WIDTH)]
        left = builder.sub(width, column)

        def rows_of(height: int) -> None:
            rows = [builder.add(top, index(i)) for i in range(height)]
            vector = ir.VectorType(y.data.type.pointee, LANES)
            sums = {(n, j): r.variable(vector) for n in rows for j in columns}
            with builder.if_else(builder.icmp_signed("<", left, index(WIDTH * LANES))) as branches:
                for branch, is_edge in zip(branches, (True, False), strict=True):
                    with branch, cgutils.for_range(builder, depth) as (k, _):
                        inputs = {n: r.broadcast(builder.load(r.entry(x, n, k))) for n in rows}
                        for i, j in enumerate(columns):
                            mask = r.mask(i * LANES, left) if is_edge else None
                            weights = r.load(r.entry(w, k, j), mask)
                            for n in rows:
                                r.accumulate(sums[n, j], inputs[n], weights)
            for (n, j), total in sums.items():
                r.store_some(builder.load(total), y, n, j)

        return r.tallest_tile(rows_of, _ROWS, y, top)

    return int64(x, w, y, int64, int64), emitting(emit)


def _totals(r: Registers, vectors: list[ir.Value]) -> ir.Value:
    """The sum of each of four vectors, as one vector. Each round adds neighbouring lanes."""

    def added(a: ir.Value, b: ir.Value, *halves: list[int]) -> ir.Value:
        return r.builder.fadd(*(r.shuffle(a, b, half) for half in halves), flags=["nsz"])

    evens = [k + i for k in range(0, LANES, 4) for i in (0, 2, LANES, LANES + 2)]
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [added(a, b, evens, [i + 1 for i in evens]) for a, b in pairs]
    [total] = vectors
    while (half := total.type.count // 2) >= WIDTH:
        total = added(total, total, [*range(half)], [*range(half, 2 * half)])
    return total
