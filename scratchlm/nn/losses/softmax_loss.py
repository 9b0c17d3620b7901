"""From one score for each word to the loss: softmax and cross-entropy together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, checked_ids, rows
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.log_softmax import log_softmax
from scratchlm.nn.losses.nll import kept_positions
from scratchlm.nn.parameter import Parameter

_LOGITS_AT_ONCE = 1 << 22


class SoftmaxCache(NamedTuple):
    """`x` has only the N kept rows. `d_logits` and `d_bias` are those of N × loss."""

    kept: Mask
    x: Floats
    d_logits: Floats
    d_bias: Floats
    log_probs: Floats


class SoftmaxLoss(Layer):
    """A bias, `LogSoftmax` and `NegativeLogLikelihood` in one, whose gradient is simpler.

        p = softmax(x + b)      loss = −(1 / N) Σₙ log pₙ[targetₙ], over the N kept positions

    The word `never`, if there is one, has probability 0.

    Shapes: x (..., V), targets (...), mask (...) -> a scalar; b (V,).
    Gradients: dx = (p − one_hot(target)) / N, db = Σₙ dxₙ.
    """

    def __init__(self, words: int, *, never: int | None = None, bias: bool = True) -> None:
        self.words, self.never = words, never
        self.bias = Parameter(np.zeros(words, np.float32)) if bias else None

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, Cache]:
        kept, x, targets = self._kept_rows(x, targets, mask)
        logits = self._logits(x)
        log_probs, d_logits, d_bias = self._cross_entropy(logits, self._bias(), targets)
        cache = SoftmaxCache(kept, x, d_logits, d_bias, log_probs)
        return -log_probs.sum() / max(len(x), 1), cache

    def backward(self, d_loss: Floats, cache: Cache, grads: Gradients) -> Floats:
        factor = float(d_loss) / max(len(cache.x), 1)
        if self.bias:
            grads.add(self.bias, factor * cache.d_bias)
        return unpack_rows(self._logits_backward(factor, cache, grads), cache.kept)

    def log_probs(self, x: Floats) -> Floats:
        """log p of every word, for each row of x. Shape: (B, V)."""
        return log_softmax(self._logits(x) + self._bias())

    def score(self, x: Floats, targets: ArrayLike) -> Floats:
        """log p of each row's target, in bounded memory. Shape: (N,)."""
        _, x, targets = self._kept_rows(x, targets, None)
        bias, scores = self._bias(), np.empty(len(x))
        block = rows_at_once(len(bias))
        for start in range(0, len(x), block):
            some = slice(start, start + block)
            scores[some] = self._cross_entropy(self._logits(x[some]), bias, targets[some])[0]
        return scores

    def _cross_entropy(
        self, logits: Floats, bias: Floats, targets: Ids
    ) -> tuple[Floats, Floats, Floats]:
        """log p of each target (N,), and the gradients of −Σₙ log pₙ: d_logits and d_bias."""
        log_probs, at_targets = log_softmax(logits + bias), (np.arange(len(targets)), targets)
        d_logits = np.exp(log_probs)
        d_logits[at_targets] -= 1
        return log_probs[at_targets].astype(np.float64), d_logits, d_logits.sum(axis=0)

    def _logits(self, x: Floats) -> Floats:
        """The scores before the bias, in a new array."""
        return x.astype(np.result_type(x, self._bias()), order="C")

    def _logits_backward(self, factor: float, cache: SoftmaxCache, grads: Gradients) -> Floats:
        return factor * cache.d_logits

    def _bias(self) -> Floats:
        bias = self.bias.value.copy() if self.bias else np.zeros(self.words, np.float32)
        if self.never is not None:
            bias[self.never] = -np.inf
        return bias

    def _kept_rows(
        self, x: Floats, targets: ArrayLike, mask: Mask | None
    ) -> tuple[Mask, Floats, Ids]:
        """Padding is dropped first, so it costs nothing."""
        targets = np.asarray(targets)
        kept = kept_positions(x, targets, mask)
        return kept, rows(x) if kept.all() else x[kept], checked_ids(targets[kept], self.words)


def rows_at_once(words: int) -> int:
    """How many rows of logits to hold at a time when scoring."""
    return max(_LOGITS_AT_ONCE // words, 256)


def unpack_rows(kept_rows: Floats, kept: Mask) -> Floats:
    """The inverse of `x[kept]`, with zeros in the other places."""
    shape = (*kept.shape, kept_rows.shape[-1])
    if len(kept_rows) == kept.size:
        return kept_rows.reshape(shape)
    x = np.zeros(shape, kept_rows.dtype)
    x[kept] = kept_rows
    return x
