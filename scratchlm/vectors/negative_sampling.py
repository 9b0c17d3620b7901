"""The loss that skip-gram and CBOW share (Mikolov, Sutskever, Chen, Corrado and Dean, 2013)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, Parameter
from scratchlm.nn.layers.sigmoid import sigmoid


class NegativeSamplingCache(NamedTuple):
    h: Floats
    candidates: Ids
    counted: Mask
    scores: Floats


class NegativeSampling(Layer):
    """Tell the true word from K words of noise, in place of a softmax over all V words.

        loss = −log σ(u_target · h) − Σₖ log σ(−uₖ · h), summed over the batch

    A negative that happens to be the target is left out.

    Shapes: h (B, D), target (B,), negatives (B, K) -> a scalar; U (V, D).
    Gradients, with score = u · h, and label 1 for the target and 0 for noise:
        d_score = σ(score) − label,  dh = Σ d_score u,  du = d_score h.
    """

    def __init__(self, words: int, size: int, rng: np.random.Generator | None = None) -> None:
        self.weight = Parameter.uniform((words, size), 0.1, rng)

    def forward(
        self, h: Floats, target: ArrayLike, negatives: ArrayLike
    ) -> tuple[Floats, NegativeSamplingCache]:
        words, size = self.weight.value.shape
        target, negatives = checked_ids(target, words), checked_ids(negatives, words)
        if negatives.ndim != 2 or (*target.shape, size) != h.shape or len(negatives) != len(h):
            raise InputError(
                f"h, the targets and the negatives must have shapes (B, {size}), (B,) and (B, K), "
                f"not {h.shape}, {target.shape} and {negatives.shape}"
            )
        candidates = np.column_stack([target, negatives])  # (B, 1 + K)
        is_target = np.arange(candidates.shape[1]) == 0
        counted = is_target | (candidates != target[:, None])
        scores = np.einsum("bd,bkd->bk", h, self.weight.value[candidates])
        losses = np.logaddexp(0, np.where(is_target, -scores, scores))  # −log σ(x) = log(1 + e⁻ˣ)
        return losses[counted].sum(), NegativeSamplingCache(h, candidates, counted, scores)

    def backward(self, d_loss: Floats, cache: NegativeSamplingCache, grads: Gradients) -> Floats:
        h, candidates, counted, scores = cache
        d_scores = sigmoid(scores)
        d_scores[:, 0] -= 1
        d_scores *= counted * d_loss
        grads.add_rows(self.weight, candidates, np.einsum("bk,bd->bkd", d_scores, h))
        return np.einsum("bk,bkd->bd", d_scores, self.weight.value[candidates])
