"""The LSTM's time loops. The equations are in `nn/layers/lstm_cell.py`.

Shapes: z (T, B, 4H); states (2, T + 1, B, H), h and then c, from the given state on;
mask (T, B); product (B, at least 4H or H) is scratch space. Each inner loop touches few arrays,
since the compiler vectorises a loop only if it can cheaply rule out their overlapping.
The team shares a step's product by columns, and then its gates by rows, from `start` to `end`.
"""

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.packed import multiply
from scratchlm.fused.kernels.scalar import ONE, sigmoid, tanh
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
    """Given x W_ihᵀ in z[t] and h W_hhᵀ in product, leave the gates in z[t], and the next state."""
    n = states.shape[3]
    for b in range(start, end):
        h_next, c, c_next = states[0, t + 1, b], states[1, t, b], states[1, t + 1, b]
        if not mask[t, b]:
            for j in range(n):
                h_next[j], c_next[j] = states[0, t, b, j], c[j]
            continue
        for j in range(4 * n):
            z[t, b, j] += product[b, j] + bias[j]
        gates = z[t, b]
        input_gate, forget_gate = gates[:n], gates[n : 2 * n]
        candidate, output_gate = gates[2 * n : 3 * n], gates[3 * n :]
        for j in range(2 * n):  # The input and forget gates lie side by side.
            gates[j] = sigmoid(gates[j])
        for j in range(n):
            candidate[j] = tanh(candidate[j])
            c_next[j] = forget_gate[j] * c[j] + input_gate[j] * candidate[j]
        for j in range(n):
            output_gate[j] = sigmoid(output_gate[j])
            h_next[j] = output_gate[j] * tanh(c_next[j])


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
        dh, d_cell, gates, d = d_state[0, b], d_state[1, b], z[t, b], dz[0, t, b]
        for j in range(n):
            dh[j] += d_hs[t, b, j] + product[b, j]
        if not mask[t, b]:
            for j in range(4 * n):
                d[j] = 0
            continue
        input_gate, forget_gate = gates[:n], gates[n : 2 * n]
        candidate, output_gate = gates[2 * n : 3 * n], gates[3 * n :]
        dz_i, dz_f, dz_g, dz_o = d[:n], d[n : 2 * n], d[2 * n : 3 * n], d[3 * n :]
        c, c_next = states[1, t, b], states[1, t + 1, b]
        for j in range(n):
            squashed, o, dh_next = tanh(c_next[j]), output_gate[j], dh[j]
            dz_o[j] = dh_next * squashed * o * (ONE - o)
            d_cell[j] += dh_next * o * (ONE - squashed * squashed)
        for j in range(n):
            i, g, dc = input_gate[j], candidate[j], d_cell[j]
            dz_i[j] = dc * g * i * (ONE - i)
            dz_g[j] = dc * i * (ONE - g * g)
        for j in range(n):
            f, dc = forget_gate[j], d_cell[j]
            dz_f[j] = dc * c[j] * f * (ONE - f)
            d_cell[j] = dc * f
        for j in range(n):
            dh[j] = 0  # All of it goes back through the product.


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
    """Fill dz (1, T, B, 4H), and take d_state (2, B, H) from the last step back to the first.

    `panels` is W_hh, packed, and z holds the gates. The gradient of h is kept in two parts, which
    the caller adds: d_state[0], and `product`, which starts as zeros.
    """
    for t in range(len(z) - 1, -1, -1):
        job = jobs.bind(_step_backward, (t, d_hs, d_state, dz, z, product, states, mask))
        share(queue, job, z.shape[1], z[t].nbytes)
        multiply(queue, dz[0, t], panels, product, t)
