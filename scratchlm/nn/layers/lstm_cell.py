"""The long short-term memory cell."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, State
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.layers.sigmoid import sigmoid
from scratchlm.nn.parameter import Gradients


class LSTMCellCache(NamedTuple):
    x: Floats
    h: Floats
    c: Floats
    input_gate: Floats
    forget_gate: Floats
    candidate: Floats
    output_gate: Floats
    squashed: Floats


class LSTMCell(Cell):
    """A memory c, and three gates that decide what to forget, to write and to show.

        z_i, z_f, z_g, z_o = x W_ihᵀ + b_ih + h W_hhᵀ + b_hh, cut in four
        i = σ(z_i)   f = σ(z_f)   g = tanh z_g   o = σ(z_o)
        c′ = f ⊙ c + i ⊙ g
        h′ = o ⊙ tanh c′

    Shapes: x (B, in), state (h, c), both (B, H) -> (h′, c′); W_ih (4H, in); W_hh (4H, H).
    Gradients: c′ reaches the loss both directly and through h′, so
        d_cell = dc′ + dh′ ⊙ o ⊙ (1 − tanh² c′)
        di = d_cell ⊙ g   df = d_cell ⊙ c   dg = d_cell ⊙ i   do = dh′ ⊙ tanh c′   dc = d_cell ⊙ f

    Going back, dc is multiplied only by f. While that gate stays open, it does not vanish.
    """

    gates = 4
    state_arrays = 2
    state_names = ("hidden", "cell")
    gate_names = ("input_gate", "forget_gate", "candidate", "output_gate")

    def forward(self, x: Floats, state: State) -> tuple[State, LSTMCellCache]:
        h, c = state
        z_i, z_f, z_g, z_o = np.split(self.project(x, h), 4, axis=-1)
        input_gate = sigmoid(z_i)
        forget_gate = sigmoid(z_f)
        candidate = np.tanh(z_g)
        output_gate = sigmoid(z_o)
        c_next = forget_gate * c + input_gate * candidate
        squashed = np.tanh(c_next)
        h_next = output_gate * squashed
        cache = LSTMCellCache(x, h, c, input_gate, forget_gate, candidate, output_gate, squashed)
        return (h_next, c_next), cache

    def backward(
        self, d_state: State, cache: LSTMCellCache, grads: Gradients
    ) -> tuple[Floats, State]:
        dh_next, dc_next = d_state
        x, h, c, input_gate, forget_gate, candidate, output_gate, squashed = cache
        d_cell = dc_next + dh_next * output_gate * (1 - squashed**2)
        dz_i = d_cell * candidate * input_gate * (1 - input_gate)
        dz_f = d_cell * c * forget_gate * (1 - forget_gate)
        dz_g = d_cell * input_gate * (1 - candidate**2)
        dz_o = dh_next * squashed * output_gate * (1 - output_gate)
        dz = np.concatenate([dz_i, dz_f, dz_g, dz_o], axis=-1)
        dx, dh = self.project_backward(dz, x, h, grads)
        return dx, (dh, d_cell * forget_gate)
