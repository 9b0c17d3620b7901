"""This CPU's vector registers, and the few LLVM instructions that the matrix kernels use on them.

A *word* is what one lane of a register holds: a float32, a float64, or a uint32 with two bfloat16
numbers in it. Those two are neighbours in the sum of a matrix product.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils, codegen

Operand: TypeAlias = Any
"""An intrinsic's argument, as `emitting` unpacks it: a value, an array, or a list of those."""

CACHE_LINE = 64
_DOT_PRODUCT_CPUS = ("apple-m", "neoverse", "cortex-a76", "cortex-a78", "cortex-x", "oryon")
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


def instruction_set() -> str:
    """The best instructions for products of integers that this CPU has."""
    if LANES == 16:
        return "avx512vnni" if "+avx512vnni" in _features() else "portable"
    # On ARM, LLVM knows the dot product from the CPU's name, and does not list it.
    if "+dotprod" in _features() or (config.CPU_NAME or binding.get_host_cpu_name()).startswith(
        _DOT_PRODUCT_CPUS
    ):
        return "dotprod"
    return "avx2" if "+avx2" in _features() else "portable"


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

    def matrix(self, place: Operand, entry: ir.Type) -> Matrix:
        """From the tuple (address, stride)."""
        address, stride = place
        return Matrix(self.builder.inttoptr(address, entry.as_pointer()), stride)

    def address(self, matrix: Matrix, row: ir.Value | int, column: ir.Value | int) -> ir.Value:
        """A pointer to matrix[row, column]."""
        row, column = (matrix.stride.type(i) if isinstance(i, int) else i for i in (row, column))
        offset = self.builder.add(self.builder.mul(row, matrix.stride), column)
        return self.builder.gep(matrix.pointer, [offset])

    def entry(self, array: Operand, *indices: ir.Value | int) -> ir.Value:
        """A pointer to array[indices], whose last axis is contiguous. Missing indices are 0."""
        strides, pointer = cgutils.unpack_tuple(self.builder, array.strides), array.data
        for index, stride in zip(indices, strides, strict=False):
            index = stride.type(index) if isinstance(index, int) else index
            if stride is strides[-1]:
                return self.builder.gep(pointer, [index])
            start = self.builder.bitcast(pointer, ir.IntType(8).as_pointer())
            moved = self.builder.gep(start, [self.builder.mul(index, stride)])
            pointer = self.builder.bitcast(moved, pointer.type)
        return pointer

    def tallest_tile(
        self, rows_of: Callable[[int], None], rows: int, y: Operand, top: ir.Value
    ) -> ir.Value:
        """The tallest tile that fits y from `top` on: of `rows` rows, half as many, or one."""
        builder, left = self.builder, self.builder.sub(self.builder.extract_value(y.shape, 0), top)
        heights, chosen = sorted({1, -(-rows // 2), rows}), top.type(1)
        for height in map(top.type, heights):
            chosen = builder.select(builder.icmp_signed(">=", left, height), height, chosen)
        for height in heights:
            with builder.if_then(builder.icmp_signed("==", chosen, top.type(height))):
                rows_of(height)
        return chosen

    def load(self, pointer: ir.Value, mask: ir.Value | None = None, lanes: int = LANES) -> ir.Value:
        """The entries from here on. Outside the mask nothing is read, and the result is 0."""
        vector = ir.VectorType(pointer.type.pointee, lanes)
        pointer = self.builder.bitcast(pointer, vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"llvm.masked.load.{_name(vector)}.p0"
        return self.call(name, vector, pointer, INT32(4), mask, vector(None))

    def store(self, vector: ir.Value, pointer: ir.Value, mask: ir.Value | None = None) -> None:
        """Outside the mask nothing is written."""
        pointer = self.builder.bitcast(pointer, vector.type.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            name = f"llvm.masked.store.{_name(vector.type)}.p0"
            self.call(name, ir.VoidType(), vector, pointer, INT32(4), mask)

    def load_some(self, pointer: ir.Value, count: ir.Value, lanes: int) -> ir.Value:
        """Up to `count` entries, and then zeros. A mask is slow, so only an edge has one."""
        vector = self.variable(ir.VectorType(pointer.type.pointee, lanes))
        with self.builder.if_else(self.builder.icmp_signed("<", count, count.type(lanes))) as ways:
            for way, is_edge in zip(ways, (True, False), strict=True):
                with way:
                    mask = self.mask(0, count, lanes) if is_edge else None
                    self.builder.store(self.load(pointer, mask, lanes), vector)
        return self.builder.load(vector)

    def store_some(self, vector: ir.Value, y: Operand, row: ir.Value, column: ir.Value) -> None:
        """Write from y[row, column] on, as far as the end of that row."""
        count = self.builder.sub(self.builder.extract_value(y.shape, 1), column)
        is_edge = self.builder.icmp_signed("<", count, count.type(vector.type.count))
        with self.builder.if_else(is_edge, likely=False) as (edge, whole):
            with edge:
                self.store(
                    vector, self.entry(y, row, column), self.mask(0, count, vector.type.count)
                )
            with whole:
                self.store(vector, self.entry(y, row, column))

    def variable(self, kind: ir.Type) -> ir.Value:
        """A vector that starts as zeros, and that a loop can change."""
        return cgutils.alloca_once_value(self.builder, kind(None))

    def accumulate(self, variable: ir.Value, x: ir.Value, y: ir.Value) -> None:
        """variable += x y."""
        self.builder.store(self.multiply_add(x, y, self.builder.load(variable)), variable)

    def as_floats(self, vector: ir.Value) -> ir.Value:
        """Floats as they are, or the float32s that the bits of bfloat16 numbers stand for."""
        if vector.type.element != _INT16:
            return vector
        bits = self.builder.shl(self.builder.zext(vector, _each(0).type), _each(16))
        return self.builder.bitcast(bits, ir.VectorType(ir.FloatType(), LANES))

    def pinned(self, vector: ir.Value) -> ir.Value:
        """The same vector. LLVM would put off a running sum, and run out of registers."""
        if LANES != 8:  # Other CPUs have twice as many.
            return vector
        kind = ir.FunctionType(vector.type, [vector.type])
        return self.builder.asm(kind, "", "=x,0", [vector], side_effect=True)

    def prefetch_all(self, pointer: ir.Value, count: int, level: int = 2) -> None:
        """Start to load this many entries."""
        size = {"i16": 2, "float": 4, "double": 8}[str(pointer.type.pointee)]
        for i in range(0, count, CACHE_LINE // size):
            self.prefetch(self.builder.gep(pointer, [INT32(i)]), level)

    def prefetch(self, pointer: ir.Value, level: int = 2) -> None:
        """Start to load this address into a level of cache. A wrong address does no harm."""
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        prefetch = self.builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        to_read, locality, data = INT32(0), INT32(4 - level), INT32(1)
        self.builder.call(prefetch, [pointer, to_read, locality, data])

    def broadcast(self, value: ir.Value, lanes: int = LANES) -> ir.Value:
        """The same value in every lane."""
        zeros = ir.VectorType(value.type, lanes)(None)
        return self.shuffle(self.builder.insert_element(zeros, value, INT32(0)), zeros, [0] * lanes)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
        """[*first, *second][lanes]."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))

    def mask(self, start: int, end: ir.Value, lanes: int = LANES) -> ir.Value:
        """True in each lane i for which start + i < end."""
        places = ir.VectorType(INT32, lanes)(list(range(start, start + lanes)))
        ends = self.broadcast(self.builder.trunc(end, INT32), lanes)
        return self.builder.icmp_signed("<", places, ends)

    def multiply_add(self, x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
        """total + x y in each lane. A pair of bfloat16 numbers adds both of its products."""
        if x.type.element != INT32:
            return self.call(f"llvm.fmuladd.{_name(x.type)}", x.type, x, y, total)
        if HAS_BFLOAT16:
            return self.call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, total, x, y)
        # The same sums the slow way, so that any CPU can test the code around that instruction.
        for half, amount in [(self.builder.shl, 16), (self.builder.and_, 0xFFFF0000)]:
            a, b = (self.builder.bitcast(half(pair, _each(amount)), total.type) for pair in (x, y))
            total = self.multiply_add(a, b, total)
        return total

    def paired(self, first: ir.Value, second: ir.Value, interleave: bool) -> ir.Value:
        """Two vectors of float32 as one of pairs of bfloat16: one after the other, or in turns."""
        if HAS_BFLOAT16:
            halves = ir.VectorType(_INT16, 2 * LANES)
            both = self.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", halves, second, first)
        else:
            both = self.shuffle(self._rounded(first), self._rounded(second), [*range(2 * LANES)])
        if interleave:
            both = self.shuffle(both, both, _INTERLEAVED)
        return self.builder.bitcast(both, ir.VectorType(INT32, LANES))

    def _rounded(self, x: ir.Value) -> ir.Value:
        """The slow way, as in `nn/bfloat16.py`."""
        builder = self.builder
        bits = builder.bitcast(x, ir.VectorType(INT32, LANES))
        last_kept_bit = builder.and_(builder.lshr(bits, _each(16)), _each(1))
        nearest = builder.add(builder.add(bits, _each(0x7FFF)), last_kept_bit)
        nearest = builder.select(builder.fcmp_unordered("uno", x, x), _each(0x7FC00000), nearest)
        return builder.trunc(builder.lshr(nearest, _each(16)), ir.VectorType(_INT16, LANES))

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        """One of LLVM's own functions, which is usually a single instruction."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


def emitting(emit: Callable[..., ir.Value | None]) -> Callable[..., ir.Value | None]:
    """Let an intrinsic be written as `emit(registers, *its arguments)`."""

    def for_numba(context: Any, builder: ir.IRBuilder, signature: Any, args: Operand) -> Operand:
        def unpacked(kind: types.Type, value: ir.Value) -> Operand:
            if isinstance(kind, types.BaseTuple):
                return [*map(unpacked, kind, cgutils.unpack_tuple(builder, value))]
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value) if is_array else value

        return emit(Registers(builder), *map(unpacked, signature.args, args))

    return for_numba


def _each(number: int) -> ir.Value:
    return ir.VectorType(INT32, LANES)([number] * LANES)


def _name(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"
