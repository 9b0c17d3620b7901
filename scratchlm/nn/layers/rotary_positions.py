"""Rotary position embeddings (Su et al., 2021), which are how Llama knows the order of tokens."""

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError, SettingsError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class RotaryPositions(Layer):
    """Take entries i and i + D/2 as a point (a, b), and turn it by an angle that grows with t.

        θ = (start + t) / (sᵢ base^(2i / D))      (a′, b′) = (a cos θ − b sin θ, a sin θ + b cos θ)

    When queries and keys are both turned, their dot product depends on how far apart they are,
    and not on where they are.

    s is the `slowdown`: one number, or one for each pair. Above 1, it stretches a model to longer
    texts than it first learned on. With a `share` below 1, D counts only that first part of a
    vector, and the rest is left as it is.

    In place of a number, `start` may be an array (B, T) with the position of every token.

    Shapes: x (..., T, D) -> y (..., T, D), for an even D.
    Gradients: dx is dy turned by −θ, because the transpose of a rotation is its inverse.
    """

    def __init__(
        self,
        base: float = 10_000.0,
        *,
        slowdown: float | tuple[float, ...] = 1.0,
        share: float = 1.0,
    ) -> None:
        if not 0 <= share <= 1:
            raise SettingsError(f"the share that is turned must be from 0 to 1, not {share}")
        self.base, self.slowdown, self.share = base, slowdown, share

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
        others, steps, size = shape[:-2], shape[-2], int(self.share * shape[-1])
        if size % 2:
            raise InputError(
                f"rotary positions turn pairs of entries, so the size cannot be {size}"
            )
        if np.ndim(start):
            positions = np.reshape(start, (others[0], *[1] * len(others[1:]), steps))
        else:
            positions = start + np.arange(steps)
        angles = positions[..., None] * frequencies(self.base, size) / self.slowdown
        return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)

    def _rotate(self, x: Floats, cos: Floats, sin: Floats) -> Floats:
        half = cos.shape[-1]
        a, b, rest = np.split(x, [half, 2 * half], axis=-1)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos, rest], axis=-1)


def frequencies(base: float, size: int) -> Floats:
    """The angle by which each pair turns from one position to the next. Shape: (D/2,)."""
    return base ** -(np.arange(0, size, 2) / size)
