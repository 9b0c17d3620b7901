"""A matrix product for the recurrent step h Wᵀ, which has few rows and reuses W many times.

BLAS rearranges W on every call, and with ten or twenty rows that costs as much as the arithmetic.
Here W is packed once per batch into narrow panels. A tile of the result, ROWS × COLUMNS, then
stays in the CPU's vector registers while it sums over a whole panel.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._arrays import Floats
from scratchlm._jit import kernel

ROWS = 6
_CACHE_LINE = 64


def _tile_width() -> tuple[int, int]:
    """(float32s in a register, registers across a tile): the widest whose sums do not spill."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 16, 4  # 24 sums in 32 registers.
    if "+avx" in features:
        return 8, 2  # 12 sums in 16 registers.
    return 4, 4 if "+neon" in features else 2


LANES, VECTORS = _tile_width()
COLUMNS = LANES * VECTORS


def pack(matrix: Floats) -> Floats:
    """(K, N) -> panels (⌈N / COLUMNS⌉, K, COLUMNS), padded with zeros, on a cache line."""
    count = -(-matrix.shape[1] // COLUMNS)
    # NumPy asks for huge pages for a large array, and Numba would not.
    buffer = np.empty(count * len(matrix) * COLUMNS + _CACHE_LINE, matrix.dtype)
    return _fill_panels(buffer, count, matrix)


@kernel
def _fill_panels(buffer: Floats, count: int, matrix: Floats) -> Floats:
    depth = len(matrix)
    start = -np.int64(buffer.ctypes.data) % _CACHE_LINE // matrix.itemsize
    panels = buffer[start : start + count * depth * COLUMNS].reshape(count, depth, COLUMNS)
    for panel in range(count):
        part = matrix[:, panel * COLUMNS : (panel + 1) * COLUMNS]
        for k in range(len(part)):
            if part.shape[1] == COLUMNS:  # A loop of fixed length is unrolled.
                for j in range(COLUMNS):
                    panels[panel, k, j] = part[k, j]
            else:
                for j in range(COLUMNS):
                    panels[panel, k, j] = part[k, j] if j < part.shape[1] else 0
    return panels


def product_buffer(batch: int, panels: Floats) -> Floats:
    """Room for the result of `multiply`, which includes the padding's columns."""
    return np.empty((batch, len(panels) * COLUMNS), panels.dtype)


@kernel
def multiply(a: Floats, panels: Floats, out: Floats) -> None:
    """out = a @ matrix, for `panels = pack(matrix)`. All three arrays are contiguous."""
    tiles = -(-len(a) // ROWS)
    for panel in range(len(panels)):
        # Tiles of even height: ten rows are faster as 5 + 5 than as 6 + 4.
        for tile in range(tiles):
            row = tile * len(a) // tiles
            _multiply_tile(a, panels, out, panel, row, (tile + 1) * len(a) // tiles - row)


@intrinsic
def _multiply_tile(
    typing_context: Any, a: Any, panels: Any, out: Any, panel: Any, row: Any, height: Any
) -> Any:
    """Fill `height` rows of one panel's columns of `out`, starting at `row`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, panels, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args[:3], strict=True)
        )
        panel, row, height = args[3:]
        depth, stride = (builder.extract_value(array.shape, 1) for array in (a, out))
        column = builder.mul(panel, panel.type(COLUMNS))
        left = builder.gep(a.data, [builder.mul(row, depth)])
        right = builder.gep(panels.data, [builder.mul(column, depth)])
        result = builder.gep(out.data, [builder.add(builder.mul(row, stride), column)])
        scalar = context.get_value_type(signature.args[0].dtype)
        for rows in range(1, ROWS + 1):  # Registers cannot be indexed, so each height has a loop.
            with builder.if_then(builder.icmp_signed("==", height, height.type(rows))):
                _emit_tile(builder, scalar, rows, (left, right, result), depth, stride)

    return void(a, panels, out, panel, row, height), emit


def _emit_tile(
    builder: Any, scalar: Any, rows: int, pointers: tuple[Any, ...], depth: Any, stride: Any
) -> None:
    """LLVM's instructions for: for k: for i: for j: sums[i][j] += left[i, k] * right[k, j]."""
    left, right, result = pointers
    vector, index = ir.VectorType(scalar, LANES), depth.type
    name = f"llvm.fmuladd.v{LANES}{scalar.intrinsic_name}"
    fma = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), name
    )
    zeros = vector(None)

    def address(base: Any, row: Any, width: Any, column: Any) -> Any:
        return builder.gep(base, [builder.add(builder.mul(row, width), column)])

    def vector_address(base: Any, row: Any, width: Any, j: int) -> Any:
        return builder.bitcast(address(base, row, width, index(j * LANES)), vector.as_pointer())

    def broadcast(value: Any) -> Any:
        first = builder.insert_element(zeros, value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, zeros, ir.VectorType(ir.IntType(32), LANES)(None))

    sums = [
        [cgutils.alloca_once_value(builder, zeros) for _ in range(VECTORS)] for _ in range(rows)
    ]
    with cgutils.for_range(builder, depth) as loop:
        weights = [
            builder.load(vector_address(right, loop.index, index(COLUMNS), j), align=4)
            for j in range(VECTORS)
        ]
        for i, totals in enumerate(sums):
            x = broadcast(builder.load(address(left, index(i), depth, loop.index)))
            for weight, total in zip(weights, totals, strict=True):
                builder.store(builder.call(fma, [x, weight, builder.load(total)]), total)
    for i, totals in enumerate(sums):
        for j, total in enumerate(totals):
            builder.store(builder.load(total), vector_address(result, index(i), stride, j), align=4)
