"""This CPU's vector registers, and the few LLVM instructions that the matrix kernels use on them.

A *word* is what one lane of a register holds: a float32, a float64, or a uint32 with two bfloat16
numbers in it. Those two are neighbours in the sum of a matrix product.
"""

from typing import NamedTuple

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils, codegen

CACHE_LINE = 64
_INT16, INT32 = ir.IntType(16), ir.IntType(32)


def _features() -> str:
    return codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def _tile_width() -> tuple[int, int]:
    """(float32s in a register, registers across a tile): the widest whose sums do not spill."""
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return 4, 4  # 24 sums in NEON's 32 registers. Every 64-bit ARM has them, listed or not.
    if "+avx512f" in _features():
        return 16, 4  # 24 sums in 32 registers.
    if "+avx" in _features():
        return 8, 2  # 12 sums in 16 registers.
    return 4, 2


LANES, VECTORS = _tile_width()
COLUMNS = LANES * VECTORS
HAS_BFLOAT16 = LANES == 16 and "+avx512bf16" in _features()
_INTERLEAVED = [lane + other for lane in range(LANES) for other in (0, LANES)]


class Matrix(NamedTuple):
    """A pointer to the first entry, and the number of entries from one row to the next."""

    pointer: ir.Value
    stride: ir.Value


class Registers:
    """Writes instructions on vectors of `LANES` entries. A number may be an int or a value."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def matrix(self, place: ir.Value, entry: ir.Type) -> Matrix:
        """From the tuple (address, stride)."""
        address, stride = cgutils.unpack_tuple(self.builder, place)
        return Matrix(self.builder.inttoptr(address, entry.as_pointer()), stride)

    def address(self, matrix: Matrix, row: ir.Value | int, column: ir.Value | int) -> ir.Value:
        """A pointer to matrix[row, column]."""
        row, column = (matrix.stride.type(i) if isinstance(i, int) else i for i in (row, column))
        offset = self.builder.add(self.builder.mul(row, matrix.stride), column)
        return self.builder.gep(matrix.pointer, [offset])

    def load(self, pointer: ir.Value, mask: ir.Value | None = None) -> ir.Value:
        """The entries from here on. Outside the mask nothing is read, and the result is 0."""
        vector = ir.VectorType(pointer.type.pointee, LANES)
        pointer = self.builder.bitcast(pointer, vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"llvm.masked.load.{_name(vector)}.p0"
        return self._call(name, vector, pointer, INT32(4), mask, vector(None))

    def store(self, vector: ir.Value, pointer: ir.Value, mask: ir.Value | None = None) -> None:
        """Outside the mask nothing is written."""
        pointer = self.builder.bitcast(pointer, vector.type.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            name = f"llvm.masked.store.{_name(vector.type)}.p0"
            self._call(name, ir.VoidType(), vector, pointer, INT32(4), mask)

    def prefetch(self, pointer: ir.Value) -> None:
        """Start to load the cache line at this address. A wrong address does no harm."""
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        prefetch = self.builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        to_read, second_level, data = INT32(0), INT32(2), INT32(1)
        self.builder.call(prefetch, [pointer, to_read, second_level, data])

    def broadcast(self, value: ir.Value) -> ir.Value:
        """The same value in every lane."""
        zeros = ir.VectorType(value.type, LANES)(None)
        return self.shuffle(self.builder.insert_element(zeros, value, INT32(0)), zeros, [0] * LANES)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
        """[*first, *second][lanes]."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))

    def mask(self, start: int, end: ir.Value) -> ir.Value:
        """True in each lane i for which start + i < end."""
        places = ir.VectorType(INT32, LANES)(list(range(start, start + LANES)))
        return self.builder.icmp_signed("<", places, self.broadcast(self.builder.trunc(end, INT32)))

    def multiply_add(self, x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
        """total + x y in each lane. A pair of bfloat16 numbers adds both of its products."""
        if x.type.element != INT32:
            return self._call(f"llvm.fmuladd.{_name(x.type)}", x.type, x, y, total)
        if HAS_BFLOAT16:
            return self._call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, total, x, y)
        # The same sums the slow way, so that any CPU can test the code around that instruction.
        for half, amount in [(self.builder.shl, 16), (self.builder.and_, 0xFFFF0000)]:
            a, b = (self.builder.bitcast(half(pair, _each(amount)), total.type) for pair in (x, y))
            total = self.multiply_add(a, b, total)
        return total

    def paired(self, first: ir.Value, second: ir.Value, interleave: bool) -> ir.Value:
        """Two vectors of float32 as one of pairs of bfloat16: one after the other, or in turns."""
        if HAS_BFLOAT16:
            halves = ir.VectorType(_INT16, 2 * LANES)
            both = self._call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", halves, second, first)
        else:
            both = self.shuffle(self._rounded(first), self._rounded(second), [*range(2 * LANES)])
        if interleave:
            both = self.shuffle(both, both, _INTERLEAVED)
        return self.builder.bitcast(both, ir.VectorType(INT32, LANES))

    def transposed(self, rows: list[ir.Value]) -> list[ir.Value]:
        """The columns of a square. Each round interleaves its top half with its bottom half."""
        half = LANES // 2
        for _ in range(LANES.bit_length() - 1):
            rows = [
                self.shuffle(top, bottom, lanes)
                for top, bottom in zip(rows[:half], rows[half:], strict=True)
                for lanes in (_INTERLEAVED[:LANES], _INTERLEAVED[LANES:])
            ]
        return rows

    def _rounded(self, x: ir.Value) -> ir.Value:
        """The slow way, as in `nn/bfloat16.py`."""
        builder = self.builder
        bits = builder.bitcast(x, ir.VectorType(INT32, LANES))
        last_kept_bit = builder.and_(builder.lshr(bits, _each(16)), _each(1))
        nearest = builder.add(builder.add(bits, _each(0x7FFF)), last_kept_bit)
        nearest = builder.select(builder.fcmp_unordered("uno", x, x), _each(0x7FC00000), nearest)
        return builder.trunc(builder.lshr(nearest, _each(16)), ir.VectorType(_INT16, LANES))

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def _each(number: int) -> ir.Value:
    return ir.VectorType(INT32, LANES)([number] * LANES)


def _name(vector: ir.VectorType) -> str:
    return f"v{LANES}{vector.element.intrinsic_name}"
