"""Sums of gradients, and the optimisers' updates, each in one pass over memory.

An update takes flat arrays in pieces of `width` entries. Piece i of the gradient belongs to piece
ids[i] of the other arrays, or to piece i if `ids` is empty. `scalars` holds the hyperparameters,
in the arrays' own dtype. The equations are in `nn/optimizers/`.
"""

import math

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels.scalar import ONE, flushed
from scratchlm.fused.kernels.thread_pool import shared

PIECE, STRIP = 4096, 64
"""How many entries of a flat array, and how many columns of a matrix, make one item of a loop."""


@kernel
def scatter_add(total: Floats, ids: Ids, gradient: Floats) -> None:
    """The twin of `np.add.at(total, ids, gradient)`."""
    for i in range(len(ids)):
        row = total[ids[i]]
        for j in range(len(row)):
            row[j] += gradient[i, j]


@shared
def add_rows(x: Floats, total: Floats, start: int, end: int) -> None:
    """total += Σₙ x[n]. An item is a `STRIP`. Shapes: x (N, D), total (D,)."""
    sums = total[start * STRIP : end * STRIP]
    for n in range(len(x)):
        row = x[n, start * STRIP :]
        for j in range(len(sums)):
            sums[j] += row[j]


@shared
def sum_squares(x: Floats, sums: Floats, start: int, end: int) -> None:
    """Write the sum of the squares in each `PIECE` of a flat array."""
    for i in range(start, end):
        piece, total = _piece(x, i, PIECE), x.dtype.type(0)
        for j in range(len(piece)):
            total += piece[j] * piece[j]
        sums[i] = total


@inline
def _piece(x: Floats, i: int, width: int) -> Floats:
    return x[i * width : (i + 1) * width]


@shared
def sgd(
    ids: Ids,
    width: int,
    gradient: Floats,
    scalars: Floats,
    arrays: tuple[Floats, ...],
    start: int,
    end: int,
) -> None:
    """Clip, decay and step. `arrays` has the weights, and with momentum also their velocity."""
    scale, lr, decay, momentum = scalars[0], scalars[1], scalars[2], scalars[3]
    for i in range(start, end):
        place = ids[i] if len(ids) else i
        g, w = _piece(gradient, i, width), _piece(arrays[0], place, width)
        if len(arrays) == 1:
            for j in range(len(w)):
                w[j] -= lr * (scale * g[j] + decay * w[j])
        else:
            v = _piece(arrays[-1], place, width)
            for j in range(len(w)):
                v[j] = flushed(momentum * v[j] + scale * g[j] + decay * w[j])
                w[j] -= lr * v[j]


@shared
def adam(
    ids: Ids,
    width: int,
    gradient: Floats,
    scalars: Floats,
    arrays: tuple[Floats, ...],
    start: int,
    end: int,
) -> None:
    """Clip, decay and step. `arrays` has the weights, and the means of g and of g ⊙ g."""
    scale, lr, decay, epsilon = scalars[0], scalars[1], scalars[2], scalars[3]
    beta1, beta2, unbias1, unbias2 = scalars[4], scalars[5], scalars[6], scalars[7]
    for i in range(start, end):
        place = ids[i] if len(ids) else i
        unclipped, w = _piece(gradient, i, width), _piece(arrays[0], place, width)
        m, v = _piece(arrays[1], place, width), _piece(arrays[2], place, width)
        for j in range(len(w)):
            g = scale * unclipped[j]
            m_next = flushed(beta1 * m[j] + (ONE - beta1) * g)
            v_next = flushed(beta2 * v[j] + (ONE - beta2) * g * g)
            w[j] -= lr * (m_next * unbias1 / (math.sqrt(v_next * unbias2) + epsilon) + decay * w[j])
            m[j], v[j] = m_next, v_next
