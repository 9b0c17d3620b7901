"""The GRU's time loops. The equations are in `nn/layers/gru_cell.py`.

The arguments are those of `lstm.py`, with z (T, B, 3H). The bias (4H,) is that of a + b for the
two gates, then a_n's, and then b_n's. After h, `states` (2, T + 1, B, H) keeps each step's b_n.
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
    bias_a, bias_b = bias[2 * n : 3 * n], bias[3 * n :]
    for b in range(start, end):
        h, h_next = states[0, t, b], states[0, t + 1, b]
        if not mask[t, b]:
            for j in range(n):
                h_next[j] = h[j]
            continue
        gates, from_state = z[t, b], product[b]
        reset_gate, update_gate, candidate = gates[:n], gates[n : 2 * n], gates[2 * n :]
        b_n, unbiased = states[1, t, b], from_state[2 * n :]
        for j in range(2 * n):  # The two gates lie side by side.
            gates[j] = sigmoid(gates[j] + from_state[j] + bias[j])
        for j in range(n):
            b_n[j] = unbiased[j] + bias_b[j]
        for j in range(n):
            candidate[j] = tanh(candidate[j] + bias_a[j] + reset_gate[j] * b_n[j])
        for j in range(n):
            h_next[j] = candidate[j] + update_gate[j] * (h[j] - candidate[j])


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
        dh, gates, da, db = d_state[0, b], z[t, b], dz[0, t, b], dz[1, t, b]
        for j in range(n):
            dh[j] += d_hs[t, b, j] + product[b, j]
        if not mask[t, b]:
            for j in range(3 * n):
                da[j] = db[j] = 0
            continue
        reset_gate, update_gate, candidate = gates[:n], gates[n : 2 * n], gates[2 * n :]
        da_r, da_u, da_n, db_n = da[:n], da[n : 2 * n], da[2 * n :], db[2 * n :]
        h, b_n = states[0, t, b], states[1, t, b]
        for j in range(n):
            u, c, dh_next = update_gate[j], candidate[j], dh[j]
            da_n[j] = dh_next * (ONE - u) * (ONE - c * c)
            da_u[j] = dh_next * (h[j] - c) * u * (ONE - u)
        for j in range(n):
            r, d = reset_gate[j], da_n[j]
            db_n[j] = d * r
            da_r[j] = d * b_n[j] * r * (ONE - r)
        for j in range(n):
            dh[j] *= update_gate[j]
        for j in range(2 * n):
            db[j] = da[j]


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
    """Fill dz (2, T, B, 3H) with da and db, and take d_state (1, B, H) back to the first step."""
    for t in range(len(z) - 1, -1, -1):
        job = jobs.bind(_step_backward, (t, d_hs, d_state, dz, z, product, states, mask))
        share(queue, job, z.shape[1], z[t].nbytes)
        multiply(queue, dz[1, t], panels, product, t)
