"""Recurrent layers, one on top of another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchlm._arrays import Floats, Mask, State
from scratchlm.fused.dropout import FusedDropout
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer, Parameter, require_room
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.layers.variational_dropout import VariationalDropout
from scratchlm.nn.layers.weight_dropout import WeightDropout

MakeLayer = Callable[[int, int, np.random.Generator | None], Recurrent]


class Stack(Layer):
    """Each layer reads the outputs of the one below, through dropout.

    `make_layer(inputs, hidden, rng)` is `LSTM`, for example. The parameters are named as in
    `torch.nn.LSTM`: weight_ih_l0 and so on.

    Shapes: xs (T, B, in), one state per layer, mask (T, B) -> (hs (T, B, H), the last states).
    """

    def __init__(
        self,
        make_layer: MakeLayer,
        inputs: int,
        hidden: int,
        layers: int = 1,
        dropout: float = 0.0,
        rng: np.random.Generator | None = None,
        *,
        variational: bool = False,
        weight_dropout: float = 0.0,
    ) -> None:
        self.layers = [make_layer(inputs, hidden, rng)]
        require_room(layers * self.layers[0].count_weights())
        self.layers += [make_layer(hidden, hidden, rng) for _ in range(1, layers)]
        self.dropout = (VariationalDropout if variational else FusedDropout)(dropout)
        self._noisy = [WeightDropout(layer, weight_dropout) for layer in self.layers]

    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{name}_l{k}": parameter
            for k, layer in enumerate(self.layers)
            for name, parameter in layer.parameters().items()
        }

    def initial_state(self, batch: int) -> State:
        """Each layer's state before any input."""
        return tuple(layer.initial_state(batch) for layer in self.layers)

    def step(self, x: Floats, state: State) -> tuple[Floats, State]:
        """One step with no cache and no dropout. Shapes: x (B, in) -> (h (B, H), the states)."""
        next_states = []
        for layer, before in zip(self.layers, state, strict=True):
            next_states.append(layer.step(x, before))
            x = next_states[-1][0]
        return x, tuple(next_states)

    def forward(
        self,
        xs: Floats,
        state: State,
        mask: Mask | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[tuple[Floats, State], list[tuple[Any, Any]]]:
        last_states, caches = [], []
        for k, (layer, first) in enumerate(zip(self._noisy, state, strict=True)):
            xs, dropped = self.dropout.forward(xs, rng if k else None)
            (xs, last), cache = layer.forward(xs, first, mask, rng)
            last_states.append(last)
            caches.append((dropped, cache))
        return (xs, tuple(last_states)), caches

    def backward(
        self, d_output: tuple[Floats, State], caches: list[tuple[Any, Any]], grads: Gradients
    ) -> tuple[Floats, State]:
        d_xs, d_last_states = d_output
        d_first_states = []
        for k in reversed(range(len(self.layers))):
            dropped, cache = caches[k]
            d_xs, d_first = self._noisy[k].backward((d_xs, d_last_states[k]), cache, grads)
            d_xs = self.dropout.backward(d_xs, dropped, grads)
            d_first_states.append(d_first)
        return d_xs, tuple(d_first_states[::-1])
