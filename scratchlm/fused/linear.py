"""The linear layers, with their products in the precision of the training step."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.kernels.bfloat16 import widen
from scratchlm.fused.kernels.products import NO_BIAS, Matrix, linear
from scratchlm.fused.kernels.teamwork import WEIGHTS_FOR_A_HELPER, work_queue
from scratchlm.fused.matmul import is_training, matmul
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear

FEW_VECTORS = 16
"""For up to this many, our own kernel is faster than BLAS, which first copies the weights."""

_WEIGHTS_AT_ONCE = 1 << 19
"""As floats, these stay in the cache until BLAS has read them."""

Unpack: TypeAlias = Callable[[slice, Floats], None]
"""It writes some rows of a matrix that is stored in fewer bits into an array of float32."""


class FusedLinear(Linear):
    """The same function as `Linear`. Weights in bfloat16 are never all widened at once."""

    def matrix(self) -> Matrix:
        """The arrays, as the kernels take them."""
        return self.weight.stored, None, self.bias.value if self.bias else NO_BIAS

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        weight, bias = self.weight.stored, self.bias.value if self.bias else None
        is_bfloat16 = weight.dtype == np.uint16
        is_large = weight.size >= WEIGHTS_FOR_A_HELPER and weight.dtype == np.float32
        is_few = len(rows(x)) <= FEW_VECTORS and x.dtype == np.float32 and not is_training()
        if is_few and (is_large or is_bfloat16):
            # When generating, BLAS's own threads would spin against the helper of `work_queue`.
            y = linear(work_queue(weight.size), *self.matrix(), rows(x).copy())
        elif is_bfloat16:
            y = product_in_blocks(rows(x), weight.shape, self._unpack, bias)
        else:
            y = matmul(rows(x), weight.T, bias)
        return y.reshape(*x.shape[:-1], len(weight)), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add(self.weight, matmul(rows(dy).T, rows(x)))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        if self.weight.stored.dtype != np.uint16:
            return matmul(rows(dy), self.weight.value).reshape(x.shape)
        dx = np.zeros(rows(x).shape, dy.dtype)
        for some, weights in _blocks(self.weight.stored.shape, self._unpack, len(dx)):
            matmul(rows(dy)[:, some], weights, dx, dx)
        return dx.reshape(x.shape)

    def _unpack(self, some: slice, weights: Floats) -> None:
        widen(self.weight.stored[some].ravel(), weights.ravel())


class FusedLoRALinear(LoRALinear, FusedLinear):
    """The same function as `LoRALinear`. Only the large matrix goes through `FusedLinear`."""


def product_in_blocks(
    x: Floats, shape: tuple[int, ...], unpack: Unpack, bias: Floats | None
) -> Floats:
    """x Wᵀ + b, where only a few rows of W are floats at a time."""
    y = np.empty((len(x), shape[0]), np.result_type(x, np.float32))
    for some, weights in _blocks(shape, unpack, len(x)):
        matmul(x, weights.T, None if bias is None else bias[some], y[:, some])
    return y


def _blocks(shape: tuple[int, ...], unpack: Unpack, vectors: int) -> Iterator[tuple[slice, Floats]]:
    """Yield which rows, and their floats. Each block overwrites the one before it.

    BLAS copies the vectors for each block, so with many vectors a block is larger.
    """
    height, width = shape
    count = -(-height // max(_WEIGHTS_AT_ONCE // width, 4 * vectors, 1))
    buffer = np.empty((-(-height // count), width), np.float32)
    for start in range(0, height, len(buffer)):
        some, weights = slice(start, start + len(buffer)), buffer[: height - start]
        unpack(some, weights)
        yield some, weights
