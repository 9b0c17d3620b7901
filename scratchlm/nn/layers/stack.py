"""Recurrent layers, one on top of another."""

from collections.abc import Callable

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Mask, State
from scratchlm.nn.layer import Layer, shortcut
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.recurrent import Recurrent
from scratchlm.nn.layers.variational_dropout import VariationalDropout
from scratchlm.nn.layers.weight_dropout import WeightDropout
from scratchlm.nn.parameter import Gradients, Parameter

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
        self.layers = [make_layer(hidden if k else inputs, hidden, rng) for k in range(layers)]
        self.dropout = (VariationalDropout if variational else Dropout)(dropout)
        self.weight_dropout = WeightDropout(weight_dropout)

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
            if step := shortcut(layer, "step"):
                after = step(x, before)
                x = after[0]
            else:
                ((x,), after), _ = layer.forward(x[None], before)
            next_states.append(after)
        return x, tuple(next_states)

    def forward(
        self,
        xs: Floats,
        state: State,
        mask: Mask | None = None,
        rng: np.random.Generator | None = None,
    ) -> tuple[tuple[Floats, State], list[tuple[Cache, Cache]]]:
        last_states, caches = [], []
        for k, (layer, first) in enumerate(zip(self.layers, state, strict=True)):
            xs, dropped = self.dropout.forward(xs, rng if k else None)
            (xs, last), cache = self.weight_dropout.forward(layer, xs, first, mask, rng)
            last_states.append(last)
            caches.append((dropped, cache))
        return (xs, tuple(last_states)), caches

    def backward(
        self, d_output: tuple[Floats, State], caches: list[tuple[Cache, Cache]], grads: Gradients
    ) -> tuple[Floats, State]:
        d_xs, d_last_states = d_output
        d_first_states = []
        for k in reversed(range(len(self.layers))):
            dropped, cache = caches[k]
            d_xs, d_first = self.weight_dropout.backward((d_xs, d_last_states[k]), cache, grads)
            d_xs = self.dropout.backward(d_xs, dropped, grads)
            d_first_states.append(d_first)
        return d_xs, tuple(d_first_states[::-1])

    def activations(self, caches: list[tuple[Cache, Cache]]) -> dict[str, Floats]:
        """The gates and states that all the layers have. Shapes: (layers, T, H)."""
        layers = [cache.layer.activations(cache.inner) for _, cache in caches]
        names = [name for name in layers[0] if all(name in layer for layer in layers)]
        return {name: np.stack([layer[name] for layer in layers]) for name in names}
