"""Layers in a row."""

from typing import Any

import numpy as np

from scratchlm._arrays import Floats
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout


class Sequential(Layer):
    """y = fₙ(… f₂(f₁(x))), for layers of one input each, named by their keywords.

    Gradients: the chain rule, which is each layer's backward pass, from the last to the first.
    The cache holds each layer's own, under its name.
    """

    def __init__(self, **layers: Layer) -> None:
        vars(self).update(layers)

    def forward(
        self, x: Any, rng: np.random.Generator | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        caches = {}
        for name, layer in vars(self).items():
            is_noisy = isinstance(layer, Dropout | Sequential)
            x, caches[name] = layer.forward(x, rng) if is_noisy else layer.forward(x)
        return x, caches

    def backward(self, dy: Floats, caches: dict[str, Any], grads: Gradients) -> Floats:
        for name, layer in reversed(vars(self).items()):
            dy = layer.backward(dy, caches[name], grads)
        return dy
