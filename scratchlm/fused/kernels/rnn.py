"""The plain RNN's time loops. The equations are in `nn/layers/rnn_cell.py`.

The arguments are those of `kernels/lstm.py`, with z (T, B, H) and states (1, T + 1, B, H).
"""

from scratchlm._support.arrays import Floats, Mask
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.packed import multiply
from scratchlm.fused.kernels.scalar import ONE, ZERO, tanh


@kernel
def step(t: int, z: Floats, bias: Floats, product: Floats, states: Floats, mask: Mask) -> None:
    """Given x W_ihᵀ in z[t] and h W_hhᵀ in product, write the next state."""
    for b in range(z.shape[1]):
        h, h_next, keep = states[0, t, b], states[0, t + 1, b], mask[t, b]
        for j in range(len(h)):
            h_next[j] = tanh(z[t, b, j] + product[b, j] + bias[j]) if keep else h[j]


@kernel
def forward(
    z: Floats, bias: Floats, panels: Floats, product: Floats, states: Floats, mask: Mask
) -> None:
    """Every step in turn. `panels` is W_hhᵀ, packed."""
    for t in range(len(z)):
        multiply(states[0, t], panels, product, t)
        step(t, z, bias, product, states, mask)


@kernel
def backward(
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
    steps, batch, n = d_hs.shape
    for t in range(steps - 1, -1, -1):
        for b in range(batch):
            dh, h_next, keep = d_state[0, b], states[0, t + 1, b], mask[t, b]
            for j in range(n):
                dh[j] += d_hs[t, b, j]
                dz[0, t, b, j] = dh[j] * (ONE - h_next[j] * h_next[j]) if keep else ZERO
        multiply(dz[0, t], panels, product, t)
        for b in range(batch):
            if mask[t, b]:
                for j in range(n):
                    d_state[0, b, j] = product[b, j]
