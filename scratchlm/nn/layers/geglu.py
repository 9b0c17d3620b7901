"""The gated activation of Gemma's feed-forward layers (Shazeer, 2020)."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.parameter import Gradients


class GeGLU(Layer):
    """y = GELU(g) ⊙ u, for the two halves g and u of x. It is `SwiGLU` with another gate.

    Shapes: x (..., 2F) -> y (..., F).
    Gradients: du = dy ⊙ GELU(g), and dg is dy ⊙ u, back through the GELU.
    """

    def __init__(self) -> None:
        self.gelu = GELU()

    def forward(self, x: Floats) -> tuple[Floats, Cache]:
        gate, up = np.split(x, 2, axis=-1)
        opening, gelu_cache = self.gelu.forward(gate)
        return opening * up, (opening, up, gelu_cache)

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        opening, up, gelu_cache = cache
        d_gate = self.gelu.backward(dy * up, gelu_cache, grads)
        return np.concatenate([d_gate, dy * opening], axis=-1)
