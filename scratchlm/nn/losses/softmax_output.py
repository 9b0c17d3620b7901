"""The last layer of a neural model: from features to the next word's probability."""

from collections.abc import Callable

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.losses.softmax_loss import SoftmaxCache, SoftmaxLoss
from scratchlm.nn.parameter import Parameter


class SoftmaxOutput(SoftmaxLoss):
    """`Linear` and `SoftmaxLoss` in one: p = softmax(x Wᵀ + b).

    `weight` ties W to an embedding's. With `bias` false, there is no b.

    Shapes: x (..., in), targets (...), mask (...) -> a scalar; W (V, in); b (V,).
    Gradients: d_logits = (p − one_hot(target)) / N, dx = d_logits W, dW = d_logitsᵀ x.
    """

    _matmul: Callable[..., Floats] = staticmethod(np.matmul)

    def __init__(
        self,
        inputs: int,
        words: int,
        rng: np.random.Generator | None = None,
        *,
        weight: Parameter | None = None,
        never: int | None = None,
        bias: bool = True,
    ) -> None:
        if weight is not None and weight.value.shape != (words, inputs):
            raise InputError(f"a tied weight must have shape {(words, inputs)}")
        self.weight = weight or Parameter.uniform((words, inputs), 0.1, rng)
        super().__init__(words, never=never, bias=bias)

    def _logits(self, x: Floats) -> Floats:
        return self._matmul(x, self.weight.value.T)

    def _logits_backward(self, factor: float, cache: SoftmaxCache, grads: Gradients) -> Floats:
        # The factor goes on the smaller arrays, which saves a pass over the larger.
        d_logits, x = cache.d_logits, cache.x
        if self.words < x.shape[1]:
            d_logits, factor = factor * d_logits, 1
        if not self.weight.frozen:
            grads.add(self.weight, self._matmul(d_logits.T, x if factor == 1 else factor * x))
        dx = self._matmul(d_logits, self.weight.value)
        return dx if factor == 1 else factor * dx
