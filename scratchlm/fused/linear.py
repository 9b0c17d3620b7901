"""The linear layers, with their products in the precision of the training step."""

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.kernels.products import NO_BIAS, Matrix, linear
from scratchlm.fused.kernels.teamwork import WEIGHTS_FOR_A_HELPER, work_queue
from scratchlm.fused.matmul import is_training, matmul
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear

FEW_VECTORS = 16
"""For up to this many, our own kernel is faster than BLAS, which first copies the weights."""


class FusedLinear(Linear):
    """The same function as `Linear`. The product adds the bias as it goes."""

    def matrix(self) -> Matrix:
        """The arrays, as the kernels take them."""
        return self.weight.value, None, self.bias.value if self.bias else NO_BIAS

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        weight = self.weight.value
        is_few = len(rows(x)) <= FEW_VECTORS and weight.size >= WEIGHTS_FOR_A_HELPER
        if is_few and x.dtype == weight.dtype == np.float32 and not is_training():
            # When generating, BLAS's own threads would spin against the helper of `work_queue`.
            y = linear(work_queue(weight.size), *self.matrix(), rows(x).copy())
        else:
            y = matmul(rows(x), weight.T, self.bias.value if self.bias else None)
        return y.reshape(*x.shape[:-1], -1), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add(self.weight, matmul(rows(dy).T, rows(x)))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        return matmul(rows(dy), self.weight.value).reshape(x.shape)


class FusedLoRALinear(LoRALinear, FusedLinear):
    """The same function as `LoRALinear`. Only the large matrix goes through `FusedLinear`."""
