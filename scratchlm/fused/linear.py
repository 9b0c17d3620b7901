"""The linear layers. A few vectors go through `product`, and more through `matmul`."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, rows
from scratchlm.fused.kernels import low_rank
from scratchlm.fused.kernels.integer_backward import CHUNK, ROWS, multiply_groups, round_rows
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
from scratchlm.fused.summing import add_product, column_sums
from scratchlm.nn.layer import runs_as
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import GROUP, PANEL, QuantizedLinear
from scratchlm.nn.parameter import Gradients, Parameter

_FEW_VECTORS = 64
"""`matmul` first copies the weights, which pays only for more vectors than this."""


class FusedLinear(Linear):
    """The same function as `Linear`. Weights in bfloat16 are never all widened at once."""

    def weights(self) -> Weights | None:
        """The arrays for `product`, if it takes their types."""
        weight = self.weight.stored
        return _if_suitable(
            (Bfloat16 if weight.dtype == np.uint16 else Float32)(weight, _bias(self.bias)), weight
        )

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        is_few = len(rows(x)) <= _FEW_VECTORS and not is_training()
        if is_few and x.dtype == np.float32 and (found := self.weights()):
            return _product(found, x), x
        weight, bias = self.weight.stored, self.bias.value if self.bias else None
        return matmul(rows(x), weight.T, bias).reshape(*x.shape[:-1], len(weight)), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            add_product(grads, self.weight, rows(dy).T, rows(x))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, column_sums(rows(dy)))
        return matmul(rows(dy), self.weight.stored).reshape(x.shape)


class FusedLoRALinear(LoRALinear):
    """The same function as `LoRALinear`. It adds the update to the base's result in place."""

    def forward(self, x: Floats) -> tuple[Floats, Cache]:
        if not self._suits_the_kernel(x):
            return super().forward(x)
        y, base_cache = self.base.forward(x)
        a, b = self.lora_a.value, self.lora_b.value
        u = low_rank.forward(work_queue(y.size), _contiguous(x), a, b, rows(y))
        return y, (base_cache, x, u)

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        base_cache, x, u = cache
        if not self._suits_the_kernel(x, dy, u):
            return super().backward(dy, cache, grads)
        dx, a, b = self.base.backward(dy, base_cache, grads), self.lora_a.value, self.lora_b.value
        given = _contiguous(dy), _contiguous(x), u, a, b, rows(dx)
        da, db = low_rank.backward(work_queue(dy.size), *given)
        grads.add(self.lora_a, da)
        grads.add(self.lora_b, db)
        return dx

    def _suits_the_kernel(self, *arrays: Floats) -> bool:
        """Only a twin's result is sure to be a new, contiguous array that nobody else holds."""
        factors = self.lora_a.value, self.lora_b.value
        return (
            runs_as(self.base, FusedLinear, FusedQuantizedLinear)
            and all(array.dtype == np.float32 for array in (*arrays, *factors))
            and all(factor.flags.c_contiguous for factor in factors)
            and self.base.weights() is not None  # type: ignore[union-attr]
        )


class FusedQuantizedLinear(QuantizedLinear):
    """The same function as `QuantizedLinear`, with products of integers in both directions."""

    def weights(self) -> Weights | None:
        """The arrays for `product`, if it takes their types."""
        q, s, kind = self.integers.stored, self.scales.stored, Int8 if self.bits == 8 else Int4
        weights = kind(q, s, _bias(self.bias), self.inputs, self.outputs)
        return _if_suitable(weights, s) if q.dtype == np.int8 and q.flags.c_contiguous else None

    def forward(self, x: Floats) -> tuple[Floats, None]:
        if x.dtype == np.float32 and (found := self.weights()):
            return _product(found, x), None
        return super().forward(x)

    def backward(self, dy: Floats, cache: None, grads: Gradients) -> Floats:
        if dy.dtype != np.float32 or self.scales.stored.dtype != np.uint16 or not self.weights():
            return super().backward(dy, cache, grads)
        fours, count = self.integers.stored.view(np.int32)[..., 0], len(rows(dy))
        (panels, groups), height = fours.shape[:2], -(-count // ROWS) * ROWS
        t = np.zeros((height, -(-PANEL * panels // CHUNK)), np.float32)
        p = np.empty((t.shape[1], height, CHUNK), np.int16)
        dx = np.empty((height, GROUP * groups), np.float32)
        round_rows(count, dy.size, _contiguous(dy).reshape(count, self.outputs), p, t)
        pairs, scales = p.view(np.int32), self.scales.read()
        multiply_groups(groups, height * fours.size // 4, pairs, t, fours, scales, dx)
        return np.ascontiguousarray(dx[:count, : self.inputs]).reshape(*dy.shape[:-1], self.inputs)


def _contiguous(x: Floats) -> Floats:
    return np.ascontiguousarray(rows(x))


def _bias(bias: Parameter | None) -> Floats:
    return bias.value if bias else NO_BIAS


def _if_suitable(weights: Weights, floats: Floats) -> Weights | None:
    is_plain = floats.flags.c_contiguous and weights.bias.dtype == np.float32
    return weights if is_plain and floats.dtype in (np.float32, np.uint16) else None


def _product(weights: Weights, x: Floats) -> Floats:
    y = product(work_queue(weights[0].size), weights, _contiguous(x))
    return y.reshape(*x.shape[:-1], y.shape[1])
