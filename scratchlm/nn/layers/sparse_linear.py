"""A linear layer whose inputs are indicators, and whose weight matrix is mostly zeros."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class SparseLinear(Layer):
    """y[n] = Σₖ W[active[n, k]]: the sum of the rows of W that are active for example n.

    Row r of W is zero but for the weights `starts[r]` to `starts[r + 1]`, and weight f lies in
    column `columns[f]`. This is the compressed sparse row format. −1 in `active` is no row.

    Shapes: active (N, K) -> y (N, outputs).
    Gradients: d_weight[f] = Σₙ dy[n, columns[f]], over the examples n in which f's row is active.
    """

    def __init__(self, starts: Ids, columns: Ids, outputs: int) -> None:
        self.starts, self.columns, self.outputs = starts, columns.astype(np.uint32), outputs
        self.weight = Parameter(np.zeros(len(columns), np.float32))

    def forward(self, active: Ids) -> tuple[Floats, Ids]:
        y = np.zeros((len(active), self.outputs), self.weight.value.dtype)
        for n, k in np.argwhere(active >= 0):
            row = slice(*self.starts[active[n, k] : active[n, k] + 2])
            y[n, self.columns[row]] += self.weight.value[row]
        return y, active

    def backward(self, dy: Floats, active: Ids, grads: Gradients) -> None:
        d_weight = np.zeros_like(self.weight.value)
        for n, k in np.argwhere(active >= 0):
            row = slice(*self.starts[active[n, k] : active[n, k] + 2])
            d_weight[row] += dy[n, self.columns[row]]
        grads.add(self.weight, d_weight)
