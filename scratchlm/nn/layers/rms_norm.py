"""Root mean square normalisation (Zhang and Sennrich, 2019): `LayerNorm` with no mean or bias."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class RMSNormCache(NamedTuple):
    normalized: Floats
    rms: Floats


class RMSNorm(Layer):
    """Divide each vector by its root mean square r, then scale it by a gain g.

        r = √(mean(x²) + ε)      x̂ = x / r      y = g ⊙ x̂

    Each mean is over the last axis.

    Shapes: x (..., D) -> y (..., D); g (D,), named `weight`.
    Gradients: dg = Σₙ dyₙ ⊙ x̂ₙ, over the rows n. With dx̂ = dy ⊙ g,
        dx = (dx̂ − x̂ mean(dx̂ ⊙ x̂)) / r

    The second term is the path through r.
    """

    def __init__(self, size: int, epsilon: float = 1e-5) -> None:
        self.weight = Parameter(np.ones(size, np.float32), decay=False)
        self.epsilon = epsilon

    def forward(self, x: Floats) -> tuple[Floats, RMSNormCache]:
        rms = np.sqrt((x**2).mean(axis=-1, keepdims=True) + self.epsilon)
        normalized = x / rms
        return self.weight.value * normalized, RMSNormCache(normalized, rms)

    def backward(self, dy: Floats, cache: RMSNormCache, grads: Gradients) -> Floats:
        normalized, rms = cache
        if not self.weight.frozen:
            grads.add(self.weight, rows(dy * normalized).sum(axis=0))
        d_normalized = dy * self.weight.value
        through_rms = normalized * (d_normalized * normalized).mean(axis=-1, keepdims=True)
        return (d_normalized - through_rms) / rms
