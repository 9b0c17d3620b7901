"""`RotaryPositions`, in one pass over memory."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.attention import rotate
from scratchlm.nn.layers.rotary_positions import RotaryPositions

_RUN = 64
"""For generating, the angles of this many positions are computed at a time."""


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

    def rotation_at(self, position: int, size: int) -> tuple[Floats, Floats]:
        """cos θ and sin θ of one position, for the kernels that generate. Shapes: (D/2,)."""
        t = position % _RUN
        cos, sin = _remembered(self.base, self.slowdown, self.share, position - t, (_RUN, size))
        return cos[t], sin[t]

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
    dtype: DTypeLike = np.float32,
) -> tuple[Floats, Floats]:
    return RotaryPositions(base, slowdown=slowdown, share=share).cos_and_sin(start, shape, dtype)
