"""dx = dy W for a `QuantizedLinear`, in 16-bit integers, which x86 multiplies twice as fast.

W's scales belong to its rows, over which this product sums, so they cannot be left to the end as in
the forward pass. Instead each chunk of 256 rows of a group is rounded again to one scale, and so is
each chunk of a row of dy:

    dx[n, i] = Σ_chunks t[n] r (p[n, :] · w[:, i])      where dy ≈ t p, and s q ≈ r w

p has 13 bits and w has 12, so 256 products cannot overflow 32 bits. The error is about 0.1% of dx,
which is several times less than that of quantizing W.
"""

import numpy as np
from llvmlite import binding, ir
from numba import int64, types, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import Intrinsic, inline
from scratchlm.fused.kernels.registers import INT32, LANES, Operand, Registers, emitting
from scratchlm.fused.kernels.thread_pool import shared
from scratchlm.nn.layers.quantized import GROUP, PANEL, TINY

ROWS, CHUNK = 6, 256
_MOST_P, _MOST_W, _TINY = np.float32(4095), np.float32(2047), np.float32(TINY)

_SHORTS, _PRODUCTS = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(INT32, 2 * LANES)
_ADDS_PAIRS = binding.get_process_triple().startswith("x86")
"""x86 adds neighbouring products as it makes them. On ARM it is faster to do that at the end."""


@shared
def round_rows(dy: Floats, p: Ids, t: Floats, start: int, end: int) -> None:
    """Shapes: dy (N, out); p (chunks, N or more, 256), as int16; t (N or more, chunks)."""
    for n in range(start, end):
        for chunk in range(t.shape[1]):
            some = slice(chunk * CHUNK, (chunk + 1) * CHUNK)
            floats, integers, largest = dy[n, some], p[chunk, n], np.uint32(0)
            for i in range(len(floats)):  # Without the sign, floats are in the order of their bits.
                size = np.uint32(np.float32(floats[i]).view(np.uint32) & np.uint32(0x7FFFFFFF))
                largest = size if size > largest else largest
            t[n, chunk] = (np.uint32(largest).view(np.float32) + _TINY) / _MOST_P
            factor = np.float32(1) / t[n, chunk]
            for i in range(len(floats)):
                integers[i] = _nearest(factor * floats[i])
            integers[len(floats) :] = 0


