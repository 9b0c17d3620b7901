"""`QuantizedLinear`, which never holds all its weights as floats."""

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels.int8 import dequantize
from scratchlm.fused.kernels.products import NO_BIAS, Matrix, linear
from scratchlm.fused.kernels.teamwork import work_queue
from scratchlm.fused.linear import FEW_VECTORS
from scratchlm.nn.layers.quantized import GROUP, QuantizedLinear

_WEIGHTS_AT_ONCE = 1 << 21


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
            y = np.empty((len(rows(x)), len(integers)), np.float32)
            step = max(_WEIGHTS_AT_ONCE // self.inputs, 1)
            for some in (slice(start, start + step) for start in range(0, len(scales), step)):
                weights = np.empty(integers[some].shape, np.float32)
                dequantize(
                    integers[some].ravel(),
                    scales[some].reshape(weights.size // GROUP),
                    weights.ravel(),
                )
                np.matmul(rows(x), weights[:, : self.inputs].T, out=y[:, some])
            if self.bias:
                y += self.bias.value
        return y.reshape(*x.shape[:-1], len(integers)), None
