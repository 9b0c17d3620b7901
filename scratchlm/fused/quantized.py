"""`QuantizedLinear`, which never holds all its weights as floats."""

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels.int8 import dequantize
from scratchlm.fused.kernels.products import NO_BIAS, Matrix, linear
from scratchlm.fused.kernels.teamwork import work_queue
from scratchlm.fused.linear import FEW_VECTORS, product_in_blocks
from scratchlm.nn.layers.quantized import GROUP, QuantizedLinear


class FusedQuantizedLinear(QuantizedLinear):
    """The same function as `QuantizedLinear`."""

    def matrix(self) -> Matrix:
        """The arrays, as the kernels take them."""
        bias = self.bias.value if self.bias else NO_BIAS
        return self.integers.value, self.scales.value, bias

    def forward(self, x: Floats) -> tuple[Floats, None]:
        integers, scales = self.integers.value, self.scales.value
        if x.shape[-1:] != (self.inputs,):
            raise InputError(f"this layer takes vectors of size {self.inputs}, not shape {x.shape}")
        if (x.dtype, integers.dtype, scales.dtype) != (np.float32, np.int8, np.float32):
            return super().forward(x)
        if len(rows(x)) <= FEW_VECTORS:
            y = linear(work_queue(integers.size), *self.matrix(), rows(x).copy())
        else:
            padding = integers.shape[1] - self.inputs
            padded = np.pad(rows(x), [(0, 0), (0, padding)]) if padding else rows(x)
            bias = self.bias.value if self.bias else None
            y = product_in_blocks(padded, integers.shape, self._unpack, bias)
        return y.reshape(*x.shape[:-1], len(integers)), None

    def _unpack(self, some: slice, weights: Floats) -> None:
        scales = self.scales.value[some].reshape(weights.size // GROUP)
        dequantize(self.integers.stored[some].ravel(), scales, weights.ravel())
