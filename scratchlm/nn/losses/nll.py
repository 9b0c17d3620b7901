"""The loss of a language model."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_head import kept_rows, unpack
from scratchlm.nn.parameter import Gradients


class NegativeLogLikelihood(Layer):
    """loss = −(1 / N) Σₙ log_probs[n, targetₙ], over the N positions that the mask keeps.

    Shapes: log_probs (..., V), targets (...), mask (...) -> a scalar; 0 if nothing is kept.
    Gradients: d_log_probs = −d_loss / N at each kept target, and 0 everywhere else.
    """

    def forward(
        self, log_probs: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, tuple[Mask, Ids, Floats]]:
        kept, rows, targets = kept_rows(log_probs, targets, mask, log_probs.shape[-1])
        loss = -rows[np.arange(len(rows)), targets].sum() / max(len(rows), 1)
        return loss, (kept, targets, rows)

    def backward(self, d_loss: Floats, cache: tuple[Mask, Ids, Floats], grads: Gradients) -> Floats:
        kept, targets, rows = cache
        d_rows = np.zeros_like(rows)
        d_rows[np.arange(len(rows)), targets] = -d_loss / max(len(rows), 1)
        return unpack(d_rows, kept)
