"""Activation regularisation, and its temporal form (Merity, Keskar and Socher, 2017)."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class ActivationPenalty(Layer):
    """penalty = (α Σₜ ‖hₜ‖² + β Σₜ ‖jumpₜ‖²) / N, where jumpₜ = hₜ − hₜ₋₁ and h has N entries.

    Shapes: h (T, ...) -> a scalar.
    Gradients: dhₜ = 2 (α hₜ + β jumpₜ − β jumpₜ₊₁) / N, with no jump before t = 1 or after t = T.
    """

    def __init__(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta = alpha, beta

    def forward(self, h: Floats) -> tuple[float, tuple[Floats, Floats]]:
        jumps = np.diff(h, axis=0)
        return (self.alpha * np.vdot(h, h) + self.beta * np.vdot(jumps, jumps)) / h.size, (h, jumps)

    def backward(self, d_penalty: Floats, cache: tuple[Floats, Floats], grads: Gradients) -> Floats:
        h, jumps = cache
        factor = 2 * float(d_penalty) / h.size
        dh, d_jumps = factor * self.alpha * h, factor * self.beta * jumps
        dh[1:] += d_jumps
        dh[:-1] -= d_jumps
        return dh
