"""The last layer of a neural model: from features to the next word's probability."""

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Parameter
from scratchlm.nn.losses.softmax_loss import SoftmaxCache, SoftmaxLoss


class SoftmaxOutput(SoftmaxLoss):
    """`Linear` and `SoftmaxLoss` in one: p = softmax(x Wᵀ + b).

    `weight` ties W to an embedding's.

    Shapes: x (..., in), targets (...), mask (...) -> a scalar; W (V, in); b (V,).
    Gradients: d_logits = (p − one_hot(target)) / N, dx = d_logits W, dW = d_logitsᵀ x.
    """

    def __init__(
        self,
        inputs: int,
        words: int,
        rng: np.random.Generator | None = None,
        *,
        weight: Parameter | None = None,
        never: int | None = None,
    ) -> None:
        if weight is not None and weight.value.shape != (words, inputs):
            raise InputError(f"a tied weight must have shape {(words, inputs)}")
        self.weight = weight or Parameter.uniform((words, inputs), 0.1, rng)
        super().__init__(words, never=never)

    def _logits(self, x: Floats) -> Floats:
        return x @ self.weight.value.T

    def _logits_backward(self, factor: float, cache: SoftmaxCache, grads: Gradients) -> Floats:
        # The factor goes on the smaller arrays, which saves a pass over the larger.
        words, inputs = self.weight.value.shape
        if words < inputs:
            d_logits = factor * cache.d_logits
            grads.add(self.weight, d_logits.T @ cache.x)
            return d_logits @ self.weight.value
        grads.add(self.weight, cache.d_logits.T @ (factor * cache.x))
        return factor * (cache.d_logits @ self.weight.value)
