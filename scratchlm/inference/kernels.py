"""Sampling's inner loop."""

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import inline, kernel

_BLOCK = 128


@inline
def _total(weights: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    return total


@kernel
def draw(weights: Floats, u: float) -> int:
    """The twin of `mass.searchsorted(u * mass[-1], side="right")`, where mass is the running sum.

    A running sum cannot be vectorised, so whole blocks are skipped by their totals first.
    The result never has weight 0, whatever the rounding.
    """
    left, start = u * _total(weights), 0
    while start + _BLOCK < len(weights):
        block = _total(weights[start : start + _BLOCK])
        if left < block:
            break
        left, start = left - block, start + _BLOCK
    for i in range(start, len(weights)):
        left -= weights[i]
        if left < 0:
            return i
    last = len(weights) - 1
    while last > 0 and weights[last] == 0:
        last -= 1
    return last
