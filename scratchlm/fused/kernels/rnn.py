"""The plain RNN's time loops. The equations are in `nn/layers/rnn_cell.py`.

The arguments are those of `kernels/lstm.py`, with z (T, B, H) and states (1, T + 1, B, H).
"""

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.packed import multiply
from scratchlm.fused.kernels.scalar import ONE, ZERO, tanh
from scratchlm.fused.kernels.thread_pool import share


@kernel
def step(
    t: int,
    z: Floats,
    bias: Floats,
    product: Floats,
    states: Floats,
    mask: Mask,
    start: int,
    end: int,
) -> None:
    """Given x W_ihᵀ in z[t] and h W_hhᵀ in product, write the next state."""
    for b in range(start, end):
        h, h_next, keep = states[0, t, b], states[0, t + 1, b], mask[t, b]
        for j in range(len(h)):
            h_next[j] = tanh(z[t, b, j] + product[b, j] + bias[j]) if keep else h[j]


@kernel
def forward(
    queue: Ids, z: Floats, bias: Floats, panels: Floats, product: Floats, states: Floats, mask: Mask
) -> None:
    """Every step in turn. `panels` is W_hhᵀ, packed."""
    for t in range(len(z)):
        multiply(queue, states[0, t], panels, product, t)
        job = jobs.bind(step, (t, z, bias, product, states, mask))
        share(queue, job, z.shape[1], z[t].nbytes)


@inline
def _step_backward(
    t: int,
    d_hs: Floats,
    d_state: Floats,
    dz: Floats,
    z: Floats,
    product: Floats,
    states: Floats,
    mask: Mask,
    start: int,
    end: int,
) -> None:
    n = d_hs.shape[2]
    for b in range(start, end):
        dh, h_next, keep = d_state[0, b], states[0, t + 1, b], mask[t, b]
        for j in range(n):
            dh[j] += d_hs[t, b, j] + product[b, j]
            dz[0, t, b, j] = dh[j] * (ONE - h_next[j] * h_next[j]) if keep else ZERO
            dh[j] = ZERO if keep else dh[j]


@kernel
def backward(
    queue: Ids,
    d_hs: Floats,
    d_state: Floats,
    dz: Floats,
    z: Floats,
    panels: Floats,
    product: Floats,
    states: Floats,
    mask: Mask,
) -> None:
    """Fill dz (1, T, B, H), and take d_state (1, B, H) from the last step back to the first."""
    for t in range(len(z) - 1, -1, -1):
        job = jobs.bind(_step_backward, (t, d_hs, d_state, dz, z, product, states, mask))
        share(queue, job, z.shape[1], z[t].nbytes)
        multiply(queue, dz[0, t], panels, product, t)
