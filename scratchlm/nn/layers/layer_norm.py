"""Layer normalisation (Ba et al., 2016), which gives each vector mean 0 and variance 1."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class LayerNormCache(NamedTuple):
    normalized: Floats
    deviation: Floats


class LayerNorm(Layer):
    """Standardise each vector, then scale it by a gain g and shift it by a bias b.

        μ = mean(x)      σ = √(mean((x − μ)²) + ε)      x̂ = (x − μ) / σ      y = g ⊙ x̂ + b

    Each mean is over the last axis.

    Shapes: x (..., D) -> y (..., D); g (D,), named `weight`; b (D,).
    Gradients: dg = Σₙ dyₙ ⊙ x̂ₙ and db = Σₙ dyₙ, over the rows n. With dx̂ = dy ⊙ g,
        dx = (dx̂ − mean(dx̂) − x̂ mean(dx̂ ⊙ x̂)) / σ

    The second term is the path through μ, and the third is the path through σ.
    """

    def __init__(self, size: int, epsilon: float = 1e-5) -> None:
        self.weight = Parameter(np.ones(size, np.float32), decay=False)
        self.bias = Parameter(np.zeros(size, np.float32), decay=False)
        self.epsilon = epsilon

    def forward(self, x: Floats) -> tuple[Floats, LayerNormCache]:
        centered = x - x.mean(axis=-1, keepdims=True)
        deviation = np.sqrt((centered**2).mean(axis=-1, keepdims=True) + self.epsilon)
        normalized = centered / deviation
        y = self.weight.value * normalized + self.bias.value
        return y, LayerNormCache(normalized, deviation)

    def backward(self, dy: Floats, cache: LayerNormCache, grads: Gradients) -> Floats:
        normalized, deviation = cache
        if not self.weight.frozen:
            grads.add(self.weight, rows(dy * normalized).sum(axis=0))
        if not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        d_normalized = dy * self.weight.value
        through_mean = d_normalized.mean(axis=-1, keepdims=True)
        through_deviation = normalized * (d_normalized * normalized).mean(axis=-1, keepdims=True)
        return (d_normalized - through_mean - through_deviation) / deviation
