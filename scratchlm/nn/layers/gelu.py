"""The Gaussian error linear unit (Hendrycks and Gimpel, 2016): a smooth `ReLU`."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients

A, B = math.sqrt(2 / math.pi), 0.044715


class GELU(Layer):
    """y = x ⊙ Φ(x), where Φ is the normal distribution function, approximated as in GPT-2:

        Φ(x) = (1 + t) / 2      t = tanh(a (x + b x³))      a = √(2 / π)      b = 0.044715

    Shapes: x (...) -> y (...).
    Gradients: dx = dy ⊙ (Φ + x ⊙ Φ′), where Φ′ = (1 − t²) ⊙ a (1 + 3 b x²) / 2.
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        t = np.tanh(A * (x + B * x * x * x))
        return x * (1 + t) / 2, x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        t = np.tanh(A * (x + B * x * x * x))
        slope = (1 - t**2) * A * (1 + 3 * B * x**2) / 2
        return dy * ((1 + t) / 2 + x * slope)