@shared
def multiply_groups(
    pairs: Ids, t: Floats, fours: Ids, scales: Floats, dx: Floats, start: int, end: int
) -> None:
    """Write some groups of dx's columns. `pairs` is p, and `fours` is q, each viewed as int32.

    Shapes: fours (P, G, bits, 16); scales (P, G, 16); dx (N, 32 G). N is a multiple of `ROWS`.
    """
    w, q = np.empty((CHUNK // 2, GROUP), np.int32), np.empty((PANEL, GROUP), np.int8)
    for chunk in range(t.shape[1]):
        some = slice(chunk * CHUNK // PANEL, (chunk + 1) * CHUNK // PANEL)
        depth = len(fours[some]) * PANEL // 2
        for g in range(start, end):
            r = _round_weights(fours[some], scales[some], g, q, w)
            for top in range(0, len(dx), ROWS):
                for column in range(0, GROUP, 2 * LANES):
                    _tile(pairs, t, w, r, dx, (top, chunk, depth, GROUP * g, column))


@inline
def _round_weights(fours: Ids, scales: Floats, g: int, q: Ids, w: Ids) -> np.float32:
    """Write a group's columns of w, with two rows in each word, and return r. q is scratch room."""
    bits, largest, words = fours.shape[2], _TINY, q.view(np.int32)
    for panel in range(len(fours)):
        for row in range(PANEL):
            largest = max(largest, abs(scales[panel, g, row]))
    r, offset = largest * np.float32(1 << (bits - 1)) / _MOST_W, np.float32(8 * (bits == 4))
    for panel in range(len(fours)):
        for step in range(GROUP // 4):  # Undo `interleaved`.
            source = fours[panel, g, step * bits // 8]
            shift, mask = (4 * (step % 2), 0x0F0F0F0F) if bits == 4 else (0, -1)
            for row in range(PANEL):
                words[row, step] = (source[row] >> shift) & mask
        for row in range(0, PANEL, 2):
            upper, lower, both = q[row], q[row + 1], w[(panel * PANEL + row) // 2]
            a, b = scales[panel, g, row] / r, scales[panel, g, row + 1] / r
            for i in range(len(both)):
                first = _nearest(a * (np.float32(upper[i]) - offset))
                second = _nearest(b * (np.float32(lower[i]) - offset))
                both[i] = (first & 0xFFFF) | (second << 16)
    return r


@inline
def _nearest(x: np.float32) -> np.int16:
    """Adding 1.5 × 2²³ leaves the nearest integer in a float's last bits."""
    return np.int16(np.float32(x + np.float32(1.5 * 2**23)).view(np.int32))


@intrinsic
def _tile(
    typing_context: object,
    pairs: types.Array,
    t: types.Array,
    w: types.Array,
    scale: types.Float,
    dx: types.Array,
    place: types.BaseTuple,
) -> Intrinsic:
    """Add one chunk's term to `ROWS` rows and two registers of dx. The first chunk overwrites."""

    def emit(r: Registers, pairs: Operand, t: Operand, w: Operand, *others: Operand) -> None:
        builder, (scale, dx, (top, chunk, depth, group, column)) = r.builder, others
        index, floats = top.type, ir.VectorType(ir.FloatType(), LANES)
        rows = [builder.add(top, index(i)) for i in range(ROWS)]
        columns = [builder.add(column, index(j)) for j in (0, LANES)]
        kind = ir.VectorType(INT32, LANES) if _ADDS_PAIRS else _PRODUCTS
        sums = {(n, j): r.variable(kind) for n in rows for j in columns}

        def widened(words: ir.Value) -> ir.Value:
            return builder.sext(builder.bitcast(words, _SHORTS), _PRODUCTS)

        def in_pairs(x: ir.Value) -> ir.Value:
            return builder.add(*(r.shuffle(x, x, [*range(k, 2 * LANES, 2)]) for k in (0, 1)))

        for n, j in sums:
            r.prefetch(r.entry(dx, n, builder.add(group, j)), level=1)
        first = r.entry(pairs, chunk, top)
        starts = {n: builder.gep(first, [index(i * CHUNK // 2)]) for i, n in enumerate(rows)}

        def add(k: ir.Value) -> None:
            weights = {j: widened(r.load(r.entry(w, k, j))) for j in columns}
            for n in rows:
                inputs = widened(r.broadcast(builder.load(builder.gep(starts[n], [k]))))
                for j in columns:
                    products = builder.mul(inputs, weights[j])
                    added = in_pairs(products) if _ADDS_PAIRS else products
                    total = builder.add(builder.load(sums[n, j]), added)
                    builder.store(r.pinned(total) if _ADDS_PAIRS else total, sums[n, j])

        with cgutils.for_range_slice(builder, index(0), depth, index(4)) as (k, _):
            for step in range(4):  # Unrolled, since the loop's own instructions would slow it.
                add(builder.add(k, index(step)))
        is_first = cgutils.is_null(builder, chunk)
        for (n, j), variable in sums.items():
            total = builder.load(variable) if _ADDS_PAIRS else in_pairs(builder.load(variable))
            factor = r.broadcast(builder.fmul(scale, builder.load(r.entry(t, n, chunk))))
            place = r.entry(dx, n, builder.add(group, j))
            earlier = builder.select(is_first, floats(None), r.load(place))
            r.store(r.multiply_add(builder.sitofp(total, floats), factor, earlier), place)

    return void(pairs, t, w, scale, dx, types.UniTuple(int64, 5)), emitting(emit)
