"""Adding up gradients, on the team's threads, in an order that does not depend on their number."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.updates import PIECE, STRIP, add_rows, scatter_add, sum_squares
from scratchlm.fused.matmul import matmul
from scratchlm.nn.optimizers.base import Total
from scratchlm.nn.parameter import Gradients, Parameter

_ROWS_IN_A_PART, _MOST_PARTS = 16, 48


def add_product(grads: Gradients, parameter: Parameter, a: Floats, b: Floats) -> None:
    """grads[parameter] += a @ b. The first call makes the array, and later ones add to it."""
    if parameter in grads.unshared:
        matmul(a, b, grads.dense[parameter], grads.dense[parameter])
    else:
        grads.add(parameter, matmul(a, b))
        grads.unshared.add(parameter)


def column_sums(x: Floats) -> Floats:
    """`x.sum(axis=0)`, for a matrix."""
    total = np.zeros(x.shape[1], x.dtype)
    add_rows(-(-len(total) // STRIP), x.size // 4, np.ascontiguousarray(x), total)
    return total


def partial_sums(rows: int, shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Zeros (P, *shape), so that each of P runs of these rows can add to a sum of its own."""
    return np.zeros((min(-(-rows // _ROWS_IN_A_PART), _MOST_PARTS), *shape), dtype)


def total_gradient(parameter: Parameter, shards: Sequence[Gradients], keep_sparse: bool) -> Total:
    """The twin of `Optimizer._total`, which never makes a dense array for a sparse gradient."""
    value = parameter.value
    dense = [grads.dense[parameter] for grads in shards if parameter in grads.dense]
    sparse = [part for grads in shards for part in grads.sparse.get(parameter, ())]
    if sparse and len(shards) == 1 and parameter in shards[0].unshared:  # As for tied weights.
        _add_sparse(dense[0], shards[0].sparse.pop(parameter))
        sparse = []
    if len(dense) == 1 and not sparse:  # There is nothing to add, so no copy is needed.
        gradient = np.asarray(dense[0], value.dtype, order="C")
        return Total(..., gradient, _squared_norm(gradient))
    ids = None
    if sparse and not dense and keep_sparse:
        is_used = np.zeros(len(value), bool)
        for part_ids, _ in sparse:
            is_used[part_ids] = True
        ids, place = np.flatnonzero(is_used).astype(np.int32), is_used.cumsum(dtype=np.int32) - 1
        sparse = [(place[part_ids], part) for part_ids, part in sparse]
        buffer = np.empty((len(ids), *value.shape[1:]), value.dtype)
    else:
        buffer = np.empty_like(value)

    if len(dense) > 1:
        np.add(dense[0], dense[1], out=buffer)
    else:
        buffer[...] = dense[0] if dense else 0
    for part in dense[2:]:
        buffer += part
    _add_sparse(buffer, sparse)
    return Total(... if ids is None else ids, buffer, _squared_norm(buffer))


def _add_sparse(total: Floats, sparse: list[tuple[Ids, Floats]]) -> None:
    width = math.prod(total.shape[1:])
    for ids, part in sparse:
        rows = np.ascontiguousarray(part, total.dtype).reshape(-1, width)
        scatter_add(total.reshape(-1, width), ids, rows)


def _squared_norm(x: Floats) -> float:
    if x.size <= PIECE:
        return float(np.vdot(x, x))
    sums = np.empty(-(-x.size // PIECE))
    sum_squares(len(sums), x.size // 4, x.ravel(), sums)
    return float(sums.sum())
