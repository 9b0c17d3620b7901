"""Layers whose weights are 8-bit integers with scales, which are far fewer bytes to read."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, checked_ids, rows
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Parameter

GROUP = 32
"""How many neighbouring weights of a row share a scale. Saved files depend on it."""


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

    def round_from(self, weight: Floats) -> None:
        """Take the integers and the scales that stand for these weights (out, in)."""
        padding = self.integers.value.shape[1] - self.inputs
        groups = np.pad(weight, [(0, 0), (0, padding)]).reshape(len(weight), -1, GROUP)
        self.scales.value[...] = np.abs(groups).max(axis=-1) / 127
        # A group of zeros has the scale 0, which cannot be divided by.
        groups /= np.maximum(self.scales.value, np.finfo(np.float32).tiny)[..., None]
        self.integers.value[...] = np.rint(groups).reshape(len(weight), -1)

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

    def __init__(self, words: int, size: int) -> None:
        self.linear = QuantizedLinear(size, words, bias=False)

    def forward(self, ids: ArrayLike) -> tuple[Floats, None]:
        return self.linear.dequantized(checked_ids(ids, len(self.linear.scales.value))), None
