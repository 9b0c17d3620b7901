"""Layers whose weights are integers of 8 or 4 bits with scales: far fewer bytes to read."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm._support.arrays import Floats, Ids, checked_ids, rows
from scratchlm.errors import DivergedError
from scratchlm.nn import bfloat16
from scratchlm.nn.layer import Layer, is_patched, readable_class
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.parameter import Gradients, Parameter
from scratchlm.nn.replacing import replace_layers

GROUP, PANEL = 32, 16
"""How many weights share a scale, and how many rows are interleaved. Saved files depend on it."""

TINY = 1e-30
"""What stands for the largest number of a group of zeros, since 0 cannot be divided by."""

_ROWS_AT_ONCE = 256


class QuantizedLinear(Layer):
    """`Linear` with integer weights. Each row of W is cut into groups w, and each is stored as

        s = maxⱼ |wⱼ| / 127, as a bfloat16      q = round(w / s)      so that w ≈ s q

    A trained model has a few weights that are far larger than the rest. With one scale for a whole
    row, such a weight would make every step in its row coarse. Here it affects only its group.
    With 4 bits, q is from −8 to 7, and `nn/gptq.py` chooses s and q with more care.

    The input is rounded to 8 bits in the same way, x ≈ t p, so that w · x ≈ s t (q · p) needs only
    products of integers. A new layer holds zeros, until `store`, `round_from` or a file fills it.

    Shapes: x (..., in) -> y (..., out). `interleaved` gives those of the integers and the scales.
    Gradients: dx = dy W, as if x had not been rounded (a straight-through estimator). The weights
    get none, since a step of training is far smaller than the gap between two integers.
    """

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True, bits: int = 8) -> None:
        self.inputs, self.outputs, self.bits = inputs, outputs, bits
        panels, groups = -(-outputs // PANEL), -(-inputs // GROUP)
        self.integers = Parameter(np.zeros((panels, groups, bits, PANEL, 4), np.int8))
        self.scales = bfloat16.Bfloat16Parameter(np.zeros((panels, groups, PANEL), np.uint16))
        self.bias = Parameter(np.zeros(outputs, np.float32)) if bias else None

    def round_from(self, weight: Parameter) -> None:
        """Round each weight of a matrix to its nearest level, a few rows at a time."""
        most = 2 ** (self.bits - 1) - 1
        for start in range(0, self.outputs, _ROWS_AT_ONCE):
            groups = in_groups(weight.read(slice(start, start + _ROWS_AT_ONCE)))
            scales = bfloat16.rounded(_largest(groups) / most)
            if not np.isfinite(scales).all():
                raise DivergedError("a weight is NaN or infinite, so it cannot be quantized")
            self.store(np.rint(groups / scales).clip(-most, most), scales[..., 0], start)

    def store(self, q: Floats, s: Floats, start: int = 0) -> None:
        """Set the rows from `start` on, which begins a panel. Shapes: q (N, G, 32), s (N, G)."""
        bits = (s.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        parts = interleaved(q.astype(np.int8), bits, self.bits)
        for parameter, part in zip((self.integers, self.scales), parts, strict=True):
            parameter.stored[start // PANEL :][: len(part)] = part

    def dequantized(self, chosen: Ids | None = None) -> Floats:
        """s q: the float weights that these rows stand for, or all rows."""
        panel, row = np.divmod(np.arange(self.outputs) if chosen is None else chosen, PANEL)
        q = self.integers.stored[panel, :, :, row]
        if self.bits == 4:
            q = np.stack([q & 15, (q >> 4) & 15], axis=-2) - 8
        s = self.scales.stored[panel, :, row, None]
        s = bfloat16.widened(s) if s.dtype == np.uint16 else s
        return (s * q.reshape(*s.shape[:-1], GROUP)).reshape(*panel.shape, -1)[..., : self.inputs]

    def forward(self, x: Floats) -> tuple[Floats, None]:
        y = rounded_inputs(rows(x)) @ self.dequantized().T
        if self.bias is not None:
            y += self.bias.value
        return y.reshape(*x.shape[:-1], self.outputs), None

    def backward(self, dy: Floats, cache: None, grads: Gradients) -> Floats:
        return (rows(dy) @ self.dequantized()).reshape(*dy.shape[:-1], self.inputs)


class QuantizedEmbedding(Layer):
    """`Embedding`, whose table is the weight matrix of a `QuantizedLinear`.

    Shapes: ids (...) -> y (..., size).
    """

    def __init__(self, linear: QuantizedLinear) -> None:
        self.linear = linear

    def forward(self, ids: ArrayLike) -> tuple[Floats, None]:
        return self.linear.dequantized(checked_ids(ids, self.linear.outputs)), None

    def backward(self, dy: Floats, cache: None, grads: Gradients) -> None:
        """Neither ids nor integers have a gradient."""


def rounded_inputs(x: Floats) -> Floats:
    """t p, where each group of a row has integers p of 8 bits and a scale t. Shape: (N, in)."""
    groups = in_groups(x)
    scales = _largest(groups) / 127
    rounded = scales * np.rint(groups / scales)
    return rounded.reshape(len(x), groups.shape[1] * GROUP)[:, : x.shape[1]]


def in_groups(x: Floats) -> Floats:
    """(N, in) -> (N, G, 32), where zeros fill up the last group."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % GROUP)])
    return padded.reshape(len(x), padded.shape[1] // GROUP, GROUP)


def interleaved(q: Ids, s: NDArray[Any], bits: int) -> tuple[Ids, NDArray[Any]]:
    """The order in which a CPU reads them: four weights from each of a panel's 16 rows in turn.

    With 4 bits, a byte holds q + 8 for one weight, and above that for the one four places on.
    Shapes: q (N, G, 32), s (N, G) -> (P, G, bits, 16, 4), (P, G, 16), for P = ⌈N / 16⌉.
    """
    groups, more = s.shape[1], (0, -len(s) % PANEL)
    q = np.pad(q, [more, (0, 0), (0, 0)]).reshape(-1, PANEL, groups, GROUP // 4, 4)
    if bits == 4:
        q = (q[..., 0::2, :] + 8) | ((q[..., 1::2, :] + 8) << 4)
    fours = np.moveaxis(np.ascontiguousarray(q).view(np.int32), 1, 3).copy()
    s = np.pad(s, [more, (0, 0)]).reshape(-1, PANEL, groups)
    return fours.view(np.int8), s.swapaxes(1, 2).copy()


def _largest(groups: Floats) -> Floats:
    return np.maximum(np.abs(groups).max(axis=-1, keepdims=True), TINY)


def is_quantizable(layer: Layer, *kinds: type) -> bool:
    """A layer that is subclassed, patched or hooked goes on running as it is written, in floats."""
    return readable_class(layer) in kinds and not is_patched(layer)


def quantize_layers(model: Layer, bits: int = 8, *, shapes_only: bool = False) -> None:
    """Replace every `Linear` and `Embedding` inside a layer. Tied weights stay tied."""
    done: WeakKeyDictionary[Parameter, QuantizedLinear] = WeakKeyDictionary()

    def quantized(layer: Layer) -> Layer | None:
        if not is_quantizable(layer, Linear, Embedding):
            return None
        weight = vars(layer)["weight"]
        linear = QuantizedLinear(*weight.stored.shape[::-1], bias=False, bits=bits)
        if shapes_only:  # Until a file fills them, one zero stands for all, and takes no memory.
            linear.integers.value = np.broadcast_to(np.int8(0), linear.integers.value.shape)
        if done.setdefault(weight, linear) is linear and not shapes_only:
            linear.round_from(weight)
        linear.integers, linear.scales = done[weight].integers, done[weight].scales
        linear.bias = vars(layer).get("bias")
        return linear if isinstance(layer, Linear) else QuantizedEmbedding(linear)

    replace_layers(model, quantized)
