"""`RotaryPositions`, in one pass over memory."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.attention import rotate
from scratchlm.nn.layers.rotary_positions import RotaryPositions


class FusedRotaryPositions(RotaryPositions):
    """The same function as `RotaryPositions`."""

    def cos_and_sin(
        self, start: int | Ids, shape: tuple[int, ...], dtype: DTypeLike
    ) -> tuple[Floats, Floats]:
        if isinstance(start, int):
            return _remembered(
                self.base, self.slowdown, self.share, start, shape[-2:], np.dtype(dtype)
            )
        return super().cos_and_sin(start, shape, dtype)

    def _rotate(self, x: Floats, cos: Floats, sin: Floats) -> Floats:
        cos, sin = (
            each.reshape(math.prod(each.shape[:-2]), *each.shape[-2:]) for each in (cos, sin)
        )
        heads = np.ascontiguousarray(x).reshape(len(cos), -1, *x.shape[-2:])
        y = np.empty_like(heads) if self.share == 1 else heads.copy()
        rotate(heads, cos, sin, y)
        return y.reshape(x.shape)


@lru_cache(maxsize=32)  # Every layer asks for the same angles, and so does every training step.
def _remembered(
    base: float,
    slowdown: float | tuple[float, ...],
    share: float,
    start: int,
    shape: tuple[int, ...],
    dtype: DTypeLike,
) -> tuple[Floats, Floats]:
    return RotaryPositions(base, slowdown=slowdown, share=share).cos_and_sin(start, shape, dtype)


def settings_of(rotary: RotaryPositions | None) -> tuple[float, float | tuple[float, ...], float]:
    """All that decides the angles. No layer is like one that turns nothing."""
    return (rotary.base, rotary.slowdown, rotary.share) if rotary else (1.0, 1.0, 0.0)


def rotation_of(
    rotary: RotaryPositions | None, lengths: list[int], steps: int, size: int
) -> Floats:
    """cos θ and sin θ of the T tokens after each of B lengths. Shape: (2, B T, R/2)."""
    return _rotation(*settings_of(rotary), tuple(lengths), steps, size)


@lru_cache(maxsize=4)
def _rotation(
    base: float,
    slowdown: float | tuple[float, ...],
    share: float,
    lengths: tuple[int, ...],
    steps: int,
    size: int,
) -> Floats:
    positions = np.add.outer(lengths, np.arange(steps)).reshape(1, -1)
    rotary = RotaryPositions(base, slowdown=slowdown, share=share)
    return np.concatenate(rotary.cos_and_sin(positions, (*positions.shape, size), np.float32))
