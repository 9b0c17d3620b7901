"""What recurrent cells share."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, State
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients, Parameter


class Cell(Layer):
    """One time step of a recurrent network. Subclass it to write your own.

    `forward(x, state)` returns `(next_state, cache)`, and
    `backward(d_next_state, cache, grads)` returns `(dx, d_state)`.

    A state is a tuple of `state_arrays` arrays (B, H). The first is the cell's output, h.
    The parameters have PyTorch's names and shapes, with `gates` blocks of H rows each.
    """

    gates = 1
    state_arrays = 1
    state_names: tuple[str, ...] = ("hidden",)
    gate_names: tuple[str, ...] | None = None
    """The fields of the cache that the explain page shows. None shows all of the shape (B, H)."""

    def __init__(self, inputs: int, hidden: int, rng: np.random.Generator | None = None) -> None:
        self.hidden = hidden
        width, bound = self.gates * hidden, hidden**-0.5
        self.weight_ih = Parameter.uniform((width, inputs), bound, rng)
        self.weight_hh = Parameter.uniform((width, hidden), bound, rng)
        self.bias_ih = Parameter.uniform((width,), bound, rng)
        self.bias_hh = Parameter.uniform((width,), bound, rng)

    def initial_state(self, batch: int) -> State:
        """Zeros."""
        dtype = next(iter(self.parameters().values())).value.dtype
        return tuple(np.zeros((batch, self.hidden), dtype) for _ in range(self.state_arrays))

    def project(self, x: Floats, h: Floats) -> Floats:
        """z = x W_ihᵀ + b_ih + h W_hhᵀ + b_hh.

        Shapes: x (B, in), h (B, H) -> z (B, gates × H).
        """
        from_input = x @ self.weight_ih.value.T + self.bias_ih.value
        return from_input + h @ self.weight_hh.value.T + self.bias_hh.value

    def project_backward(
        self, dz: Floats, x: Floats, h: Floats, grads: Gradients
    ) -> tuple[Floats, Floats]:
        """Add the gradients of `project`'s four parameters, and return (dx, dh)."""
        grads.add(self.weight_ih, dz.T @ x)
        grads.add(self.weight_hh, dz.T @ h)
        grads.add(self.bias_ih, dz.sum(axis=0))
        grads.add(self.bias_hh, dz.sum(axis=0))
        return dz @ self.weight_ih.value, dz @ self.weight_hh.value

    def activations(self, cache: Cache) -> dict[str, Floats]:
        """The gates of one step of one text. Shapes: (1, H)."""
        fields = cache._asdict() if hasattr(cache, "_asdict") else {}
        return {
            name: value
            for name, value in fields.items()
            if (name != "x" if self.gate_names is None else name in self.gate_names)
            and getattr(value, "shape", None) == (1, self.hidden)
        }
