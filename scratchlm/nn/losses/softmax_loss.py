"""From one score per word to the loss, in one kernel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, Mask, checked_ids, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels.softmax import log_softmax, softmax_loss
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, Parameter
from scratchlm.nn.losses.nll import kept_positions

_LOGITS_AT_ONCE = 1 << 22


class SoftmaxCache(NamedTuple):
    """`x` has only the N kept rows. `d_logits` and `d_bias` are those of N × loss."""

    kept: Mask
    x: Floats
    d_logits: Floats
    d_bias: Floats
    log_probs: Floats


class SoftmaxLoss(Layer):
    """A bias, `LogSoftmax` and `NegativeLogLikelihood` in one, which is several times faster.

        p = softmax(x + b)      loss = −(1 / N) Σ log p[target], over the N kept positions

    The word `never`, if there is one, has probability 0.

    Shapes: x (..., V), targets (...), mask (...) -> a scalar; b (V,).
    Gradients: dx = (p − one_hot(target)) / N, db = Σ dx.
    """

    def __init__(self, words: int, *, never: int | None = None) -> None:
        self.bias = Parameter(np.zeros(words, np.float32))
        self.never = never

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, Any]:
        kept, x, targets = self._kept_rows(x, targets, mask)
        logits = self._logits(x)
        log_probs, d_bias = fused_loss(logits, self._bias(), targets)
        return -log_probs.sum() / max(len(x), 1), SoftmaxCache(kept, x, logits, d_bias, log_probs)

    def backward(self, d_loss: Floats, cache: Any, grads: Gradients) -> Floats:
        factor = float(d_loss) / max(len(cache.x), 1)
        grads.add(self.bias, factor * cache.d_bias)
        return unpack_rows(self._logits_backward(factor, cache, grads), cache.kept)

    def log_probs(self, x: Floats) -> Floats:
        """log p of every word, for each row of x. Shape: (B, V)."""
        logits = self._logits(x)
        log_softmax(logits, self._bias().astype(logits.dtype, copy=False).reshape(logits.shape[1]))
        return logits

    def score(self, x: Floats, targets: ArrayLike) -> Floats:
        """log p of each row's target, in bounded memory. Shape: (N,)."""
        _, x, targets = self._kept_rows(x, targets, None)
        bias, scores = self._bias(), np.empty(len(x))
        block = rows_at_once(len(bias))
        for start in range(0, len(x), block):
            some = slice(start, start + block)
            scores[some] = fused_loss(self._logits(x[some]), bias, targets[some])[0]
        return scores

    def _logits(self, x: Floats) -> Floats:
        """A new array, which the kernels may overwrite."""
        return x.astype(np.result_type(x, self.bias.value), order="C")

    def _logits_backward(self, factor: float, cache: SoftmaxCache, grads: Gradients) -> Floats:
        return factor * cache.d_logits

    def _bias(self) -> Floats:
        bias = self.bias.value.copy()
        if self.never is not None:
            bias[self.never] = -np.inf
        return bias

    def _kept_rows(
        self, x: Floats, targets: ArrayLike, mask: Mask | None
    ) -> tuple[Mask, Floats, Ids]:
        """Padding is dropped first, so it costs nothing."""
        targets, words = np.asarray(targets), len(self.bias.value)
        kept = kept_positions(x, targets, mask)
        return kept, rows(x) if kept.all() else x[kept], checked_ids(targets[kept], words)


def rows_at_once(words: int) -> int:
    """How many rows of logits to hold at a time when scoring."""
    return max(_LOGITS_AT_ONCE // words, 64)


def fused_loss(logits: Floats, bias: Floats, targets: Ids) -> tuple[Floats, Floats]:
    """Return log p of each target and d_bias, and overwrite the logits with their gradient."""
    if logits.shape != (len(targets), len(bias)):
        raise InputError(f"logits must have shape {(len(targets), len(bias))}, not {logits.shape}")
    bias = bias.astype(logits.dtype, copy=False)
    log_probs, d_bias = np.empty(len(targets)), np.zeros_like(bias)
    softmax_loss(logits, bias, targets, log_probs, d_bias)
    return log_probs, d_bias


def unpack_rows(kept_rows: Floats, kept: Mask) -> Floats:
    """The inverse of `x[kept]`, with zeros in the other places."""
    shape = (*kept.shape, kept_rows.shape[-1])
    if len(kept_rows) == kept.size:
        return kept_rows.reshape(shape)
    x = np.zeros(shape, kept_rows.dtype)
    x[kept] = kept_rows
    return x
