"""Learned position embeddings, which are how GPT-2 knows the order of its tokens."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Rng
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Parameter


class LearnedPositions(Layer):
    """yₜ = xₜ + W[start + t]: each position has a vector of its own.

    Shapes: x (B, T, D) -> y (B, T, D); W (context, D).
    Gradients: dx = dy, dW[start + t] = Σ_b dy[b, t].
    """

    def __init__(self, context: int, size: int, rng: Rng = None) -> None:
        self.weight = Parameter.uniform((context, size), 0.1, rng)

    def forward(self, x: Floats, start: int = 0) -> tuple[Floats, Ids]:
        context, end = len(self.weight.value), start + x.shape[1]
        if not 0 <= start <= end <= context:
            raise InputError(f"positions {start} to {end - 1} are outside a context of {context}")
        return x + self.weight.value[start:end], np.arange(start, end)

    def backward(self, dy: Floats, positions: Ids, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add_rows(self.weight, positions, dy.sum(axis=0))
        return dy
