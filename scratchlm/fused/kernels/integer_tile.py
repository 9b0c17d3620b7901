"""One tile of a product with integer weights, for a token, a batch or a prompt.

    y[n, i] = Σ_g t[n, g] s[i, g] (p[n, group g] · q[i, group g])

`nn/layers/quantized.py` defines the integers p and q, their scales t and s, and the layout of q.
Each lane of a register is one output i, and holds four of its weights, so no sum crosses the lanes.
The sums of a group are exact, so every CPU's tile gives the same result.
"""

import numpy as np
from llvmlite import ir
from numba import int64, types, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic
from scratchlm.fused.kernels.registers import (
    CACHE_LINE,
    INT32,
    LANES,
    Operand,
    Registers,
    emitting,
    instruction_set,
)
from scratchlm.nn.layers.quantized import GROUP, PANEL, TINY

_BYTES_AHEAD = 2048
_TINY = INT32(int(np.float32(TINY).view(np.int32)))
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT32, LANES)
_SHORTS, _BYTES = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
_PRODUCTS = ir.VectorType(INT32, 2 * LANES)
_AS_WRITTEN = ["nsz"]
"""Numba gives its flags to an instruction that has none, and LLVM could then reorder it."""


class PortableTile:
    """For any CPU: multiply 16-bit integers, and add neighbouring products.

    That is one instruction on x86, `pmaddwd`. AVX2's product of bytes would overflow with 8 bits.

    A tile has `rows` rows of p, stored as `inputs`, with each four in this `order`. Its sums are
    `gain` times too large, and it reads each weight with `offset` added.
    """

    rows, inputs, order, gain, offset = 4, "int16", (0, 2, 1, 3), 256, 0

    def __init__(self, bits: int) -> None:
        self.offset = 8 if bits == 4 else self.offset

    def add_products(self, r: Registers, total: ir.Value, q: ir.Value, p: Operand) -> ir.Value:
        """In each lane, total + (its four weights) · (four inputs, in p's one or two vectors)."""
        q = r.builder.bitcast(q, _SHORTS)  # Each byte moves to the top half, and keeps its sign.
        halves = r.builder.shl(q, _SHORTS(8)), r.builder.and_(q, _SHORTS(-256))
        for half, pair in zip(halves, p, strict=True):
            a, b = (r.builder.sext(r.builder.bitcast(x, _SHORTS), _PRODUCTS) for x in (half, pair))
            both = r.builder.mul(a, b)
            even, odd = (r.shuffle(both, both, [*range(k, 2 * LANES, 2)]) for k in (0, 1))
            total = r.builder.add(total, r.builder.add(even, odd))
        return total

    def finish(self, r: Registers, total: ir.Value) -> ir.Value:
        """The sums of a group as 32-bit integers."""
        return total


