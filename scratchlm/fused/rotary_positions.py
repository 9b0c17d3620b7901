"""`RotaryPositions`, in one pass over memory."""

from functools import lru_cache

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.fused.kernels.attention import rotate
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.rotary_positions import RotaryPositions, cos_and_sin

# Every layer of a model asks for the same angles, and so does every training step.
_remembered_cos_and_sin = lru_cache(maxsize=4)(cos_and_sin)


class FusedRotaryPositions(RotaryPositions):
    """The same function as `RotaryPositions`."""

    def forward(self, x: Floats, start: int = 0) -> tuple[Floats, tuple[Floats, Floats]]:
        cos, sin = _remembered_cos_and_sin(self.base, start, *x.shape[-2:], x.dtype)
        return _rotated(x, cos, sin), (cos, sin)

    def backward(self, dy: Floats, cache: tuple[Floats, Floats], grads: Gradients) -> Floats:
        cos, sin = cache
        return _rotated(dy, cos, -sin)


def _rotated(x: Floats, cos: Floats, sin: Floats) -> Floats:
    pairs = np.ascontiguousarray(x).reshape(-1, len(cos), 2, cos.shape[1])
    y = np.empty_like(pairs)
    rotate(pairs, cos, sin, y)
    return y.reshape(x.shape)
