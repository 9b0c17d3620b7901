"""The head, with bias, softmax and gradient in one pass over the logits."""

from typing import Any

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids
from scratchlm.errors import InputError
from scratchlm.fused.kernels.softmax import log_softmax, softmax_loss
from scratchlm.fused.linear import FusedLinear
from scratchlm.fused.matmul import matmul
from scratchlm.fused.summing import column_sums, partial_sums
from scratchlm.nn.layer import is_patched, readable_class, runs_as
from scratchlm.nn.losses.softmax_head import SoftmaxCache, SoftmaxHead, unpack
from scratchlm.nn.losses.softmax_output import SoftmaxOutput
from scratchlm.nn.parameter import Gradients


class FusedSoftmaxHead(SoftmaxHead):
    """The same function as `SoftmaxHead`. The kernels overwrite the logits.

    Row n of d_logits is the row of errors times one number, −dℓₙ. That number can multiply the
    rows of x and of dx instead, which are much shorter, and so save a pass over (N, V).
    """

    def backward(self, d_log_probs: Floats, cache: SoftmaxCache, grads: Gradients) -> Floats:
        errors, linear = cache.errors, self.linear
        if grads.frees_caches:
            del cache.errors
        d_kept = d_log_probs.ravel() if len(errors) == cache.kept.size else d_log_probs[cache.kept]
        is_uniform = (
            len(d_kept) and d_kept[d_kept.argmin()] == d_kept[d_kept.argmax()]
        )  # As for a plain mean.
        factors: Any = -float(d_kept[0]) if is_uniform else -d_kept[:, None].astype(errors.dtype)
        if self.bias:
            grads.add(
                self.bias, factors * cache.summed_errors if is_uniform else factors[:, 0] @ errors
            )
        if linear is None:
            dx = factors * errors
        elif runs_as(linear, FusedLinear) and self._has_short_rows(cache.linear):
            dx = factors * linear.backward(errors, factors * cache.linear, grads)
        else:
            dx = linear.backward(factors * errors, cache.linear, grads)
        return unpack(dx, cache.kept)

    def log_probs(self, x: Floats) -> Floats:
        logits, _ = self._project(x)
        bias = self.full_bias().astype(logits.dtype).reshape(logits.shape[1])
        log_softmax(len(logits), logits.size, logits, bias)
        return logits

    def cross_entropy(
        self, logits: Floats, bias: Floats, targets: Ids
    ) -> tuple[Floats, Floats, Floats]:
        if logits.shape != (shape := (len(targets), len(bias))):
            raise InputError(f"logits must have shape {shape}, not {logits.shape}")
        bias = bias.astype(logits.dtype, copy=False)
        log_probs = np.empty(len(targets))
        sums = partial_sums(len(logits), (len(bias) if self.bias else 0,), bias.dtype)
        softmax_loss(len(sums), logits.size, logits, bias, targets, log_probs, sums)
        return log_probs, logits, column_sums(sums)  # Only a bias needs them.

    def matmul(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        return matmul(a, b, out=out)

    def _project(self, x: Floats) -> tuple[Floats, Cache]:
        """Only a twin's output is sure to be a new array, which nobody else is holding."""
        (logits, cache), linear = super()._project(x), self.linear
        if linear is None or readable_class(linear) is type(linear) or is_patched(linear):
            logits = logits.astype(np.result_type(logits, self.full_bias()), order="C")
        return logits, cache

    def _has_short_rows(self, x: Floats) -> bool:
        return x.shape[1] <= self.words and vars(self.linear)["bias"] is None


class FusedSoftmaxOutput(SoftmaxOutput, FusedSoftmaxHead):
    """The same function as `SoftmaxOutput`."""