class Avx2Int4Tile(PortableTile):
    """With 4 bits, a whole group's sums fit in 16 bits, so twice as many fit in a register."""

    inputs, order, gain = "int8", (0, 1, 2, 3), 1

    def add_products(self, r: Registers, total: ir.Value, q: ir.Value, p: Operand) -> ir.Value:
        factors = (r.builder.bitcast(factor, _BYTES) for factor in (q, *p))
        products = r.call("llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *factors)
        total = r.builder.add(r.builder.bitcast(total, _SHORTS), products)
        return r.builder.bitcast(total, _INTEGERS)

    def finish(self, r: Registers, total: ir.Value) -> ir.Value:
        total = r.builder.bitcast(total, _SHORTS)
        return r.call("llvm.x86.avx2.pmadd.wd", _INTEGERS, total, _SHORTS(1))


class VnniTile(PortableTile):
    """AVX-512 VNNI adds four products of an unsigned and a signed byte in one instruction."""

    rows, inputs, order, gain, offset = 8, "int8", (0, 1, 2, 3), 1, 128

    def add_products(self, r: Registers, total: ir.Value, q: ir.Value, p: Operand) -> ir.Value:
        q = r.builder.xor(q, _INTEGERS(0x80808080)) if self.offset == 128 else q
        return r.call("llvm.x86.avx512.vpdpbusd.512", _INTEGERS, total, q, *p)


class ArmTile(PortableTile):
    """ARM's dot product does the same for two signed bytes."""

    inputs, order, gain = "int8", (0, 1, 2, 3), 1

    def add_products(self, r: Registers, total: ir.Value, q: ir.Value, p: Operand) -> ir.Value:
        factors = (r.builder.bitcast(factor, _BYTES) for factor in (q, *p))
        return r.call("llvm.aarch64.neon.sdot.v4i32.v16i8", _INTEGERS, total, *factors)


TILES: dict[str, dict[int, PortableTile]] = {
    "avx512vnni": {8: VnniTile(8), 4: VnniTile(4)},
    "avx2": {8: PortableTile(8), 4: Avx2Int4Tile(4)},
    "dotprod": {8: ArmTile(8), 4: ArmTile(4)},
    "portable": {8: PortableTile(8), 4: PortableTile(4)},
}
"""The tile for each set of instructions, and for the bits of a weight."""

TILE = TILES[instruction_set()]


@intrinsic
def round_group(
    typing_context: object,
    weights: types.BaseTuple,
    x: types.Array,
    rounded: types.BaseTuple,
    n: types.Integer,
    g: types.Integer,
) -> Intrinsic:
    """Round group g of x[n], for the tile that these weights use, into rounded = (p, t, starts).

    A group's sum starts at −offset Σⱼ pⱼ, which undoes the tile's offset.
    Shapes: x (N, in); p (N, G, 32); t and starts (N, G).
    """
    tile = TILE[weights.instance_class.bits]

    def emit(r: Registers, _: object, x: Operand, rounded: Operand, n: Operand, g: Operand) -> None:
        builder, first = r.builder, r.builder.mul(g, g.type(GROUP))
        floats, integers = ir.VectorType(ir.FloatType(), GROUP), ir.VectorType(INT32, GROUP)
        left = builder.sub(builder.extract_value(x.shape, 1), first)
        group = r.load_some(r.entry(x, n, first), left, GROUP)
        # Positive floats are in the order of their bits, with NaN last. So a NaN reaches the scale.
        sizes = builder.and_(builder.bitcast(group, integers), integers(0x7FFFFFFF))
        largest = r.call(f"llvm.vector.reduce.smax.v{GROUP}i32", INT32, sizes)
        largest = builder.select(builder.icmp_signed(">", largest, _TINY), largest, _TINY)
        scale = builder.bitcast(largest, floats.element)
        scale = builder.fdiv(scale, scale.type(127), flags=_AS_WRITTEN)
        p = builder.fdiv(group, r.broadcast(scale, GROUP), flags=_AS_WRITTEN)
        # Adding 1.5 × 2²³ leaves the nearest integer in a float's last bits.
        p = builder.bitcast(builder.fadd(p, floats(1.5 * 2**23), flags=_AS_WRITTEN), integers)
        p = builder.sub(p, integers(0x4B400000))
        total = r.call(f"llvm.vector.reduce.add.v{GROUP}i32", INT32, p)
        p = r.shuffle(p, p, [k + i for k in range(0, GROUP, 4) for i in tile.order])
        places = [r.entry(array, n, g) for array in rounded]
        r.store(builder.trunc(p, ir.VectorType(places[0].type.pointee, GROUP)), places[0])
        builder.store(builder.fmul(scale, scale.type(1 / tile.gain), flags=_AS_WRITTEN), places[1])
        builder.store(builder.mul(total, INT32(-tile.offset * tile.gain)), places[2])

    return void(weights, x, rounded, int64, int64), emitting(emit)


@intrinsic
def multiply_panel(
    typing_context: object,
    weights: types.BaseTuple,
    rounded: types.BaseTuple,
    y: types.Array,
    top: types.Integer,
    panel: types.Integer,
) -> Intrinsic:
    """Write a panel's columns of y, in a tile of rows from `top` on. Return how many rows."""
    bits = weights.instance_class.bits
    tile, columns = TILE[bits], range(0, PANEL, LANES)

    def emit(
        r: Registers, weights: Operand, rounded: Operand, y: Operand, top: Operand, panel: Operand
    ) -> ir.Value:
        builder, (q, s, *_), (p, t, starts) = r.builder, weights, rounded

        def rows_of(height: int) -> None:
            rows = [builder.add(top, top.type(i)) for i in range(height)]
            totals = {(n, j): r.variable(_FLOATS) for n in rows for j in columns}
            with cgutils.for_range(builder, builder.extract_value(s.shape, 1)) as loop:
                g, sums = loop.index, dict.fromkeys(totals, _INTEGERS(None))
                words = builder.bitcast(r.entry(q, panel, g), INT32.as_pointer())
                for line in range(bits):
                    r.prefetch(builder.gep(words, [INT32((_BYTES_AHEAD + line * CACHE_LINE) // 4)]))
                r.prefetch(builder.gep(r.entry(s, panel, g), [INT32(16 * PANEL)]))
                for step in range(GROUP // 4):
                    places = [
                        builder.gep(words, [INT32(step * bits // 8 * PANEL + j)]) for j in columns
                    ]
                    fours = [r.load(place) for place in places]
                    if bits == 4:
                        fours = [builder.lshr(four, _INTEGERS(step % 2 * 4)) for four in fours]
                        fours = [builder.and_(four, _INTEGERS(0x0F0F0F0F)) for four in fours]
                    for n in rows:
                        parts = range(4 * step, 4 * step + 4, 4 // np.dtype(tile.inputs).itemsize)
                        inputs = [_spread(r, r.entry(p, n, g, k)) for k in parts]
                        for j, four in zip(columns, fours, strict=True):
                            sums[n, j] = r.pinned(tile.add_products(r, sums[n, j], four, inputs))
                for (n, j), total in totals.items():
                    exact = tile.finish(r, sums[n, j])
                    if tile.offset:
                        exact = builder.add(exact, _spread(r, r.entry(starts, n, g)))
                    scales = r.as_floats(r.load(r.entry(s, panel, g, j)))
                    scale = r.broadcast(builder.load(r.entry(t, n, g)))
                    scales = builder.fmul(scales, scale, flags=_AS_WRITTEN)
                    r.accumulate(total, builder.sitofp(exact, _FLOATS), scales)
            for (n, j), total in totals.items():
                column = builder.add(builder.mul(panel, panel.type(PANEL)), panel.type(j))
                r.store_some(builder.load(total), y, n, column)

        return r.tallest_tile(rows_of, tile.rows, y, top)

    return int64(weights, rounded, y, int64, int64), emitting(emit)


def _spread(r: Registers, pointer: ir.Value) -> ir.Value:
    """The four bytes at this address, in every lane."""
    return r.broadcast(r.builder.load(r.builder.bitcast(pointer, INT32.as_pointer())))
