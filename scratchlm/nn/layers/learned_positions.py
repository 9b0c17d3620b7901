"""Learned position embeddings, which are how GPT-2 knows the order of its tokens."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Rng
from scratchlm.errors import InputError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class LearnedPositions(Layer):
    """yₜ = xₜ + W[start + t]: each position has a vector of its own.

    In place of a number, `start` may be an array (B, T) with the position of every token.

    Shapes: x (B, T, D) -> y (B, T, D); W (context, D).
    Gradients: dx = dy, dW[p] = Σₙ dyₙ, over the tokens n whose position is p.
    """

    def __init__(self, context: int, size: int, rng: Rng = None) -> None:
        self.weight = Parameter.uniform((context, size), 0.1, rng)

    def forward(self, x: Floats, start: int | Ids = 0) -> tuple[Floats, Ids]:
        positions = np.asarray(start) if np.ndim(start) else start + np.arange(x.shape[1])
        if not 0 <= positions.min() <= positions.max() < (context := len(self.weight.value)):
            raise InputError(f"these positions are outside a context of {context}")
        return x + self.weight.value[positions], positions

    def backward(self, dy: Floats, positions: Ids, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add_rows(self.weight, positions, dy if positions.ndim == 2 else dy.sum(axis=0))
        return dy
