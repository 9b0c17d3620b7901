"""Layers in a row."""

from collections.abc import Container
from typing import Any

from scratchlm._support.arrays import Cache, Floats, Rng, State
from scratchlm.nn.layer import Layer, forward_with_rng, shortcut
from scratchlm.nn.layers.stack import Stack
from scratchlm.nn.parameter import Gradients


class Sequential(Layer):
    """y = fₙ(… f₂(f₁(x))), for layers of one input each, named by their keywords.

    A layer whose `forward` has an argument named `rng`, as dropout's has, is given the generator.

    Gradients: the chain rule, which is each layer's backward pass, from the last to the first.
    The cache holds each layer's own, under its name.
    """

    def __init__(self, **layers: Layer) -> None:
        vars(self).update(layers)

    def forward(self, x: Any, rng: Rng = None) -> tuple[Floats, dict[str, Cache]]:
        caches = {}
        for name, layer in layers_in(self).items():
            x, caches[name] = forward_with_rng(layer, x, rng=rng)
        return x, caches

    def backward(self, dy: Floats, caches: dict[str, Cache], grads: Gradients) -> Floats:
        for name, layer in reversed(layers_in(self).items()):
            dy = layer.backward(dy, caches[name], grads)
        return dy


class RecurrentSequential(Layer):
    """Like `Sequential`, but the layer that is named `rnn` is a `Stack`, and carries a state.

    Shapes: x (T, B, ...), state -> (y (T, B, ...), the last state).
    """

    rnn: Stack

    def __init__(self, **layers: Layer) -> None:
        vars(self).update(layers)

    def initial_state(self, batch: int) -> State:
        """The state before any input."""
        return self.rnn.initial_state(batch)

    def forward(
        self, x: Floats, state: State, rng: Rng = None
    ) -> tuple[tuple[Floats, State], dict[str, Cache]]:
        caches: dict[str, Cache] = {}
        for name, layer in self._in_order().items():
            if name == "rnn":
                (x, state), caches[name] = layer.forward(x, state, None, rng)
            else:
                x, caches[name] = forward_with_rng(layer, x, rng=rng)
        return (x, state), caches

    def backward(
        self, d_output: tuple[Floats, State], caches: dict[str, Cache], grads: Gradients
    ) -> State:
        dy, d_state = d_output
        for name, layer in reversed(self._in_order(caches).items()):
            if name == "rnn":
                dy, d_state = layer.backward((dy, d_state), caches[name], grads)
            else:
                dy = layer.backward(dy, caches[name], grads)
        return d_state

    def step(self, x: Floats, state: State) -> tuple[Floats, State]:
        """One time step with no cache and no dropout, for generating text. Shape of x: (B, ...)."""
        for name, layer in layers_in(self).items():
            if name != "rnn":
                x = layer.forward(x[None])[0][0]
            elif step := shortcut(layer, "step"):
                x, state = step(x, state)
            else:
                ((x,), state), _ = layer.forward(x[None], state)
        return x, state

    def activations(self, caches: dict[str, Cache]) -> dict[str, Floats]:
        return self.rnn.activations(caches["rnn"])

    def _in_order(self, ran: Container[str] = ()) -> dict[str, Layer]:
        """The layers to run. A twin may join some, so the backward pass says which `ran`."""
        return layers_in(self)


def layers_in(sequence: Layer) -> dict[str, Any]:
    """A sequence's layers by name, in order. Its other attributes are left out."""
    return {name: part for name, part in vars(sequence).items() if hasattr(part, "forward")}
