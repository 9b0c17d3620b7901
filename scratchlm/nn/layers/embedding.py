"""The embedding layer."""

from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Rng, checked_ids
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class Embedding(Layer):
    """y = W[ids]: the product one_hot(ids) W, without the zeros.

    Shapes: ids (...) -> y (..., size); W (words, size).
    Gradients: dW[w] = Σₙ dyₙ, over the positions n whose id is w. Ids have no gradient.
    """

    def __init__(self, words: int, size: int, rng: Rng = None) -> None:
        self.weight = Parameter.uniform((words, size), 0.1, rng)

    def forward(self, ids: ArrayLike) -> tuple[Floats, Ids]:
        ids = checked_ids(ids, len(self.weight.stored))
        return self.weight.read(ids), ids

    def backward(self, dy: Floats, ids: Ids, grads: Gradients) -> None:
        if not self.weight.frozen:
            grads.add_rows(self.weight, ids, dy)
