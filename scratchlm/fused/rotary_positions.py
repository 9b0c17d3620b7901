"""`RotaryPositions`, in one pass over memory."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.attention import rotated
from scratchlm.nn.layers.rotary_positions import RotaryPositions


class FusedRotaryPositions(RotaryPositions):
    """The same function as `RotaryPositions`."""

    def cos_and_sin(
        self, start: int | Ids, shape: tuple[int, ...], dtype: DTypeLike
    ) -> tuple[Floats, Floats]:
        settings = self.base, self.slowdown, self.share
        if not np.ndim(start):
            return _remembered(*settings, int(start), shape[-2:], np.dtype(dtype))
        positions = np.asarray(start, np.int64).tobytes()
        shape = (shape[0], *[1] * len(shape[1:-2]), *shape[-2:])
        return _remembered(*settings, positions, shape, np.dtype(dtype))

    def _rotate(self, x: Floats, cos: Floats, sin: Floats) -> Floats:
        fits = x.ndim == 4 and x.size and 0 < 2 * cos.shape[-1] <= x.shape[-1]
        if not (fits and x.dtype == cos.dtype == np.float32):
            return super()._rotate(x, cos, sin)
        return rotated(x, *(each.reshape(-1, x.shape[2], cos.shape[-1]) for each in (cos, sin)))


@lru_cache(maxsize=16)  # Every layer asks for the same angles, and so may every training step.
def _remembered(
    base: float,
    slowdown: float | tuple[float, ...],
    share: float,
    start: int | bytes,
    shape: tuple[int, ...],
    dtype: DTypeLike,
) -> tuple[Floats, Floats]:
    positions = start if isinstance(start, int) else np.frombuffer(start, np.int64)
    return RotaryPositions(base, slowdown=slowdown, share=share).cos_and_sin(
        positions, shape, dtype
    )


class Angles(NamedTuple):
    """All that decides the angles of one attention layer. The last is the size of a head."""

    base: float
    slowdown: float | tuple[float, ...]
    share: float
    size: int

    @property
    def pairs(self) -> int:
        """R/2: how many pairs of a head are turned."""
        return int(self.share * self.size) // 2


def angles_of(rotary: RotaryPositions | None, size: int) -> Angles:
    """No layer is like one that turns nothing."""
    rotary = rotary or RotaryPositions(share=0.0)
    return Angles(rotary.base, rotary.slowdown, rotary.share, size)


@lru_cache(maxsize=4)
def rotations_of(kinds: tuple[Angles, ...], lengths: tuple[int, ...], steps: int) -> Floats:
    """cos θ and sin θ of the T tokens after each of B lengths.

    Shape: for each kind (2, B T, R/2), flattened, and one after another.
    """
    positions = np.add.outer(lengths, np.arange(steps)).reshape(1, -1)
    parts: list[Floats] = []
    for base, slowdown, share, size in kinds:
        rotary = RotaryPositions(base, slowdown=slowdown, share=share)
        parts += rotary.cos_and_sin(positions, (*positions.shape, size), np.float32)
    return np.concatenate(parts, axis=None)
