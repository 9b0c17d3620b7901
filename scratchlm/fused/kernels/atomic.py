"""Counters that threads share inside a kernel, where Python's locks are out of reach.

What a thread wrote before it changed a counter is visible to any thread that sees the change.
Each function takes an array of int64 and the place of one counter in it.
"""

from typing import Any

from numba import boolean, int64, void
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


@intrinsic
def read(typing_context: Any, counters: Any, place: Any) -> Any:
    """counters[place], fetched anew each time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return int64(counters, int64), emit


@intrinsic
def add(typing_context: Any, counters: Any, place: Any, amount: Any) -> Any:
    """counters[place] += amount."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", _address(context, builder, signature, args), args[2], "acq_rel")

    return void(counters, int64, int64), emit


@intrinsic
def claim(typing_context: Any, counters: Any, place: Any, value: Any) -> Any:
    """Add 1 to counters[place] if it still has this value. True for the one thread that did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, following = _address(context, builder, signature, args), args[2].type(1)
        following = builder.add(args[2], following)
        outcome = builder.cmpxchg(address, args[2], following, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return boolean(counters, int64, int64), emit
