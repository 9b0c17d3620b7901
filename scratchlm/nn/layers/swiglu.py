"""The gated activation of Llama's feed-forward layers (Shazeer, 2020)."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class SwiGLU(Layer):
    """The first half of x is a gate g, which decides how much of the second half u gets through.

        y = swish(g) ⊙ u      swish(g) = g ⊙ σ(g), which is also called SiLU

    Shapes: x (..., 2F) -> y (..., F).
    Gradients: du = dy ⊙ swish(g), dg = dy ⊙ u ⊙ (σ(g) + swish(g) ⊙ (1 − σ(g))).
    """

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        gate, up = np.split(x, 2, axis=-1)
        return gate * _sigmoid(gate) * up, x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        gate, up = np.split(x, 2, axis=-1)
        opening = _sigmoid(gate)
        swish = gate * opening
        d_gate = dy * up * (opening + swish * (1 - opening))
        return np.concatenate([d_gate, dy * swish], axis=-1)


def _sigmoid(x: Floats) -> Floats:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))  # 1 / (1 + e⁻ˣ), with no overflow.
