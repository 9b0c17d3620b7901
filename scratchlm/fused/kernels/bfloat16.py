"""Reading bfloat16 weights, whose 16 bits are the first half of a float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import OPTIONS, kernel


def as_float(weight: Any) -> Any:
    """A float as it is, or the float32 that a uint16 stands for."""
    return weight


def _widened(weight: Any) -> Any:
    return np.uint32(np.uint32(weight) << np.uint32(16)).view(np.float32)


@overload(as_float, jit_options={**OPTIONS, "forceinline": True})
def _choose(weight: Any) -> Callable[[Any], Any]:
    return _widened if weight == types.uint16 else as_float


@kernel
def widen(bits: Ids, weights: Floats) -> None:
    """The twin of `nn.bfloat16.widened`. Shapes: both (N,)."""
    for i in range(len(bits)):
        weights[i] = as_float(bits[i])
