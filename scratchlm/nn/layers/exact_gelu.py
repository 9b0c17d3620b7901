"""The Gaussian error linear unit as it is defined, which Pythia uses."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class ExactGELU(Layer):
    """y = x ⊙ Φ(x), with the true normal distribution function Φ, which `GELU` approximates.

    Shapes: x (...) -> y (...).
    Gradients: dx = dy ⊙ (Φ(x) + x ⊙ φ(x)), where φ(x) = exp(−x² / 2) / √(2π) is the density.
    """

    def forward(self, x: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
        from scipy.special import ndtr  # Late, because importing it takes a quarter of a second.

        below = ndtr(x)
        return x * below, (x, below)

    def backward(self, dy: Floats, cache: tuple[Floats, Floats], grads: Gradients) -> Floats:
        x, below = cache
        return dy * (below + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi))
