"""From scores to log-probabilities."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_head import log_softmax
from scratchlm.nn.parameter import Gradients


class LogSoftmax(Layer):
    """y = x − log Σⱼ exp xⱼ, over the last axis.

    Shapes: x (..., V) -> y (..., V).
    Gradients: dx = dy − p Σⱼ dyⱼ, where p = eʸ is the softmax.
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = log_softmax(x)
        return y, y

    def backward(self, dy: Floats, y: Floats, grads: Gradients) -> Floats:
        return dy - np.exp(y) * dy.sum(axis=-1, keepdims=True)
