"""The embedding's scatter-add, and the optimisers' updates, each in one pass over memory.

Row i of the gradient (N, D) belongs to row ids[i] of the other arrays (V, D). `scalars` holds
the hyperparameters, in the arrays' own dtype. The equations are in `nn/optimizers/`.
"""

import math

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ONE, ZERO, flushed


@kernel
def scatter_add(total: Floats, ids: Ids, gradient: Floats) -> None:
    """The twin of `np.add.at(total, ids, gradient)`."""
    for i in range(len(ids)):
        row = total[ids[i]]
        for j in range(len(row)):
            row[j] += gradient[i, j]


@kernel
def sgd(ids: Ids, gradient: Floats, scalars: Floats, weights: Floats, velocity: Floats) -> None:
    """Clip, decay and step. `velocity` is not touched unless there is momentum."""
    scale, lr, decay, momentum = scalars[0], scalars[1], scalars[2], scalars[3]
    for i in range(len(ids)):
        w, g = weights[ids[i]], gradient[i]
        if momentum == ZERO:
            for j in range(len(w)):
                w[j] -= lr * (scale * g[j] + decay * w[j])
        else:
            v = velocity[ids[i]]
            for j in range(len(w)):
                v[j] = flushed(momentum * v[j] + scale * g[j] + decay * w[j])
                w[j] -= lr * v[j]


@kernel
def adam(
    ids: Ids, gradient: Floats, scalars: Floats, weights: Floats, mean: Floats, square: Floats
) -> None:
    """Clip, decay and step."""
    scale, lr, decay, epsilon = scalars[0], scalars[1], scalars[2], scalars[3]
    beta1, beta2, unbias1, unbias2 = scalars[4], scalars[5], scalars[6], scalars[7]
    for i in range(len(ids)):
        w, m, v = weights[ids[i]], mean[ids[i]], square[ids[i]]
        for j in range(len(w)):
            g = scale * gradient[i, j]
            m_next = flushed(beta1 * m[j] + (ONE - beta1) * g)
            v_next = flushed(beta2 * v[j] + (ONE - beta2) * g * g)
            w[j] -= lr * (m_next * unbias1 / (math.sqrt(v_next * unbias2) + epsilon) + decay * w[j])
            m[j], v[j] = m_next, v_next
