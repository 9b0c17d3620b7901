"""Running a cell along a sequence, and backpropagation through time."""

from typing import Any, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Mask, State
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, Parameter
from scratchlm.nn.layers.cell import Cell


class RecurrentCache(NamedTuple):
    steps: list[Any]
    kept: Mask


class Recurrent(Layer):
    """stateₜ = cell(xₜ, stateₜ₋₁), and the output hₜ is the first array of stateₜ.

    Where the mask is false, the state passes through unchanged.

    Shapes: xs (T, B, in), state, mask (T, B) -> (hs (T, B, H), the last state).
    Gradients: hₜ feeds both the output and the next step, so its two gradients add up.
    Every step uses the same parameters, so their gradients add up too.
    """

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def parameters(self) -> dict[str, Parameter]:
        return self.cell.parameters()

    def initial_state(self, batch: int) -> State:
        """The cell's state before any input."""
        return self.cell.initial_state(batch)

    def step(self, x: Floats, state: State) -> State:
        """One step with no cache, for generating text. Shape of x: (B, in)."""
        return self.cell.forward(x, state)[0]

    def forward(
        self, xs: Floats, state: State, mask: Mask | None = None
    ) -> tuple[tuple[Floats, State], Any]:
        kept = (np.ones(xs.shape[:2], bool) if mask is None else mask)[..., None]
        hs, steps = [], []
        for x, keep in zip(xs, kept, strict=True):
            stepped, step = self.cell.forward(x, state)
            state = tuple(np.where(keep, new, old) for new, old in zip(stepped, state, strict=True))
            hs.append(state[0])
            steps.append(step)
        return (np.stack(hs), state), RecurrentCache(steps, kept)

    def backward(
        self, d_output: tuple[Floats, State], cache: Any, grads: Gradients
    ) -> tuple[Floats, State]:
        d_hs, d_state = d_output
        dxs = []
        for t in reversed(range(len(d_hs))):
            keep = cache.kept[t]
            d_state = (d_state[0] + d_hs[t], *d_state[1:])
            d_stepped = tuple(d * keep for d in d_state)
            dx, d_before = self.cell.backward(d_stepped, cache.steps[t], grads)
            d_state = tuple(np.where(keep, a, b) for a, b in zip(d_before, d_state, strict=True))
            dxs.append(dx)
        return np.stack(dxs[::-1]), d_state
