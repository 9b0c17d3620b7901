"""The twin of `Optimizer._total`, which never makes a dense array for a sparse gradient."""

from collections.abc import Sequence

import numpy as np

from scratchlm.fused.kernels.updates import scatter_add
from scratchlm.nn.optimizers.base import Total
from scratchlm.nn.parameter import Gradients, Parameter


def total_gradient(parameter: Parameter, shards: Sequence[Gradients], keep_sparse: bool) -> Total:
    """Sum in a fixed order, so that a run can be repeated to the bit."""
    value = parameter.value
    dense = [grads.dense[parameter] for grads in shards if parameter in grads.dense]
    sparse = [part for grads in shards for part in grads.sparse.get(parameter, ())]
    if len(dense) == 1 and not sparse:  # There is nothing to add, so no copy is needed.
        gradient = np.asarray(dense[0], value.dtype, order="C")
        return Total(..., gradient, float(np.vdot(gradient, gradient)))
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
    for part_ids, part in sparse:
        width = value[0].size
        rows = np.ascontiguousarray(part, buffer.dtype).reshape(-1, width)
        scatter_add(buffer.reshape(-1, width), part_ids, rows)
    return Total(... if ids is None else ids, buffer, float(np.vdot(buffer, buffer)))
