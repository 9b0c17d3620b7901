"""The loops of `SparseLinear`. The equations and shapes are in `nn/layers/sparse_linear.py`."""

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel


@kernel
def add_weights(active: Ids, starts: Ids, columns: Ids, weights: Floats, y: Floats) -> None:
    """y[n] += each row of W that is active for example n."""
    for n in range(len(active)):
        for row in active[n]:
            if row >= 0:
                for f in range(starts[row], starts[row + 1]):
                    y[n, columns[f]] += weights[f]


@kernel
def add_gradients(active: Ids, starts: Ids, columns: Ids, d_weights: Floats, dy: Floats) -> None:
    """The transpose of `add_weights`: each weight collects dy wherever it was added."""
    for n in range(len(active)):
        for row in active[n]:
            if row >= 0:
                for f in range(starts[row], starts[row + 1]):
                    d_weights[f] += dy[n, columns[f]]
