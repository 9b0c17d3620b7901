"""The rectified linear unit, which replaces each negative number with 0."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class ReLU(Layer):
    """y = max(x, 0).

    Shapes: x (...) -> y (...).
    Gradients: dx = dy where x > 0, and 0 elsewhere.
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        return np.maximum(x, 0), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        return dy * (x > 0)
