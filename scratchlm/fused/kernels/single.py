"""One step of one sequence, as in generating text. NumPy's call overhead would dominate it."""

import numpy as np

from scratchlm._support.arrays import Floats, Mask, State
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import gru, lstm, rnn
from scratchlm.fused.kernels.matrices import affine


@inline
def _arguments(
    x: Floats, state: State, weight_ih: Floats, weight_hh: Floats, bias_ih: Floats, bias_hh: Floats
) -> tuple[Floats, Floats, Floats, Floats, Mask]:
    """What a cell's `step` kernel takes, for T = B = 1."""
    width, hidden = weight_hh.shape
    z, product = np.empty((1, 1, width), x.dtype), np.empty((1, width), x.dtype)
    states, mask = np.empty((2, 2, 1, hidden), x.dtype), np.empty((1, 1), np.bool_)
    mask[0, 0] = True
    for k in range(len(state)):
        for j in range(hidden):
            states[k, 0, 0, j] = state[k][0, j]
    affine(weight_ih, x, bias_ih, z[0])
    affine(weight_hh, states[0, 0], bias_hh, product)
    return z, np.zeros(4 * hidden, x.dtype), product, states, mask


@kernel
def lstm_step(x: Floats, state: State, parameters: tuple[Floats, Floats, Floats, Floats]) -> State:
    """The twin of `LSTMCell.forward`. Shape of x: (1, in)."""
    z, bias, product, states, mask = _arguments(x, state, *parameters)
    lstm.step(0, z, bias, product, states, mask, 0, 1)
    return states[0, 1], states[1, 1]


@kernel
def rnn_step(x: Floats, state: State, parameters: tuple[Floats, Floats, Floats, Floats]) -> State:
    """The twin of `RNNCell.forward`. Shape of x: (1, in)."""
    z, bias, product, states, mask = _arguments(x, state, *parameters)
    rnn.step(0, z, bias, product, states, mask, 0, 1)
    return (states[0, 1],)


@kernel
def gru_step(x: Floats, state: State, parameters: tuple[Floats, Floats, Floats, Floats]) -> State:
    """The twin of `GRUCell.forward`. Shape of x: (1, in)."""
    z, bias, product, states, mask = _arguments(x, state, *parameters)
    gru.step(0, z, bias, product, states, mask, 0, 1)
    return (states[0, 1],)
