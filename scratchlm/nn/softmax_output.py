"""The last layer of every neural model: from features to the next word's probability."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, Mask
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.kernels.softmax import log_softmax, softmax_loss
from scratchlm.nn.layer import Layer, Parameter
from scratchlm.nn.nll import weigh_targets

_LOGITS_AT_ONCE = 1 << 22


class OutputCache(NamedTuple):
    """`x` has only the N kept rows. `d_logits` and `d_bias` are those of N × loss."""

    kept: Mask
    x: Floats
    d_logits: Floats
    d_bias: Floats


class SoftmaxOutput(Layer):
    """`Linear`, `LogSoftmax` and `NegativeLogLikelihood` in one, which is several times faster.

        p = softmax(x Wᵀ + b)      loss = −(1 / N) Σ log p[target], over the N kept positions

    The word `never`, if there is one, has probability 0. `weight` ties W to an embedding's.

    Shapes: x (..., in), targets (...), mask (...) -> a scalar; W (V, in); b (V,).
    Gradients: d_logits = (p − one_hot(target)) / N, and then as in `Linear`.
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
        self.bias = Parameter(np.zeros(words, self.weight.value.dtype))
        self.never = never

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, Any]:
        kept, x, targets = self._kept_rows(x, targets, mask)
        logits = x @ self.weight.value.T
        log_probs, d_bias = fused_loss(logits, self._bias(), targets)
        return -log_probs.sum() / max(len(x), 1), OutputCache(kept, x, logits, d_bias)

    def backward(self, d_loss: Floats, cache: Any, grads: Gradients) -> Floats:
        kept, x, d_logits, d_bias = cache
        # The factor goes on the small arrays, which saves a pass over the large one.
        factor = float(d_loss) / max(len(x), 1)
        grads.add(self.weight, d_logits.T @ (factor * x))
        grads.add(self.bias, factor * d_bias)
        return unpack_rows(factor * (d_logits @ self.weight.value), kept)

    def log_probs(self, x: Floats) -> Floats:
        """log p of every word. Shapes: x (B, in) -> (B, V)."""
        logits = x @ self.weight.value.T
        log_softmax(logits, self._bias().reshape(logits.shape[1]))
        return logits

    def score(self, x: Floats, targets: ArrayLike) -> Floats:
        """log p of each target, in bounded memory. Shapes: x (N, in), targets (N,) -> (N,)."""
        _, x, targets = self._kept_rows(x, targets, None)
        bias, scores = self._bias(), np.empty(len(x))
        block = max(_LOGITS_AT_ONCE // len(bias), 64)
        for start in range(0, len(x), block):
            some = slice(start, start + block)
            scores[some] = fused_loss(x[some] @ self.weight.value.T, bias, targets[some])[0]
        return scores

    def _bias(self) -> Floats:
        bias = self.bias.value.copy()
        if self.never is not None:
            bias[self.never] = -np.inf
        return bias

    def _kept_rows(
        self, x: Floats, targets: ArrayLike, mask: Mask | None
    ) -> tuple[Mask, Floats, Ids]:
        """Padding is dropped before the product, so it costs nothing."""
        targets, weights = weigh_targets(x, len(self.weight.value), targets, mask)
        kept = weights > 0
        return kept, x[kept].astype(self.weight.value.dtype, copy=False), targets[kept]


def fused_loss(logits: Floats, bias: Floats, targets: Ids) -> tuple[Floats, Floats]:
    """Return log p of each target and d_bias, and overwrite the logits with their gradient."""
    if logits.shape != (len(targets), len(bias)):
        raise InputError(f"logits must have shape {(len(targets), len(bias))}, not {logits.shape}")
    log_probs, d_bias = np.empty(len(targets)), np.zeros_like(bias)
    softmax_loss(logits, bias, targets, log_probs, d_bias)
    return log_probs, d_bias


def unpack_rows(kept_rows: Floats, kept: Mask) -> Floats:
    """The inverse of `x[kept]`, with zeros in the other places."""
    x = np.zeros((*kept.shape, kept_rows.shape[-1]), kept_rows.dtype)
    x[kept] = kept_rows
    return x
