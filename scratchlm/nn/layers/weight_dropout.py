"""Dropout on the recurrent weights (Merity, Keskar and Socher, 2017)."""

import copy
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Mask, State
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.parameter import Gradients, Parameter


class WeightDropoutCache(NamedTuple):
    """`layer` is the copy that ran, and `weight` is the W_hh of the original."""

    layer: Recurrent
    weight: Parameter | None
    scale: Floats | None
    inner: Cache


class WeightDropout(Layer):
    """Runs a recurrent layer with W′ = dropout(W_hh) in the place of W_hh.

    Dropping part of the state at each step would wipe its memory. One mask on the weights lasts
    the whole sequence, and leaves the loop over time as it is.

    Shapes: those of `Recurrent`.
    Gradients: dW_hh is dW′, back through the dropout.
    """

    def __init__(self, p: float) -> None:
        self.dropout = Dropout(p)

    def forward(
        self,
        layer: Recurrent,
        xs: Floats,
        state: State,
        mask: Mask | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[tuple[Floats, State], WeightDropoutCache]:
        weight, scale = None, None
        if rng is not None and self.dropout.p:
            weight = layer.cell.weight_hh
            dropped, scale = self.dropout.forward(weight.value, rng)
            layer = copy.copy(layer)  # Other threads are using the layer itself.
            layer.cell = copy.copy(layer.cell)
            layer.cell.weight_hh = Parameter(dropped)
        output, cache = layer.forward(xs, state, mask)
        return output, WeightDropoutCache(layer, weight, scale, cache)

    def backward(
        self, d_output: tuple[Floats, State], cache: WeightDropoutCache, grads: Gradients
    ) -> tuple[Floats, State]:
        layer, weight, scale, inner = cache
        d_inputs = layer.backward(d_output, inner, grads)
        if weight and layer.cell.weight_hh in grads.dense:
            d_dropped = grads.dense.pop(layer.cell.weight_hh)
            grads.add(weight, self.dropout.backward(d_dropped, scale, grads))
        return d_inputs
