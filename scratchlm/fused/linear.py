"""The linear layers. They train in the precision of the step, and otherwise use `product`."""

from collections.abc import Iterator

import numpy as np

from scratchlm._support.arrays import Floats, Ids, rows
from scratchlm.fused.kernels.matrices import widen
from scratchlm.fused.kernels.products import (
    NO_BIAS,
    Bfloat16,
    Float32,
    Int4,
    Int8,
    Weights,
    product,
)
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.matmul import is_training, matmul
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.nn.parameter import Gradients, Parameter

_FEW_VECTORS, _LONG_VECTORS = 64, 512
"""BLAS first copies the weights. In float32, that pays for many vectors that are short."""

_WEIGHTS_AT_ONCE = 1 << 19
"""As floats, these stay in the cache until the product has read them."""


class FusedLinear(Linear):
    """The same function as `Linear`. Weights in bfloat16 are never all widened at once."""

    def weights(self) -> Weights | None:
        """The arrays for `product`, if it takes their types."""
        weight = self.weight.stored
        return _if_suitable(
            (Bfloat16 if weight.dtype == np.uint16 else Float32)(weight, _bias(self.bias)), weight
        )

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        weight, bias = self.weight.stored, self.bias.value if self.bias else None
        is_bfloat16 = weight.dtype == np.uint16
        is_faster = is_bfloat16 or len(rows(x)) <= _FEW_VECTORS or x.shape[-1] >= _LONG_VECTORS
        if is_faster and not is_training() and x.dtype == np.float32 and (found := self.weights()):
            return _product(found, x), x
        if not is_bfloat16:
            return matmul(rows(x), weight.T, bias).reshape(*x.shape[:-1], len(weight)), x
        y = np.empty((len(rows(x)), len(weight)), np.result_type(x, np.float32))
        for some, floats in _widened_blocks(weight, len(y)):
            matmul(rows(x), floats.T, None if bias is None else bias[some], y[:, some])
        return y.reshape(*x.shape[:-1], len(weight)), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add(self.weight, matmul(rows(dy).T, rows(x)))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        if self.weight.stored.dtype != np.uint16:
            return matmul(rows(dy), self.weight.value).reshape(x.shape)
        dx = np.zeros(rows(x).shape, dy.dtype)
        for some, weights in _widened_blocks(self.weight.stored, len(dx)):
            matmul(rows(dy)[:, some], weights, dx, dx)
        return dx.reshape(x.shape)


class FusedLoRALinear(LoRALinear):
    """The same function as `LoRALinear`."""


class FusedQuantizedLinear(QuantizedLinear):
    """The same function as `QuantizedLinear`, which multiplies the integers themselves."""

    def weights(self) -> Weights | None:
        """The arrays for `product`, if it takes their types."""
        q, s, kind = self.integers.stored, self.scales.stored, Int8 if self.bits == 8 else Int4
        weights = kind(q, s, _bias(self.bias), self.inputs, self.outputs)
        return _if_suitable(weights, s) if q.dtype == np.int8 and q.flags.c_contiguous else None

    def forward(self, x: Floats) -> tuple[Floats, None]:
        if x.dtype == np.float32 and (found := self.weights()):
            return _product(found, x), None
        return super().forward(x)


def _bias(bias: Parameter | None) -> Floats:
    return bias.value if bias else NO_BIAS


def _if_suitable(weights: Weights, floats: Floats) -> Weights | None:
    is_plain = floats.flags.c_contiguous and weights.bias.dtype == np.float32
    return weights if is_plain and floats.dtype in (np.float32, np.uint16) else None


def _product(weights: Weights, x: Floats) -> Floats:
    y = product(work_queue(weights[0].size), weights, np.ascontiguousarray(rows(x)))
    return y.reshape(*x.shape[:-1], y.shape[1])


def _widened_blocks(bits: Ids, vectors: int) -> Iterator[tuple[slice, Floats]]:
    """Yield which rows, and their floats. Each block overwrites the one before it.

    The product copies the vectors for each block, so with many vectors a block is larger.
    """
    height, width = bits.shape
    count = -(-height // max(_WEIGHTS_AT_ONCE // width, 4 * vectors, 1))
    buffer = np.empty((-(-height // count), width), np.float32)
    for start in range(0, height, len(buffer)):
        some, floats = slice(start, start + len(buffer)), buffer[: height - start]
        widen(bits[some].ravel(), floats.ravel())
        yield some, floats
