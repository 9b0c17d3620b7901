"""A linear layer, the softmax and the loss in one, for a training loop of your own."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask, Rng
from scratchlm.nn.losses.softmax_head import SoftmaxCache, SoftmaxHead, output_projection
from scratchlm.nn.parameter import Gradients, Parameter


class SoftmaxOutput(SoftmaxHead):
    """loss = −(1 / N) Σₙ log softmax(xₙ Wᵀ + b)[targetₙ], over the N kept positions.

    `weight` ties W to an embedding's. With `bias` false, there is no b.

    Shapes: x (..., in), targets (...), mask (...) -> a scalar; W (V, in); b (V,).
    Gradients: d_logits = (p − one_hot(target)) / N, dx = d_logits W, dW = d_logitsᵀ x.
    """

    def __init__(
        self,
        inputs: int,
        words: int,
        rng: Rng = None,
        *,
        weight: Parameter | None = None,
        never: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(
            output_projection(inputs, words, rng, weight), words, never=never, bias=bias
        )

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, SoftmaxCache]:
        log_probs, cache = super().forward(x, targets, mask)
        return -log_probs.sum() / max(len(cache.errors), 1), cache

    def backward(self, d_loss: Floats, cache: SoftmaxCache, grads: Gradients) -> Floats:
        d_log_probs = np.full(cache.kept.shape, -d_loss / max(len(cache.errors), 1))
        return super().backward(d_log_probs, cache, grads)

    def _score(self, x: Floats, targets: Ids) -> Floats:
        return super().forward(x, targets)[0]
