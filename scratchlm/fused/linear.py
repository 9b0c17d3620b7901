"""The linear layers, with their products in the precision of the training step."""

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.matmul import matmul
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear


class FusedLinear(Linear):
    """The same function as `Linear`. The product adds the bias as it goes."""

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = matmul(rows(x), self.weight.value.T, self.bias.value if self.bias else None)
        return y.reshape(*x.shape[:-1], -1), x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        if not self.weight.frozen:
            grads.add(self.weight, matmul(rows(dy).T, rows(x)))
        if self.bias is not None and not self.bias.frozen:
            grads.add(self.bias, rows(dy).sum(axis=0))
        return matmul(rows(dy), self.weight.value).reshape(x.shape)


class FusedLoRALinear(LoRALinear, FusedLinear):
    """The same function as `LoRALinear`. Only the large matrix goes through `FusedLinear`."""
