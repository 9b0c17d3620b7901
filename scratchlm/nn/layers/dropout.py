"""Dropout: noise during training, so that no unit can rely on another."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import SettingsError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class Dropout(Layer):
    """y = x ⊙ m / (1 − p), where each m is 0 with probability p and otherwise 1.

    Dividing keeps the mean of y at x. So outside training, with no generator, y is simply x.

    Shapes: x (...) -> y (...).
    Gradients: dx = dy ⊙ m / (1 − p).
    """

    def __init__(self, p: float) -> None:
        if not 0 <= p < 1:
            raise SettingsError(f"dropout must be at least 0 and below 1, not {p}")
        self.p = p

    def forward(
        self, x: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats | None]:
        if rng is None or self.p == 0:
            return x, None
        kept = rng.random(x.shape, dtype=np.float32) >= self.p
        scale = kept * x.dtype.type(1 / (1 - self.p))
        return x * scale, scale

    def backward(self, dy: Floats, scale: Floats | None, grads: Gradients) -> Floats:
        return dy if scale is None else dy * scale
