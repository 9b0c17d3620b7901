"""One parameter's whole gradient, from the dense and sparse parts that each thread made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm.fused.kernels.updates import scatter_add
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Parameter

_ONLY_ROW = np.zeros(1, np.int32)


class Total(NamedTuple):
    """The gradient (N, D) of the distinct rows `ids`. A dense one is a single long row."""

    ids: Ids
    gradient: Floats
    squared_norm: float

    def matrix(self, array: Floats) -> Floats:
        """View an array of the parameter's shape as the matrix whose rows `ids` names."""
        return array.reshape(-1, self.gradient.shape[1])


def total_gradient(parameter: Parameter, shards: Sequence[Gradients], keep_sparse: bool) -> Total:
    """Sum in a fixed order, so that a run can be repeated to the bit."""
    value = parameter.value
    dense = [grads.dense[parameter] for grads in shards if parameter in grads.dense]
    sparse = [part for grads in shards for part in grads.sparse.get(parameter, ())]
    if len(dense) == 1 and not sparse:  # There is nothing to add, so no copy is needed.
        gradient = np.ascontiguousarray(dense[0], value.dtype).reshape(1, -1)
        return Total(_ONLY_ROW, gradient, float(np.vdot(gradient, gradient)))
    if sparse and not dense and keep_sparse:
        is_used = np.zeros(len(value), bool)
        for part_ids, _ in sparse:
            is_used[part_ids] = True
        ids, place = np.flatnonzero(is_used).astype(np.int32), is_used.cumsum(dtype=np.int32) - 1
        sparse = [(place[part_ids], part) for part_ids, part in sparse]
        buffer = np.empty((len(ids), *value.shape[1:]), value.dtype)
        gradient = buffer.reshape(len(ids), value[0].size)
    else:
        buffer = np.empty_like(value)
        ids, gradient = _ONLY_ROW, buffer.reshape(1, -1)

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
    return Total(ids, gradient, float(np.vdot(gradient, gradient)))
