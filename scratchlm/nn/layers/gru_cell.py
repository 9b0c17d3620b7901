"""The gated recurrent unit (Cho et al., 2014), in the form that PyTorch uses."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, State
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.layers.sigmoid import sigmoid
from scratchlm.nn.parameter import Gradients


class GRUCellCache(NamedTuple):
    x: Floats
    h: Floats
    reset_gate: Floats
    update_gate: Floats
    candidate: Floats
    b_n: Floats


class GRUCell(Cell):
    """Two gates decide how much of the state to read, and how much of it to keep.

        a_r, a_u, a_n = x W_ihᵀ + b_ih, cut in three
        b_r, b_u, b_n = h W_hhᵀ + b_hh, cut in three
        r = σ(a_r + b_r)   u = σ(a_u + b_u)   n = tanh(a_n + r ⊙ b_n)
        h′ = u ⊙ h + (1 − u) ⊙ n

    Shapes: x (B, in), state (h,) with h (B, H) -> (h′,); W_ih (3H, in); W_hh (3H, H).
    Gradients:
        da_n = dh′ ⊙ (1 − u) ⊙ (1 − n²)   db_n = da_n ⊙ r   dr = da_n ⊙ b_n   du = dh′ ⊙ (h − n)
        dx = da W_ih   dh = db W_hh + dh′ ⊙ u

    Going back, one path multiplies dh only by u. While that gate stays open, it does not vanish.
    """

    gates = 3
    gate_names = ("reset_gate", "update_gate", "candidate")

    def forward(self, x: Floats, state: State) -> tuple[State, GRUCellCache]:
        (h,) = state
        a_r, a_u, a_n = np.split(x @ self.weight_ih.value.T + self.bias_ih.value, 3, axis=-1)
        b_r, b_u, b_n = np.split(h @ self.weight_hh.value.T + self.bias_hh.value, 3, axis=-1)
        reset_gate = sigmoid(a_r + b_r)
        update_gate = sigmoid(a_u + b_u)
        candidate = np.tanh(a_n + reset_gate * b_n)
        h_next = update_gate * h + (1 - update_gate) * candidate
        return (h_next,), GRUCellCache(x, h, reset_gate, update_gate, candidate, b_n)

    def backward(
        self, d_state: State, cache: GRUCellCache, grads: Gradients
    ) -> tuple[Floats, State]:
        (dh_next,) = d_state
        x, h, reset_gate, update_gate, candidate, b_n = cache
        da_n = dh_next * (1 - update_gate) * (1 - candidate**2)
        da_r = da_n * b_n * reset_gate * (1 - reset_gate)
        da_u = dh_next * (h - candidate) * update_gate * (1 - update_gate)
        da = np.concatenate([da_r, da_u, da_n], axis=-1)
        db = np.concatenate([da_r, da_u, da_n * reset_gate], axis=-1)
        grads.add(self.weight_ih, da.T @ x)
        grads.add(self.weight_hh, db.T @ h)
        grads.add(self.bias_ih, da.sum(axis=0))
        grads.add(self.bias_hh, db.sum(axis=0))
        return da @ self.weight_ih.value, (db @ self.weight_hh.value + dh_next * update_gate,)
