"""The sparse half of `fused/lookup.py`: taking back what the dropped entries of E[ids] have added.

Shapes: table (V, in); ids (N,); dropped (N, in); columns (in, out), which is Wᵀ; z (N, out).
Entries go four at a time, so that a row of the result is read and written a quarter as often.
"""

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.jit import inline
from scratchlm.fused.kernels.scalar import ZERO
from scratchlm.fused.kernels.thread_pool import shared


@inline
def _find(flags: Mask, found: Ids) -> int:
    """Fill the start of `found` with the places of the true flags. Return their number."""
    count = 0
    for i in range(len(flags)):  # With no branch, since the CPU could not predict one.
        found[count] = i
        count += flags[i]
    return count


@shared
def forward(
    table: Floats,
    ids: Ids,
    dropped: Mask,
    columns: Floats,
    projected: Floats,
    z: Floats,
    start: int,
    end: int,
) -> None:
    """z = projected[ids] − (E[ids] ⊙ dropped) Wᵀ. An item is a position n."""
    found, x = np.zeros(len(columns) + 3, np.int32), np.empty(4, z.dtype)
    for n in range(start, end):
        count, row, whole = _find(dropped[n], found), z[n], projected[ids[n]]
        for g in range(len(row)):  # With ids[n] inside it, this loop would not vectorise.
            row[g] = whole[g]
        for k in range(0, count, 4):
            for i in range(4):
                x[i] = table[ids[n], found[k + i]] if k + i < count else ZERO
            a, b = columns[found[k]], columns[found[k + 1]]
            c, d = columns[found[k + 2]], columns[found[k + 3]]
            xa, xb, xc, xd = x[0], x[1], x[2], x[3]
            for g in range(len(row)):
                row[g] -= xa * a[g] + xb * b[g] + xc * c[g] + xd * d[g]


@shared
def backward(
    table: Floats,
    ids: Ids,
    dropped: Mask,
    columns: Floats,
    dz: Floats,
    d_table: Floats,
    d_columns: Floats,
    start: int,
    end: int,
) -> None:
    """For each dropped (n, j): dWᵀ[j] −= E[idₙ, j] dz[n], and dE[idₙ, j] −= dz[n] · Wᵀ[j]."""
    found, x = np.zeros(len(ids) + 3, np.int32), np.empty(4, dz.dtype)
    for j in range(start, end):
        count, column, d_column = _find(dropped[:, j], found), columns[j], d_columns[j]
        for k in range(0, count, 4):
            for i in range(4):
                x[i] = table[ids[found[k + i]], j] if k + i < count else ZERO
            a, b, c, d = dz[found[k]], dz[found[k + 1]], dz[found[k + 2]], dz[found[k + 3]]
            xa, xb, xc, xd = x[0], x[1], x[2], x[3]
            da = db = dc = dd = dz.dtype.type(0)
            for g in range(len(column)):
                da += a[g] * column[g]
                db += b[g] * column[g]
                dc += c[g] * column[g]
                dd += d[g] * column[g]
                d_column[g] -= xa * a[g] + xb * b[g] + xc * c[g] + xd * d[g]
            x[0], x[1], x[2], x[3] = da, db, dc, dd
            for i in range(min(4, count - k)):
                d_table[ids[found[k + i]], j] -= x[i]
