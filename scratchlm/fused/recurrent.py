"""`RNN`, `GRU` and `LSTM`: the same function as `Recurrent(cell)`, arranged for speed.

Read the cells and `recurrent.py` in `nn/layers/` for the mathematics. Two things differ here.
Whatever does not depend on the previous step is one large product for all steps: x W_ihᵀ, and
every weight's gradient. What is left, the loop over time, runs in one compiled kernel.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Cache, Floats, Mask, State, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels import gru, lstm, rnn, single
from scratchlm.fused.kernels.packed import pack, product_buffer
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.lookup import Lookup, Projected
from scratchlm.fused.matmul import matmul, word_type
from scratchlm.fused.summing import add_product, column_sums
from scratchlm.nn.layer import is_patched, runs_as
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.layers.gru_cell import GRUCell
from scratchlm.nn.layers.lstm_cell import LSTMCell
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.layers.rnn_cell import RNNCell
from scratchlm.nn.parameter import Gradients


class FusedCache(NamedTuple):
    """For an LSTM, `gates` (T, B, 4H) is i, f, g, o, and `states` (2, T + 1, B, H) is h, c."""

    xs: Floats | Projected
    gates: Floats
    states: Floats
    mask: Mask


class FusedRecurrent(Recurrent):
    """What the three share. `Recurrent(layer.cell)` is the readable twin of each."""

    cell_type: ClassVar[type[Cell]]
    kernels: ModuleType
    single_step: Callable[..., State]
    separate_sums = False
    """Whether x W_ihᵀ and h W_hhᵀ are kept apart, so that each has a gradient of its own."""

    def __init__(self, inputs: int, hidden: int, rng: np.random.Generator | None = None) -> None:
        super().__init__(self.cell_type(inputs, hidden, rng))

    def uses_kernels(self) -> bool:
        """False if someone has changed the cell. The readable loop then runs, and calls it."""
        return runs_as(self.cell, self.cell_type) and not is_patched(Recurrent)

    def step(self, x: Floats, state: State) -> State:
        """For one step, packing the weights costs more than it saves."""
        if not self.uses_kernels():
            return super().step(x, state)
        cell = self.cell
        inputs, dtype = cell.weight_ih.value.shape[1], cell.weight_ih.value.dtype
        batch_of_one = [((1, inputs), dtype), *[((1, cell.hidden), dtype)] * cell.state_arrays]
        if [(array.shape, array.dtype) for array in (x, *state)] == batch_of_one:  # Its own kernel.
            parameters = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
            arrays = tuple(map(np.ascontiguousarray, (x, *state, *[p.value for p in parameters])))
            return self.single_step(arrays[0], arrays[1:-4], arrays[-4:])
        z = x.astype(dtype, copy=False) @ cell.weight_ih.value.T
        states = self._room_for_states(state, 1, len(z))
        product, mask = states[0, 0] @ cell.weight_hh.value.T, np.ones((1, len(z)), bool)
        self.kernels.step(0, z[None], self._bias(), product, states, mask, 0, len(z))
        return tuple(states[: cell.state_arrays, 1])

    def forward(
        self, xs: Floats | Lookup, state: State, mask: Mask | None = None
    ) -> tuple[tuple[Floats, State], Cache]:
        if not self.uses_kernels():
            return super().forward(np.asarray(xs), state, mask)
        cell = self.cell
        inputs: Floats | Projected
        if isinstance(xs, Lookup):
            z, inputs = xs.project(cell.weight_ih.value)
        else:
            inputs = xs.astype(cell.weight_ih.value.dtype, copy=False)
            z = matmul(rows(inputs), cell.weight_ih.value.T).reshape(*xs.shape[:-1], -1)
        steps, batch, _ = z.shape
        mask = np.ones((steps, batch), bool) if mask is None else np.ascontiguousarray(mask, bool)
        _require_shape("the mask", mask, (steps, batch))
        states = self._room_for_states(state, steps, batch)
        panels = pack(cell.weight_hh.value.T, word_type(z.dtype))
        queue, product = work_queue(batch * panels.size), product_buffer(batch, panels)
        self.kernels.forward(queue, z, self._bias(), panels, product, states, mask)
        last = tuple(states[: cell.state_arrays, -1])
        return (states[0, 1:], last), FusedCache(inputs, z, states, mask)

    def backward(
        self, d_output: tuple[Floats, State], cache: Cache, grads: Gradients
    ) -> tuple[Floats, State]:
        if not isinstance(cache, FusedCache):
            return super().backward(d_output, cache, grads)
        cell, (xs, z, states, mask) = self.cell, cache
        d_hs = np.ascontiguousarray(d_output[0], z.dtype)
        d_state = np.array(d_output[1], z.dtype, order="C")
        _require_shape("the outputs' gradient", d_hs, states[0, 1:].shape)
        _require_shape("the state's gradient", d_state, states[: cell.state_arrays, 0].shape)
        dz = np.empty((1 + self.separate_sums, *z.shape), z.dtype)
        panels = pack(cell.weight_hh.value, word_type(z.dtype))
        queue, product = work_queue(z.shape[1] * panels.size), product_buffer(z.shape[1], panels)
        self.kernels.backward(queue, d_hs, d_state, dz, z, panels, product, states, mask)
        d_state[0] += product[:, : cell.hidden]
        dz_of_state, dz = rows(dz[-1]), rows(dz[0])
        add_product(grads, cell.weight_hh, dz_of_state.T, rows(states[0, :-1]))
        if isinstance(xs, Projected):
            d_xs, d_weight, d_bias = xs.backward(dz, cell.weight_ih.value)
            grads.add(cell.weight_ih, d_weight)
        else:
            d_xs = matmul(dz, cell.weight_ih.value).reshape(xs.shape)
            add_product(grads, cell.weight_ih, dz.T, rows(xs))
            d_bias = column_sums(dz)
        grads.add(cell.bias_ih, d_bias)
        grads.add(cell.bias_hh, column_sums(dz_of_state) if self.separate_sums else d_bias)
        return d_xs, tuple(d_state)

    def activations(self, cache: Cache) -> dict[str, Floats]:
        if not isinstance(cache, FusedCache):
            return super().activations(cache)
        gates = np.split(cache.gates[:, 0], self.cell.gates, axis=-1)
        states = zip(self.cell.state_names, cache.states[:, 1:, 0], strict=False)
        return dict(zip(self.cell.gate_names or (), gates, strict=False)) | dict(states)

    def _bias(self) -> Floats:
        return self.cell.bias_ih.value + self.cell.bias_hh.value

    def _room_for_states(self, first: State, steps: int, batch: int) -> Floats:
        cell = self.cell
        shape = (cell.state_arrays + self.separate_sums, steps + 1, batch, cell.hidden)
        states = np.empty(shape, cell.weight_hh.value.dtype)
        given = states[: cell.state_arrays, 0]
        given[...] = _require_shape("the state", np.array(first), given.shape)
        return states


class RNN(FusedRecurrent):
    """`Recurrent(RNNCell(inputs, hidden))`, fused."""

    cell_type = RNNCell
    kernels = rnn
    single_step = staticmethod(single.rnn_step)


class LSTM(FusedRecurrent):
    """`Recurrent(LSTMCell(inputs, hidden))`, fused."""

    cell_type = LSTMCell
    kernels = lstm
    single_step = staticmethod(single.lstm_step)


class GRU(FusedRecurrent):
    """`Recurrent(GRUCell(inputs, hidden))`, fused."""

    cell_type = GRUCell
    kernels = gru
    single_step = staticmethod(single.gru_step)
    separate_sums = True

    def _bias(self) -> Floats:
        of_input, of_state, gates = (
            self.cell.bias_ih.value,
            self.cell.bias_hh.value,
            2 * self.cell.hidden,
        )
        return np.concatenate([super()._bias()[:gates], of_input[gates:], of_state[gates:]])


def _require_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array
