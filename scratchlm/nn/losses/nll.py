"""The loss of a language model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer


class NLLCache(NamedTuple):
    targets: Ids
    weights: Floats
    words: int


class NegativeLogLikelihood(Layer):
    """loss = −(1 / N) Σₙ log_probs[n, targetₙ], over the N positions that the mask keeps.

    Shapes: log_probs (..., V), targets (...), mask (...) -> a scalar; 0 if nothing is kept.
    Gradients: d_log_probs = −d_loss / N at each kept target, and 0 everywhere else.
    """

    def forward(
        self, log_probs: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, NLLCache]:
        targets, weights = weigh_targets(log_probs, log_probs.shape[-1], targets, mask)
        picked = np.take_along_axis(log_probs, targets[..., None], axis=-1)[..., 0]
        loss = -(weights * np.where(weights > 0, picked, 0)).sum()
        return loss, NLLCache(targets, weights, log_probs.shape[-1])

    def backward(self, d_loss: Floats, cache: NLLCache, grads: Gradients) -> Floats:
        targets, weights, words = cache
        d_log_probs = np.zeros((*targets.shape, words), weights.dtype)
        np.put_along_axis(d_log_probs, targets[..., None], -(d_loss * weights)[..., None], axis=-1)
        return d_log_probs


def weigh_targets(
    x: Floats, words: int, targets: ArrayLike, mask: Mask | None
) -> tuple[Ids, Floats]:
    """One checked target for each row of x, and its weight in the mean: 1 / N, or 0 if padding."""
    kept = kept_positions(x, targets, mask)
    weights = (kept / max(kept.sum(), 1)).astype(x.dtype)
    return checked_ids(np.where(kept, targets, 0), words), weights


def kept_positions(x: Floats, targets: ArrayLike, mask: Mask | None) -> Mask:
    """The mask, or all true if there is none. Each row of x must have a target and a flag."""
    kept = np.ones(np.shape(targets), bool) if mask is None else np.asarray(mask, bool)
    if not x.shape[:-1] == np.shape(targets) == kept.shape:
        raise InputError(f"targets and their mask must have shape {x.shape[:-1]}")
    return kept
