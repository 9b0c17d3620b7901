"""LoRA's thin products, which read each large matrix where it lies.

They are a few percent of a layer's arithmetic, and a general product would spend longer than that
on packing them. `nn/layers/lora_linear.py` has the equations. Every array here is contiguous.
"""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.float_tile import dot_products
from scratchlm.fused.kernels.matrices import transposed
from scratchlm.fused.kernels.products import MISFIT
from scratchlm.fused.kernels.scalar import ZERO
from scratchlm.fused.kernels.thread_pool import share

_ROWS, _COLUMNS = 12, 768
"""A thread takes this many rows or columns at a time. Eight such rows fit the first cache."""


@kernel
def forward(queue: Ids, x: Floats, a: Floats, b: Floats, y: Floats) -> Floats:
    """u = x aᵀ, and y += u bᵀ. Shapes: x (N, in); a (rank, in); b (out, rank); y (N, out)."""
    if x.shape[1] != a.shape[1] or b.shape != (y.shape[1], len(a)) or len(x) != len(y):
        raise ValueError(MISFIT)
    u = np.empty((len(x), len(a)), np.float32)
    _share_rows(queue, x, a, transposed(b), u, y)
    return u


@kernel
def backward(
    queue: Ids, dy: Floats, x: Floats, u: Floats, a: Floats, b: Floats, dx: Floats
) -> tuple[Floats, Floats]:
    """du = dy b, and dx += du a. Return da = duᵀ x and db = dyᵀ u."""
    rank, inputs = a.shape
    if not (x.shape == dx.shape == (len(u), inputs) and dy.shape == (len(u), len(b))):
        raise ValueError(MISFIT)
    if not u.shape[1] == b.shape[1] == rank:
        raise ValueError(MISFIT)
    du = np.empty_like(u)
    _share_rows(queue, dy, transposed(b), a, du, dx)
    da, db = np.zeros_like(a), np.zeros((len(a), len(b)), np.float32)
    _share_columns(queue, (transposed(du), x, da), (transposed(u), dy, db))
    return da, transposed(db)


@inline
def _share_rows(queue: Ids, x: Floats, down: Floats, up: Floats, u: Floats, y: Floats) -> None:
    job = jobs.bind(_through_both, (x, down, up, u, y))
    share(queue, job, -(-len(x) // _ROWS), len(x) * (down.nbytes + up.nbytes))


@inline
def _through_both(
    x: Floats, down: Floats, up: Floats, u: Floats, y: Floats, start: int, end: int
) -> None:
    """u = x downᵀ, and y += u up, for some runs of rows."""
    some = slice(start * _ROWS, end * _ROWS)
    dot_products(x[some], down, u[some])
    for first in range(0, y.shape[1], _COLUMNS):
        _add_product(u[some], up, y[some], first)


@inline
def _share_columns(queue: Ids, first: tuple[Floats, ...], second: tuple[Floats, ...]) -> None:
    pieces = -(-first[2].shape[1] // _COLUMNS) + -(-second[2].shape[1] // _COLUMNS)
    work = len(first[1]) * (first[2].nbytes + second[2].nbytes)
    share(queue, jobs.bind(_two_products, (first, second)), pieces, work)


@inline
def _two_products(
    first: tuple[Floats, ...], second: tuple[Floats, ...], start: int, end: int
) -> None:
    """Some runs of columns, counted through the first product and on through the second."""
    in_first = -(-first[2].shape[1] // _COLUMNS)
    for piece in range(start, end):
        c, w, y = first if piece < in_first else second
        _add_product(c, w, y, (piece if piece < in_first else piece - in_first) * _COLUMNS)


@kernel
def _add_product(c: Floats, w: Floats, y: Floats, first: int) -> None:
    """y += c w, in one run of columns. Eight rows of w at a time save most of the writes to y."""
    some, last = slice(first, first + _COLUMNS), len(w) - 1
    for k in range(0, len(w), 8):
        w0, w1 = w[k, some], w[min(k + 1, last), some]
        w2, w3 = w[min(k + 2, last), some], w[min(k + 3, last), some]
        w4, w5 = w[min(k + 4, last), some], w[min(k + 5, last), some]
        w6, w7 = w[min(k + 6, last), some], w[min(k + 7, last), some]
        for m in range(len(y)):
            c0, c1, c2, c3 = _four(c, m, k)
            c4, c5, c6, c7 = _four(c, m, k + 4)
            row = y[m, some]
            for j in range(len(row)):
                total = row[j] + c0 * w0[j] + c1 * w1[j] + c2 * w2[j] + c3 * w3[j]
                row[j] = total + c4 * w4[j] + c5 * w5[j] + c6 * w6[j] + c7 * w7[j]


@inline
def _four(c: Floats, m: int, k: int) -> tuple[np.float32, ...]:
    """c[m, k : k + 4], with zeros past the end of the row."""
    left = c.shape[1] - k
    return (
        c[m, k] if left > 0 else ZERO,
        c[m, k + 1] if left > 1 else ZERO,
        c[m, k + 2] if left > 2 else ZERO,
        c[m, k + 3] if left > 3 else ZERO,
    )
