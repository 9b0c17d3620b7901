"""The logistic sigmoid, which squashes each number into (0, 1)."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


def sigmoid(x: Floats) -> Floats:
    """σ(x) = 1 / (1 + e⁻ˣ) = eˣ / (1 + eˣ), using whichever form cannot overflow."""
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


class Sigmoid(Layer):
    """y = σ(x).

    Shapes: x (...) -> y (...).
    Gradients: dx = dy ⊙ y ⊙ (1 − y).
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = sigmoid(x)
        return y, y

    def backward(self, dy: Floats, y: Floats, grads: Gradients) -> Floats:
        return dy * y * (1 - y)
