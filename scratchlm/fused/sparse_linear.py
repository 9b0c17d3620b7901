"""`SparseLinear`, with its loops compiled."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.sparse import add_gradients, add_weights
from scratchlm.nn.layers.sparse_linear import SparseLinear
from scratchlm.nn.parameter import Gradients


class FusedSparseLinear(SparseLinear):
    """The same function as `SparseLinear`."""

    def forward(self, active: Ids) -> tuple[Floats, Ids]:
        y = np.zeros((len(active), self.outputs), self.weight.value.dtype)
        add_weights(active, self.starts, self.columns, self.weight.value, y)
        return y, active

    def backward(self, dy: Floats, active: Ids, grads: Gradients) -> None:
        d_weight = np.zeros_like(self.weight.value)
        dy = np.ascontiguousarray(dy, d_weight.dtype).reshape(len(active), self.outputs)
        add_gradients(active, self.starts, self.columns, d_weight, dy)
        grads.add(self.weight, d_weight)
