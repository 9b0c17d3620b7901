"""The linear layer."""

from scratchlm._support.arrays import Floats, Rng, rows
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class Linear(Layer):
    """y = x Wᵀ + b, or y = x Wᵀ without a bias.

    Shapes: x (..., in) -> y (..., out); W (out, in); b (out,).
    Gradients: dx = dy W, dW = dyᵀ x, db = Σₙ dyₙ over the rows n.
    """

    def __init__(self, inputs: int, outputs: int, rng: Rng = None, *, bias: bool = True) -> None:
        self.weight = Parameter.uniform((outputs, inputs), inputs**-0.5, rng)
        self.bias = Parameter.uniform((outputs,), inputs**-0.5, rng) if bias else None

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        # One product of all the rows is faster than the stack of small ones that `x @` would do.
        y = rows(x) @ self.weight.value.T
        if self.bias is not None:
            y += self.bias.value
        return y.reshape(*x.shape[:-1], y.shape[1]), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add(self.weight, rows(dy).T @ rows(x))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        return (rows(dy) @ self.weight.value).reshape(x.shape)
