"""Attention with its softmax in a kernel. The mathematics is in `attention.py`."""

from scratchlm._arrays import Floats, Mask, rows
from scratchlm.fused.kernels.softmax import masked_softmax, softmax_backward
from scratchlm.nn.layers.attention import Attention


class FusedAttention(Attention):
    """The same function as `Attention`."""

    def _softmax(self, scores: Floats, visible: Mask) -> Floats:
        weights = rows(scores)
        masked_softmax(weights, rows(visible))
        return weights.reshape(scores.shape)

    def _softmax_backward(self, d_weights: Floats, weights: Floats) -> Floats:
        d_scores = d_weights.reshape(rows(weights).shape)
        softmax_backward(d_scores, rows(weights))
        return d_scores.reshape(weights.shape)
