"""Elman's recurrent cell."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, State
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.parameter import Gradients


class RNNCellCache(NamedTuple):
    x: Floats
    h: Floats
    h_next: Floats


class RNNCell(Cell):
    """h′ = tanh z, where z = x W_ihᵀ + b_ih + h W_hhᵀ + b_hh.

    Shapes: x (B, in), state (h,) with h (B, H) -> (h′,).
    Gradients: dz = dh′ ⊙ (1 − h′²), dx = dz W_ih, dh = dz W_hh.

    Each step back multiplies by W_hh and by a slope below 1, so gradients vanish or explode.
    """

    gate_names = ()

    def forward(self, x: Floats, state: State) -> tuple[State, RNNCellCache]:
        (h,) = state
        h_next = np.tanh(self.project(x, h))
        return (h_next,), RNNCellCache(x, h, h_next)

    def backward(
        self, d_state: State, cache: RNNCellCache, grads: Gradients
    ) -> tuple[Floats, State]:
        (dh_next,) = d_state
        dz = dh_next * (1 - cache.h_next**2)
        dx, dh = self.project_backward(dz, cache.x, cache.h, grads)
        return dx, (dh,)
