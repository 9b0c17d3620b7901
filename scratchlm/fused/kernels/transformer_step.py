"""New tokens of several texts through all of a transformer's blocks: one step, or a prompt.

The blocks come as a program, which is a table with one operation in each row. So the kernel knows
the layers, and no architecture. The weights push Python's own data out of the cache, so for a
single token even one call for each block would take a fifth of the time.
"""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs, low_rank
from scratchlm.fused.kernels.activations import gelu, swiglu
from scratchlm.fused.kernels.cached_attention import attend
from scratchlm.fused.kernels.exact_gelu import exact_gelu
from scratchlm.fused.kernels.norms import Norm, normalize_rows
from scratchlm.fused.kernels.products import (
    MISFIT,
    WORK_OF_A_NUMBER,
    Weights,
    product,
    share_coarsely,
)

NORMALIZE, MULTIPLY, ADD_LOW_RANK, ATTEND, GELU, EXACT_GELU, GEGLU, SWIGLU = range(8)
"""These operations replace x with a layer's output."""

END_BRANCH, END_STAGE = 8, 9
"""The first adds x to the stage's total, and the second makes that total the residual stream."""

ROW_LENGTH = 48
"""A row has the operation, and then room for its arguments."""


@kernel
def save_arguments(arguments: tuple[object, ...], row: Ids) -> None:
    """Write an operation's arguments into its row. The caller must keep their arrays alive."""
    jobs.save(arguments, row[1:])


@kernel
def run_blocks(
    queue: Ids, x: Floats, texts: Ids, rotations: Floats, weights: Weights, program: Ids
) -> Floats:
    """The last block's output. `weights` only gives the format, which all the products share.

    `attend` explains `texts`. Each attention layer names its own part of `rotations`.
    Shapes: x (B T, D) -> (B T, D).
    """
    stream = total = multiplied = x
    norm = x[0], x[0], 0.0, False  # Only the types of these two matter.
    attention = (0, 0, 0, 0, 0.0, norm, norm), 0, 0
    for row in program:
        operation, arguments = row[0], row[1:]
        if operation == NORMALIZE:
            x = _normalize(queue, x, jobs.restore(norm, arguments))
        elif operation == MULTIPLY:
            multiplied, x = x, product(queue, jobs.restore(weights, arguments), x)
        elif operation == ADD_LOW_RANK:
            a, b = jobs.restore((x, x), arguments)
            low_rank.forward(queue, multiplied, a, b, x)
        elif operation == ATTEND:
            heads, first, pairs = jobs.restore(attention, arguments)
            rotation = rotations[2 * len(x) * first : 2 * len(x) * (first + pairs)]
            x = attend(queue, x, heads, texts, rotation.reshape(2, len(x), pairs))
            for b in range(len(texts)):  # The next layer's buffer follows this one's.
                texts[b, 0] += 2 * heads[1] * texts[b, 1] * heads[2] * x.itemsize
        elif operation == END_BRANCH:
            total, x = _add(queue, total, x), stream
        elif operation == END_STAGE:
            x = stream = total
        else:
            x = _activate(queue, x, operation)
    return x


@inline
def _normalize(queue: Ids, x: Floats, norm: Norm) -> Floats:
    if len(norm[0]) != x.shape[1]:
        raise ValueError(MISFIT)
    y = np.empty_like(x)
    job = jobs.bind(_normalize_rows, (x, norm, y))
    share_coarsely(queue, job, len(x), WORK_OF_A_NUMBER * x.size)
    return y


@inline
def _normalize_rows(x: Floats, norm: Norm, y: Floats, start: int, end: int) -> None:
    normalize_rows(x[start:end], norm, y[start:end])


@inline
def _add(queue: Ids, total: Floats, x: Floats) -> Floats:
    if x.shape != total.shape:
        raise ValueError(MISFIT)
    y = np.empty_like(x)
    job = jobs.bind(_add_rows, (total, x, y))
    share_coarsely(queue, job, len(x), WORK_OF_A_NUMBER * x.size)
    return y


@inline
def _add_rows(total: Floats, x: Floats, y: Floats, start: int, end: int) -> None:
    for n in range(start, end):
        first, second, both = total[n], x[n], y[n]
        for i in range(len(both)):
            both[i] = first[i] + second[i]


@inline
def _activate(queue: Ids, x: Floats, operation: int) -> Floats:
    halves = 2 if operation in (GEGLU, SWIGLU) else 1
    if x.shape[1] % halves:
        raise ValueError(MISFIT)
    y = np.empty((len(x), x.shape[1] // halves), np.float32)
    job = jobs.bind(_activate_rows, (x, operation, y))
    share_coarsely(queue, job, len(x), WORK_OF_A_NUMBER * x.size)
    return y


@inline
def _activate_rows(x: Floats, operation: int, y: Floats, start: int, end: int) -> None:
    if operation == SWIGLU:
        swiglu(x[start:end].reshape(end - start, 2, y.shape[1]), y[start:end])
        return
    unused = np.empty(y.shape[1], np.float32)
    for n in range(start, end):
        gate, up, active = x[n, : y.shape[1]], x[n, y.shape[1] :], y[n]
        if operation == EXACT_GELU:
            exact_gelu(gate, unused, active)
        else:
            gelu(gate, active)
        for i in range(len(up)):
            active[i] *= up[i]
