"""exp, sigmoid and tanh of one number, in a form that lets the loop around them vectorise.

A call to the C library's exp keeps a loop scalar, and slower than plain NumPy. So float32 uses a
polynomial, good to about 1e-7. Float64 keeps the library's, so that gradient checks stay exact.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, int32, types
from numba.extending import intrinsic, overload

from scratchlm._support.jit import OPTIONS, inline

# eʳ for |r| ≤ ln 2 / 2, highest power first: the least-squares fit at 64 of Chebyshev's nodes.
_C6, _C5, _C4, _C3, _C2, _C1, _C0 = np.array(
    [0.0013948581, 0.008375129, 0.041666217, 0.16666415, 0.5, 1, 1], np.float32
)
# Not far below this are the subnormal numbers, which slow a CPU down a hundredfold.
_TINY = np.float32(1e-30)
_LIMIT = -np.log(_TINY)

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
"""In a kernel, `1 - x` would silently turn a float32 into a float64. `ONE - x` does not."""


@intrinsic
def _float_from_bits(typing_context: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(float32))

    return float32(int32), emit


@intrinsic
def pointer_to(typing_context: Any, address: Any) -> Any:
    """The float32 at this address, for `numba.carray`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(float32)(types.int64), emit


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """max(a, b), as an instruction that a loop over a row can vectorise.

    It may lose a NaN. Softmax does not mind: the NaN still reaches the row's sum.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = ("nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *args, flags=flags), *args, flags=flags)

    return a(a, b), emit


def _exp32(x: Any) -> Any:
    """eˣ = 2ⁿ eʳ, where n = round(x / ln 2) and r = x − n ln 2."""
    clamped = -_LIMIT if x < -_LIMIT else _LIMIT if x > _LIMIT else x  # NaN passes through.
    n = np.floor(clamped * float32(1 / math.log(2)) + float32(0.5))
    r = clamped - n * float32(math.log(2))
    series = (((((_C6 * r + _C5) * r + _C4) * r + _C3) * r + _C2) * r + _C1) * r + _C0
    power = _float_from_bits(int32(int32(n + float32(127)) << 23)) if x >= -_LIMIT else ZERO
    return series * power


def exp(x: Any) -> Any:
    """eˣ."""
    return math.exp(x)


@overload(exp, jit_options={**OPTIONS, "forceinline": True})
def _choose_exp(x: Any) -> Callable[[Any], Any]:
    return _exp32 if x == types.float32 else exp


@inline
def sigmoid(x: Any) -> Any:
    """1 / (1 + e⁻ˣ)."""
    return ONE / (ONE + exp(-x))


@inline
def tanh(x: Any) -> Any:
    """2 σ(2x) − 1."""
    return TWO / (ONE + exp(-TWO * x)) - ONE


@inline
def flushed(x: Any) -> Any:
    """x, or 0 if x is about to be subnormal, as a running mean of zeros soon would be."""
    return ZERO if abs(x) < _TINY else x
