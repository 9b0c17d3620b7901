"""Running a cell along a sequence, and backpropagation through time."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Mask, State
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.cell import Cell
from scratchlm.nn.parameter import Gradients, Parameter


class RecurrentCache(NamedTuple):
    steps: list[Cache]
    states: list[State]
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
    ) -> tuple[tuple[Floats, State], Cache]:
        kept = (np.ones(xs.shape[:2], bool) if mask is None else mask)[..., None]
        states, steps = [], []
        for x, keep in zip(xs, kept, strict=True):
            stepped, step = self.cell.forward(x, state)
            state = tuple(np.where(keep, new, old) for new, old in zip(stepped, state, strict=True))
            states.append(state)
            steps.append(step)
        hs = np.stack([h for h, *_ in states])
        return (hs, state), RecurrentCache(steps, states, kept)

    def backward(
        self, d_output: tuple[Floats, State], cache: Cache, grads: Gradients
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

    def activations(self, cache: Cache) -> dict[str, Floats]:
        """The gates of each step, and the state after it. Shapes: (T, H)."""
        names = dict(enumerate(self.cell.state_names))
        steps = [
            self.cell.activations(step)
            | {names.get(k, f"state_{k}"): x for k, x in enumerate(state)}
            for step, state in zip(cache.steps, cache.states, strict=True)
        ]
        return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
