"""Layers whose weights are 8-bit integers with scales, which are far fewer bytes to read."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, checked_ids, rows
from scratchlm.errors import DivergedError
from scratchlm.nn.layer import Layer, is_patched, readable_class
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.parameter import Parameter
from scratchlm.nn.replacing import replace_layers

GROUP = 32
"""How many neighbouring weights of a row share a scale. Saved files depend on it."""

_ROWS_AT_ONCE = 256


class QuantizedLinear(Layer):
    """`Linear` with int8 weights. Each row of W is cut into groups w, and each is stored as

        s = maxⱼ |wⱼ| / 127      q = round(w / s)      so that w ≈ s q, to within s / 2

    A trained model has a few weights that are far larger than the rest. With one scale for a whole
    row, such a weight would make every step in its row coarse. Here it affects only its group.
    Zeros fill up the last group of a row.

    There is no backward pass: a step of training is far smaller than the gap between two integers.
    A new layer holds zeros, until `round_from` or a file fills it.

    Shapes: x (..., in) -> y (..., out); with G = ⌈in / 32⌉, integers (out, 32 G), scales (out, G).
    """

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.inputs, groups = inputs, -(-inputs // GROUP)
        self.integers = Parameter(np.zeros((outputs, groups * GROUP), np.int8))
        self.scales = Parameter(np.zeros((outputs, groups), np.float32))
        self.bias = Parameter(np.zeros(outputs, np.float32)) if bias else None

    def round_from(self, weight: Parameter) -> None:
        """Take the integers and the scales that stand for this matrix, a few rows at a time."""
        padding = self.integers.value.shape[1] - self.inputs
        for start in range(0, len(weight.stored), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            integers, scales = self.integers.value[some], self.scales.value[some]
            groups = np.pad(weight.read(some), [(0, 0), (0, padding)]).reshape(*scales.shape, GROUP)
            scales[...] = np.abs(groups).max(axis=-1) / 127
            if not np.isfinite(scales).all():
                raise DivergedError("a weight is NaN or infinite, so it cannot be quantized")
            # A group of zeros has the scale 0, which cannot be divided by.
            groups /= np.maximum(scales, np.finfo(np.float32).tiny)[..., None]
            integers[...] = np.rint(groups).reshape(integers.shape)

    def dequantized(self, chosen: Ids | slice = slice(None)) -> Floats:
        """s q: the float weights that these rows stand for."""
        weight = np.repeat(self.scales.value[chosen], GROUP, axis=-1) * self.integers.value[chosen]
        return weight[..., : self.inputs]

    def forward(self, x: Floats) -> tuple[Floats, None]:
        y = rows(x) @ self.dequantized().T
        if self.bias is not None:
            y += self.bias.value
        return y.reshape(*x.shape[:-1], -1), None


class QuantizedEmbedding(Layer):
    """`Embedding`, whose table is the weight matrix of a `QuantizedLinear`.

    Shapes: ids (...) -> y (..., size).
    """

    def __init__(self, linear: QuantizedLinear) -> None:
        self.linear = linear

    def forward(self, ids: ArrayLike) -> tuple[Floats, None]:
        return self.linear.dequantized(checked_ids(ids, len(self.linear.scales.value))), None


def quantize_layers(model: Layer, *, shapes_only: bool = False) -> None:
    """Replace every `Linear` and `Embedding` inside a layer. Tied weights stay tied.

    One that is subclassed, patched or hooked goes on running as it is written, in floats.
    """
    done: WeakKeyDictionary[Parameter, QuantizedLinear] = WeakKeyDictionary()

    def quantized(layer: Layer) -> Layer | None:
        if readable_class(layer) not in (Linear, Embedding) or is_patched(layer):
            return None
        weight = vars(layer)["weight"]
        linear = QuantizedLinear(*weight.stored.shape[::-1], bias=False)
        if done.setdefault(weight, linear) is linear and not shapes_only:
            linear.round_from(weight)
        linear.integers, linear.scales = done[weight].integers, done[weight].scales
        linear.bias = vars(layer).get("bias")
        return linear if isinstance(layer, Linear) else QuantizedEmbedding(linear)

    replace_layers(model, quantized)
