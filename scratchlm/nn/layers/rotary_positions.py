"""Rotary position embeddings (Su et al., 2021), which are how Llama knows the order of tokens."""

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer


class RotaryPositions(Layer):
    """Take entries i and i + D/2 as a point (a, b), and turn it by an angle that grows with t.

        θ = (start + t) / base^(2i / D)      (a′, b′) = (a cos θ − b sin θ, a sin θ + b cos θ)

    When queries and keys are both turned, their dot product depends on how far apart they are,
    and not on where they are.

    In place of a number, `start` may be an array (B, T) with the position of every token.

    Shapes: x (..., T, D) -> y (..., T, D), for an even D.
    Gradients: dx is dy turned by −θ, because the transpose of a rotation is its inverse.
    """

    def __init__(self, base: float = 10_000.0) -> None:
        self.base = base

    def forward(self, x: Floats, start: int | Ids = 0) -> tuple[Floats, tuple[Floats, Floats]]:
        cos, sin = self.cos_and_sin(start, x.shape, x.dtype)
        return self._rotate(x, cos, sin), (cos, sin)

    def backward(self, dy: Floats, cache: tuple[Floats, Floats], grads: Gradients) -> Floats:
        cos, sin = cache
        return self._rotate(dy, cos, -sin)

    def cos_and_sin(
        self, start: int | Ids, shape: tuple[int, ...], dtype: DTypeLike
    ) -> tuple[Floats, Floats]:
        """cos θ and sin θ for an x of this shape. Shapes: (T, D/2), or (B, 1, …, T, D/2)."""
        *others, steps, size = shape
        if size % 2:
            raise InputError(
                f"rotary positions turn pairs of entries, so the size cannot be {size}"
            )
        if np.ndim(start):
            positions = np.reshape(start, (others[0], *[1] * len(others[1:]), steps))
        else:
            positions = start + np.arange(steps)
        angles = positions[..., None] * self.base ** -(np.arange(0, size, 2) / size)
        return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)

    def _rotate(self, x: Floats, cos: Floats, sin: Floats) -> Floats:
        a, b = np.split(x, 2, axis=-1)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)
