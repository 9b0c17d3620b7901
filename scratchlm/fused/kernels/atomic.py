"""Counters that threads share inside a kernel, where Python's locks are out of reach.

What a thread wrote before it changed a counter is visible to any thread that sees the change.
Each function takes an array of int64 and the index of one counter in it.
"""

from llvmlite import ir
from numba import boolean, int64, types, void
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic


def _address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


@intrinsic
def read(typing_context: object, counters: types.Array, index: types.Integer) -> Intrinsic:
    """counters[index], fetched anew each time."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return int64(counters, int64), emit


@intrinsic
def add(
    typing_context: object, counters: types.Array, index: types.Integer, amount: types.Integer
) -> Intrinsic:
    """counters[index] += amount."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> None:
        builder.atomic_rmw("add", _address(context, builder, signature, args), args[2], "acq_rel")

    return void(counters, int64, int64), emit


@intrinsic
def claim(
    typing_context: object, counters: types.Array, index: types.Integer, value: types.Integer
) -> Intrinsic:
    """Add 1 to counters[index] if it still has this value. True for the one thread that did."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        address = _address(context, builder, signature, args)
        following = builder.add(args[2], args[2].type(1))
        outcome = builder.cmpxchg(address, args[2], following, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return boolean(counters, int64, int64), emit
