"""The loops over int8 weights. The equations are in `nn/layers/quantized.py`.

Turning every weight into a float takes longer than fetching it. So for a few vectors, x is rounded
in the same way as the weights, but to 16 bits, and each group's products are added up as integers:

    w · x ≈ (s q) · (t p) = s t (q · p)      t = maxⱼ |xⱼ| / 32767      p = round(x / t)

The error that this adds is 258 times smaller than that of the weights.
"""

import numpy as np
from llvmlite import ir
from numba import float32, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import Intrinsic, kernel
from scratchlm.fused.kernels.registers import LANES
from scratchlm.fused.kernels.scalar import ZERO, maximum
from scratchlm.nn.layers.quantized import GROUP

_SUMS = max(LANES, 8)
_INT32 = ir.IntType(32)


@kernel
def dequantize(integers: Ids, scales: Floats, weights: Floats) -> None:
    """Shapes: integers and weights (groups × GROUP,); scales (groups,)."""
    for g in range(len(scales)):
        scale = scales[g]
        for j in range(GROUP):
            weights[g * GROUP + j] = scale * integers[g * GROUP + j]


@kernel
def round_inputs(x: Floats, integers: Ids, scales: Floats) -> None:
    """Write p and t. Shapes: x (N, in); integers (N, G × GROUP); scales (N, G)."""
    for n in range(len(x)):
        for g in range(scales.shape[1]):
            group, rounded = x[n, g * GROUP : (g + 1) * GROUP], integers[n, g * GROUP :]
            largest = total = ZERO
            for j in range(len(group)):
                largest, total = maximum(largest, abs(group[j])), total + group[j]
            bound = max(float(largest), 1e-30)
            inverse = np.float32(32767 / bound)
            for j in range(len(group)):
                rounded[j] = np.int32(np.rint(group[j] * inverse))
            for j in range(len(group), GROUP):
                rounded[j] = 0
            scales[n, g] = np.float32(1) / inverse + ZERO * total  # This keeps a NaN.


@intrinsic
def dot_products(
    typing_context: object, weights: types.BaseTuple, x: types.BaseTuple, rows: types.UniTuple
) -> Intrinsic | None:
    """Σ_g s[i, g] t[g] (q[i, group g] · p[group g]) for each row i, from (q, s) and (p, t).

    The sums stay vectors until the end of a row. From a plain loop, the compiler would add up a
    vector's entries after every group, which takes longer than the products do.
    """
    found = [(array.dtype, array.layout) for array in (*weights, *x)]
    if found != [(dtype, "C") for dtype in (types.int8, float32, types.int16, float32)]:
        return None

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        values = [value for pair in args[:2] for value in cgutils.unpack_tuple(builder, pair)]
        q, s, p, t = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip((*weights, *x), values, strict=True)
        )
        groups, floats = builder.extract_value(s.shape, 1), ir.VectorType(ir.FloatType(), _SUMS)
        firsts = [builder.mul(row, groups) for row in cgutils.unpack_tuple(builder, args[2])]
        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in firsts]

        def spread(scales: ir.Value, group: ir.Value) -> ir.Value:
            scale = builder.load(builder.gep(scales, [group]))
            first = builder.insert_element(floats(None), scale, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, _SUMS)(None))

        with cgutils.for_range(builder, groups) as loop:
            inputs = builder.gep(p.data, [builder.mul(loop.index, groups.type(GROUP))])
            for first, total in zip(firsts, sums, strict=True):
                group = builder.add(first, loop.index)
                integers = builder.gep(q.data, [builder.mul(group, groups.type(GROUP))])
                dots = builder.sitofp(_emit_partial_sums(builder, integers, inputs), floats)
                scale = builder.fmul(spread(s.data, group), spread(t.data, loop.index))
                scaled = builder.fmul(dots, scale, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), scaled, flags=["contract"]), total)

        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), floats])
        name = f"llvm.vector.reduce.fadd.v{_SUMS}f32"
        add_up, zero = cgutils.get_or_insert_function(builder.module, kind, name), kind.args[0](0)
        totals = [builder.call(add_up, [zero, builder.load(v)], fastmath=["reassoc"]) for v in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(float32, len(rows))(weights, x, rows), emit


def _emit_partial_sums(builder: ir.IRBuilder, q: ir.Value, p: ir.Value) -> ir.Value:
    """A vector of int32 whose entries add up to one group's q · p.

    Neighbouring products are added first. LLVM knows that as one instruction of x86, `pmaddwd`.
    """
    products, sums = ir.VectorType(_INT32, 2 * _SUMS), ir.VectorType(_INT32, _SUMS)

    def widened(pointer: ir.Value, bits: int, start: int) -> ir.Value:
        kind = ir.VectorType(ir.IntType(bits), products.count).as_pointer()
        address = builder.bitcast(builder.gep(pointer, [_INT32(start)]), kind)
        return builder.sext(builder.load(address, align=1), products)

    total = sums(None)
    for start in range(0, GROUP, products.count):
        both = builder.mul(widened(q, 8, start), widened(p, 16, start))
        even, odd = (
            builder.shuffle_vector(both, both, sums(list(range(k, products.count, 2))))
            for k in (0, 1)
        )
        total = builder.add(total, builder.add(even, odd))
    return total
