"""`RNN` and `LSTM`: the same function as `Recurrent(cell)`, arranged for speed.

Read `rnn_cell.py`, `lstm_cell.py` and `recurrent.py` for the mathematics. Two things differ here.
Whatever does not depend on the previous step is one large product for all steps: x W_ihᵀ, and
every weight's gradient. What is left, the loop over time, runs in one compiled kernel.
"""

from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Mask, State, rows
from scratchlm.errors import InputError
from scratchlm.nn.cell import Cell
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.kernels import lstm, rnn
from scratchlm.nn.kernels.packed import pack, product_buffer
from scratchlm.nn.lstm_cell import LSTMCell
from scratchlm.nn.recurrent import Recurrent
from scratchlm.nn.rnn_cell import RNNCell


class FusedCache(NamedTuple):
    """For an LSTM, `gates` (T, B, 4H) is i, f, g, o, and `states` (2, T + 1, B, H) is h, c."""

    xs: Floats
    gates: Floats
    states: Floats
    mask: Mask


class FusedRecurrent(Recurrent):
    """What `RNN` and `LSTM` share. `Recurrent(layer.cell)` is the readable twin of either."""

    cell_type: ClassVar[type[Cell]]
    kernels: ClassVar[ModuleType]

    def __init__(self, inputs: int, hidden: int, rng: np.random.Generator | None = None) -> None:
        super().__init__(self.cell_type(inputs, hidden, rng))

    def forward(
        self, xs: Floats, state: State, mask: Mask | None = None
    ) -> tuple[tuple[Floats, State], FusedCache]:
        cell, weight_hh = self.cell, self.cell.weight_hh.value
        steps, batch, _ = xs.shape
        xs = xs.astype(weight_hh.dtype, copy=False)
        mask = np.ones((steps, batch), bool) if mask is None else np.ascontiguousarray(mask, bool)
        _require_shape("the mask", mask, (steps, batch))
        states = np.empty((cell.state_arrays, steps + 1, batch, cell.hidden), xs.dtype)
        states[:, 0] = _require_shape("the state", np.asarray(state), states[:, 0].shape)
        z = (rows(xs) @ cell.weight_ih.value.T).reshape(steps, batch, -1)
        bias = cell.bias_ih.value + cell.bias_hh.value
        if steps == 1:  # When generating, packing would cost more than it saves.
            self.kernels.step(0, z, bias, states[0, 0] @ weight_hh.T, states, mask)
        else:
            panels = pack(weight_hh.T)
            self.kernels.forward(z, bias, panels, product_buffer(batch, panels), states, mask)
        return (states[0, 1:], tuple(states[:, -1])), FusedCache(xs, z, states, mask)

    def backward(
        self, d_output: tuple[Floats, State], cache: FusedCache, grads: Gradients
    ) -> tuple[Floats, State]:
        cell, (xs, z, states, mask) = self.cell, cache
        d_hs = np.ascontiguousarray(d_output[0], z.dtype)
        d_state = np.array(d_output[1], z.dtype, order="C")
        _require_shape("the outputs' gradient", d_hs, states[0, 1:].shape)
        _require_shape("the state's gradient", d_state, states[:, 0].shape)
        dz, panels = np.empty_like(z), pack(cell.weight_hh.value)
        product = product_buffer(z.shape[1], panels)
        self.kernels.backward(d_hs, d_state, dz, z, panels, product, states, mask)
        d_bias = rows(dz).sum(axis=0)
        grads.add(cell.weight_ih, rows(dz).T @ rows(xs))
        grads.add(cell.weight_hh, rows(dz).T @ rows(states[0, :-1]))
        grads.add(cell.bias_ih, d_bias)
        grads.add(cell.bias_hh, d_bias)
        return (rows(dz) @ cell.weight_ih.value).reshape(xs.shape), tuple(d_state)


class RNN(FusedRecurrent):
    """`Recurrent(RNNCell(inputs, hidden))`, fused."""

    cell_type = RNNCell
    kernels = rnn


class LSTM(FusedRecurrent):
    """`Recurrent(LSTMCell(inputs, hidden))`, fused."""

    cell_type = LSTMCell
    kernels = lstm


def _require_shape(name: str, array: Floats, shape: tuple[int, ...]) -> Floats:
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array
