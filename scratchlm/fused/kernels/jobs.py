"""A call that one thread prepares and another makes, as two integers that fit in an array.

It is `functools.partial` for compiled code: the address of a function, and that of its arguments.
"""

from llvmlite import ir
from numba import int64, types, void
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic

_INT64 = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_INT64] * 3)
"""What every job looks like from outside: f(the address of its arguments, start, end)."""


@intrinsic
def bind(typing_context: object, work: types.Dispatcher, arguments: types.BaseTuple) -> Intrinsic:
    """The job that calls the kernel `work(*arguments, start, end)`, which must not raise.

    The job is valid until the function that made it returns. It does not keep its arrays alive,
    so they must be that function's own arguments.
    """
    called = work.get_call_type(typing_context, (*arguments, int64, int64), {})
    compiled = work.dispatcher.overloads[called.args]

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> ir.Value:
        stored = cgutils.alloca_once_value(builder, args[1])
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("job"))
        entry.linkage = "internal"
        inside = ir.IRBuilder(entry.append_basic_block())
        address, start, end = entry.args
        values = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, stored.type)))
        for i, kind in enumerate(arguments):
            if isinstance(kind, types.Array):  # Two cores would fight over its reference count.
                array = context.make_array(kind)(context, inside, values[i])
                array.meminfo = array.meminfo.type(None)
                values[i] = array._getvalue()
        context.add_linking_libs([compiled.library])
        context.call_internal_no_propagate(inside, compiled.fndesc, called, [*values, start, end])
        inside.ret_void()
        addresses = [builder.ptrtoint(pointer, _INT64) for pointer in (entry, stored)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(int64, 2)(work, arguments), emit


@intrinsic
def run(
    typing_context: object, job: types.UniTuple, start: types.Integer, end: types.Integer
) -> Intrinsic:
    """Make the call that `bind` prepared."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
    ) -> None:
        entry, address = cgutils.unpack_tuple(builder, args[0])
        builder.call(builder.inttoptr(entry, _ENTRY.as_pointer()), [address, args[1], args[2]])

    return void(types.UniTuple(int64, 2), int64, int64), emit
