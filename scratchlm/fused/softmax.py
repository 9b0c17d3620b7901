"""The output layers, with bias, softmax, loss and gradient in one pass over the logits."""

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.fused.kernels.softmax import log_softmax, softmax_loss
from scratchlm.nn.losses.sampled_softmax import SampledSoftmaxOutput
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.nn.losses.softmax_output import SoftmaxOutput


class FusedSoftmaxLoss(SoftmaxLoss):
    """The same function as `SoftmaxLoss`. The kernels overwrite the logits."""

    def log_probs(self, x: Floats) -> Floats:
        logits = self._logits(x)
        log_softmax(logits, self._bias().astype(logits.dtype, copy=False).reshape(logits.shape[1]))
        return logits

    def _cross_entropy(
        self, logits: Floats, bias: Floats, targets: Ids
    ) -> tuple[Floats, Floats, Floats]:
        if logits.shape != (shape := (len(targets), len(bias))):
            raise InputError(f"logits must have shape {shape}, not {logits.shape}")
        bias = bias.astype(logits.dtype, copy=False)
        log_probs, d_bias = np.empty(len(targets)), np.zeros_like(bias)
        softmax_loss(logits, bias, targets, log_probs, d_bias)
        return log_probs, logits, d_bias


class FusedSoftmaxOutput(FusedSoftmaxLoss, SoftmaxOutput):
    """The same function as `SoftmaxOutput`."""


class FusedSampledSoftmaxOutput(FusedSoftmaxLoss, SampledSoftmaxOutput):
    """The same function as `SampledSoftmaxOutput`."""
