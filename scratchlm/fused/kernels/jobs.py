"""A call that one thread prepares and another makes, as two integers that fit in an array.

It is `functools.partial` for compiled code: the address of a function, and that of its arguments.
"""

from llvmlite import ir
from numba import int64, types, void
from numba.core import cgutils
from numba.extending import intrinsic

from scratchlm._support.jit import Intrinsic
from scratchlm.fused.kernels.registers import Operand, Registers, emitting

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
        context: Operand, builder: ir.IRBuilder, signature: Operand, args: Operand
    ) -> ir.Value:
        stored = cgutils.alloca_once_value(builder, _borrowed(builder, arguments, args[1]))
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("job"))
        entry.linkage = "internal"
        inside = ir.IRBuilder(entry.append_basic_block())
        address, start, end = entry.args
        values = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, stored.type)))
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

    def emit(r: Registers, job: Operand, start: Operand, end: Operand) -> None:
        r.builder.call(r.builder.inttoptr(job[0], _ENTRY.as_pointer()), [job[1], start, end])

    return void(types.UniTuple(int64, 2), int64, int64), emitting(emit)


@intrinsic
def call(typing_context: object, function: types.Integer, arguments: types.BaseTuple) -> Intrinsic:
    """Call the function of an earlier job, with new arguments that are laid out like its own.

    Numba compiles a kernel again into each of its callers. It does not if they call it this way.
    """

    def emit(context: Operand, builder: ir.IRBuilder, signature: Operand, args: Operand) -> None:
        stored = cgutils.alloca_once_value(builder, _borrowed(builder, arguments, args[1]))
        entry = builder.inttoptr(args[0], _ENTRY.as_pointer())
        builder.call(entry, [builder.ptrtoint(stored, _INT64), _INT64(0), _INT64(1)])

    return void(int64, arguments), emit


@intrinsic
def save(typing_context: object, arguments: types.BaseTuple, row: types.Array) -> Intrinsic:
    """Write a tuple into a row of int64s, which has room. That keeps none of its arrays alive."""

    def emit(context: Operand, builder: ir.IRBuilder, signature: Operand, args: Operand) -> None:
        place = context.make_array(row)(context, builder, args[1]).data
        borrowed = _borrowed(builder, arguments, args[0])
        builder.store(borrowed, builder.bitcast(place, borrowed.type.as_pointer()))

    return void(arguments, row), emit


@intrinsic
def restore(typing_context: object, like: types.BaseTuple, row: types.Array) -> Intrinsic:
    """The tuple that `save` wrote, which has the same type as `like`."""

    def emit(
        context: Operand, builder: ir.IRBuilder, signature: Operand, args: Operand
    ) -> ir.Value:
        place = context.make_array(row)(context, builder, args[1]).data
        return builder.load(builder.bitcast(place, args[0].type.as_pointer()))

    return like(like, row), emit


def _borrowed(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    """A value without its arrays' reference counts, over which the cores would fight."""
    if isinstance(kind, types.Array):
        return builder.insert_value(value, value.type.elements[0](None), 0)
    for i, part in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        inner = _borrowed(builder, part, builder.extract_value(value, i))
        value = builder.insert_value(value, inner, i)
    return value
