"""The output layers, with bias, softmax, loss and gradient in one pass over the logits."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import InputError
from scratchlm.fused.kernels.products import NO_BIAS, linear
from scratchlm.fused.kernels.softmax import log_softmax, softmax_loss
from scratchlm.fused.kernels.teamwork import WEIGHTS_FOR_A_HELPER, work_queue
from scratchlm.fused.matmul import matmul
from scratchlm.nn.losses.quantized_output import QuantizedOutput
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

    _matmul = staticmethod(matmul)

    def _logits(self, x: Floats) -> Floats:
        # When generating, BLAS's own threads would spin against the helper of `work_queue`.
        weight = self.weight.value
        is_large = weight.size >= WEIGHTS_FOR_A_HELPER and weight.flags.c_contiguous
        if is_large and x.shape == (1, weight.shape[1]) and x.dtype == weight.dtype == np.float32:
            return linear(work_queue(weight.size), weight, None, NO_BIAS, x.copy())
        return super()._logits(x)


class FusedSampledSoftmaxOutput(FusedSoftmaxOutput, SampledSoftmaxOutput):
    """The same function as `SampledSoftmaxOutput`."""


class FusedQuantizedOutput(FusedSoftmaxLoss, QuantizedOutput):
    """The same function as `QuantizedOutput`."""
