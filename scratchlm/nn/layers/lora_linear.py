"""Low-rank adaptation (Hu et al., 2021): fine-tuning a large matrix through two small ones."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Rng, rows
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.parameter import Gradients, Parameter


class LoRALinear(Linear):
    """y = x (W + B A)ᵀ + b = x Wᵀ + b + u Bᵀ, where u = x Aᵀ.

    W and b are those of another linear layer, and are usually frozen. B starts at zero, so at first
    this is the same function as that layer. The large matrix B A is never formed.

    Shapes: x (..., in) -> y (..., out); A (rank, in); B (out, rank).
    Gradients: du = dy B, dB = dyᵀ u, dA = duᵀ x, dx = dy W + du A.
    """

    def __init__(self, linear: Linear, rank: int, rng: Rng = None) -> None:
        self.weight, self.bias = linear.weight, linear.bias
        (outputs, inputs), dtype = self.weight.stored.shape, self.weight.read(slice(1)).dtype
        self.lora_a = Parameter(
            Parameter.uniform((rank, inputs), inputs**-0.5, rng).value.astype(dtype)
        )
        self.lora_b = Parameter(np.zeros((outputs, rank), dtype))

    def forward(self, x: Floats) -> tuple[Floats, Cache]:
        y, _ = super().forward(x)
        u = rows(x) @ self.lora_a.value.T
        y += (u @ self.lora_b.value.T).reshape(y.shape)
        return y, (x, u)

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        x, u = cache
        du = rows(dy) @ self.lora_b.value
        grads.add(self.lora_b, rows(dy).T @ u)
        grads.add(self.lora_a, du.T @ rows(x))
        dx = super().backward(dy, x, grads)
        dx += (du @ self.lora_a.value).reshape(x.shape)
        return dx
