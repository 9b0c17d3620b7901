"""The hyperbolic tangent, which squashes each number into (−1, 1)."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class Tanh(Layer):
    """y = tanh x.

    Shapes: x (...) -> y (...).
    Gradients: dx = dy ⊙ (1 − y²).
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = np.tanh(x)
        return y, y

    def backward(self, dy: Floats, y: Floats, grads: Gradients) -> Floats:
        return dy * (1 - y**2)
