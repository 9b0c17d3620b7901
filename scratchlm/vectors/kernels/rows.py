"""A whole row of a matrix as one value, which stays in the CPU's vector registers.

A plain Numba loop over a hundred numbers spends more time on counting, on overlap checks and on
storing partial sums than on arithmetic. Here a row's width is part of its type, so an operation
is a straight run of LLVM's instructions, one for each cache line. Each width compiles once.
"""

from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numba import float32, intp, types, void
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from scratchlm._support.jit import Intrinsic

Rows: TypeAlias = NDArray[np.void]
"""A matrix from `zero_rows`."""

LANES = 16
"""How many float32s fill a cache line."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_LINE = ir.VectorType(_FLOAT, LANES)
_FLAGS = ("contract", "reassoc")


def zero_rows(rows: int, size: int) -> Rows:
    """Rows of at least `size` zeros, each starting on a cache line. `["numbers"]` is the matrix."""
    width = -(-size // LANES) * LANES
    buffer = np.zeros(rows * width + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + rows * width].view([("numbers", np.float32, (width,))])


class _Row(types.Type):
    """The Numba type of one row from `zero_rows`."""

    def __init__(self, matrix: types.Array) -> None:
        self.lines = matrix.dtype.size // (4 * LANES)
        super().__init__(f"Row({self.lines})")


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, row: _Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_LINE, row.lines))


def _addresses(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> list[ir.Value]:
    """Where each line of matrix[i] is, for arguments that start with (matrix, i)."""
    kind = signature.args[0]
    row = builder.gep(context.make_array(kind)(context, builder, args[0]).data, [args[1]])
    first = builder.bitcast(row, _LINE.as_pointer())
    return [builder.gep(first, [_INT(line)]) for line in range(_Row(kind).lines)]


def _call(
    builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **options: object
) -> ir.Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _multiply_add(builder: ir.IRBuilder, total: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(total, builder.fmul(a, b, flags=_FLAGS), flags=_FLAGS)


@intrinsic
def zeros(typing_context: object, matrix: types.Array) -> Intrinsic:
    """A row of zeros, as wide as the matrix."""
    return _Row(matrix)(matrix), lambda context, *_: context.get_constant_null(_Row(matrix))


@intrinsic
def load(typing_context: object, matrix: types.Array, i: types.Integer) -> Intrinsic:
    """matrix[i]."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        lines = map(builder.load, _addresses(context, builder, signature, args))
        return cgutils.pack_array(builder, list(lines))

    return _Row(matrix)(matrix, intp), emit


@intrinsic
def store(typing_context: object, matrix: types.Array, i: types.Integer, row: _Row) -> Intrinsic:
    """matrix[i] = row."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> None:
        for line, address in enumerate(_addresses(context, builder, signature, args)):
            builder.store(builder.extract_value(args[2], line), address)

    return void(matrix, intp, _Row(matrix)), emit


@intrinsic
def prefetch(typing_context: object, matrix: types.Array, i: types.Integer) -> Intrinsic:
    """Start to bring matrix[i] into this core's cache, to be written, and do not wait for it."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> None:
        hints = _INT(1), _INT(3), _INT(1)  # For writing; into the nearest cache; data, not code.
        for line in _addresses(context, builder, signature, args):
            address = builder.bitcast(line, cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return void(matrix, intp), emit


@intrinsic
def plus_scaled(typing_context: object, a: _Row, factor: types.Float, b: _Row) -> Intrinsic:
    """a + factor b."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        first = builder.insert_element(_LINE(None), args[1], _INT(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))
        pairs = zip(*(cgutils.unpack_tuple(builder, row) for row in args[::2]), strict=True)
        return cgutils.pack_array(
            builder, [_multiply_add(builder, x, factors, y) for x, y in pairs]
        )

    return a(a, float32, a), emit


@intrinsic
def dot(typing_context: object, a: _Row, b: _Row) -> Intrinsic:
    """a · b."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        start = _FLOAT(-0.0)  # The one zero that a compiler may skip adding.
        sums = _LINE([start] * LANES)
        for x, y in zip(*(cgutils.unpack_tuple(builder, row) for row in args), strict=True):
            sums = _multiply_add(builder, sums, x, y)
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, start, sums, fastmath=_FLAGS)

    return float32(a, a), emit
