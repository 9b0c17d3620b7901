"""Counters that threads share inside a kernel, where Python's locks are out of reach.

What a thread wrote before it changed a counter is visible to any thread that sees the change.
Each function takes an array of int64 and the index of one counter in it.
"""

from llvmlite import binding, ir
from numba import boolean, int64, types, void
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic
from scratchlm.fused.kernels.registers import Operand, Registers, emitting


@intrinsic
def read(typing_context: object, counters: types.Array, index: types.Integer) -> Intrinsic:
    """counters[index], fetched anew each time."""

    def emit(r: Registers, counters: Operand, index: Operand) -> ir.Value:
        return r.builder.load_atomic(r.entry(counters, index), "acquire", 8)

    return int64(counters, int64), emitting(emit)


@intrinsic
def add(
    typing_context: object, counters: types.Array, index: types.Integer, amount: types.Integer
) -> Intrinsic:
    """counters[index] += amount. Return the value that it had before."""

    def emit(r: Registers, counters: Operand, index: Operand, amount: Operand) -> ir.Value:
        return r.builder.atomic_rmw("add", r.entry(counters, index), amount, "acq_rel")

    return int64(counters, int64, int64), emitting(emit)


@intrinsic
def claim(
    typing_context: object, counters: types.Array, index: types.Integer, value: types.Integer
) -> Intrinsic:
    """Add 1 to counters[index] if it still has this value. True for the one thread that did."""

    def emit(r: Registers, counters: Operand, index: Operand, value: Operand) -> ir.Value:
        place, following = r.entry(counters, index), r.builder.add(value, value.type(1))
        outcome = r.builder.cmpxchg(place, value, following, "acq_rel", "acquire")
        return r.builder.extract_value(outcome, 1)

    return boolean(counters, int64, int64), emitting(emit)


@intrinsic
def pause(typing_context: object) -> Intrinsic:
    """Wait a few nanoseconds, which leaves the core to its other hardware thread."""

    def emit(r: Registers) -> None:
        if binding.get_process_triple().startswith("x86"):
            r.call("llvm.x86.sse2.pause", ir.VoidType())
        elif binding.get_process_triple().startswith(("aarch64", "arm64")):
            r.call("llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))

    return void(), emitting(emit)
