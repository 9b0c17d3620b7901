"""One tile of `packed.multiply`, as LLVM's instructions, so that its sums stay in registers."""

from typing import TypeAlias

from llvmlite import binding, ir
from numba import config, types, void
from numba.core import cgutils, codegen
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from scratchlm._jit import Intrinsic

ROWS = 6
CACHE_LINE = 64
_INT32 = ir.IntType(32)
_Matrix: TypeAlias = tuple[ir.Value, ir.Value]
"""A pointer to the first entry, and the number of entries in a row."""


def _tile_width() -> tuple[int, int]:
    """(float32s in a register, registers across a tile): the widest whose sums do not spill."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 4, 4  # 24 sums in NEON's 32 registers. Every 64-bit ARM has them, listed or not.
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    if "+avx512f" in features:
        return 16, 4  # 24 sums in 32 registers.
    if "+avx" in features:
        return 8, 2  # 12 sums in 16 registers.
    return 4, 2


LANES, VECTORS = _tile_width()
COLUMNS = LANES * VECTORS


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
    `pace` entries for each row that it reads. A prefetch outside the array does no harm.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> None:
        a, panels, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args[:3], strict=True)
        )
        panel, top, height, start, end, ahead, pace = cgutils.unpack_tuple(builder, args[3])
        depth, stride = (builder.extract_value(array.shape, 1) for array in (a, out))
        column = builder.mul(panel, panel.type(COLUMNS))
        matrices = [
            (builder.gep(a.data, [builder.mul(top, depth)]), depth),
            (builder.gep(panels.data, [builder.mul(column, depth)]), depth.type(COLUMNS)),
            (builder.gep(out.data, [builder.add(builder.mul(top, stride), column)]), stride),
            (builder.gep(panels.data, [builder.sub(ahead, builder.mul(start, pace))]), pace),
        ]
        scalar = context.get_value_type(signature.args[0].dtype)
        for rows in range(1, ROWS + 1):  # Registers cannot be indexed, so each height has a loop.
            with builder.if_then(builder.icmp_signed("==", height, height.type(rows))):
                _emit_tile(builder, scalar, rows, matrices, start, end)

    return void(a, panels, out, place), emit


def _emit_tile(
    builder: ir.IRBuilder,
    scalar: ir.Type,
    rows: int,
    matrices: list[_Matrix],
    start: ir.Value,
    end: ir.Value,
) -> None:
    """For k: for i: for j: sums[i][j] += left[i, k] * right[k, j]."""
    left, right, result, prefetched = matrices
    vector, index = ir.VectorType(scalar, LANES), start.type
    name = f"llvm.fmuladd.v{LANES}{scalar.intrinsic_name}"
    fma = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), name
    )
    zeros = vector(None)

    def address(matrix: _Matrix, row: ir.Value, column: ir.Value) -> ir.Value:
        pointer, width = matrix
        return builder.gep(pointer, [builder.add(builder.mul(row, width), column)])

    def vector_address(matrix: _Matrix, row: ir.Value, j: int) -> ir.Value:
        return builder.bitcast(address(matrix, row, index(j * LANES)), vector.as_pointer())

    def broadcast(value: ir.Value) -> ir.Value:
        first = builder.insert_element(zeros, value, _INT32(0))
        return builder.shuffle_vector(first, zeros, ir.VectorType(_INT32, LANES)(None))

    tile = [(i, j) for i in range(rows) for j in range(VECTORS)]
    sums = {place: cgutils.alloca_once_value(builder, zeros) for place in tile}
    with builder.if_then(cgutils.is_not_null(builder, start)):
        for i, j in tile:
            builder.store(builder.load(vector_address(result, index(i), j), align=4), sums[i, j])
    with cgutils.for_range(builder, end, start=start) as loop:
        k = loop.index
        # Each tile prefetches half a row, so any two tiles prefetch all of it.
        for column in range(0, COLUMNS // 2, CACHE_LINE // 4):
            _emit_prefetch(builder, address(prefetched, k, index(column)))
        weights = [builder.load(vector_address(right, k, j), align=4) for j in range(VECTORS)]
        for i in range(rows):
            x = broadcast(builder.load(address(left, index(i), k)))
            for j, weight in enumerate(weights):
                builder.store(builder.call(fma, [x, weight, builder.load(sums[i, j])]), sums[i, j])
    for i, j in tile:
        builder.store(builder.load(sums[i, j]), vector_address(result, index(i), j), align=4)


def _emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Start to load the cache line at this address, and do not wait for it."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    to_read, second_level, data = _INT32(0), _INT32(2), _INT32(1)
    builder.call(prefetch, [builder.bitcast(pointer, kind.args[0]), to_read, second_level, data])
