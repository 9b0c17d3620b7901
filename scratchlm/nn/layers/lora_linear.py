"""Low-rank adaptation (Hu et al., 2021): fine-tuning a large matrix through two small ones."""

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Rng, rows
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.nn.parameter import Gradients, Parameter


class LoRALinear(Layer):
    """y = x (W + B A)ᵀ + b = base(x) + u Bᵀ, where u = x Aᵀ.

    The base is a linear layer with the weights W and b, which are usually frozen. It may be
    quantized (QLoRA: Dettmers et al., 2023). B starts at zero, so at first this is the same
    function as the base. The large matrix B A is never formed.

    Shapes: x (..., in) -> y (..., out); A (rank, in); B (out, rank).
    Gradients: du = dy B, dB = dyᵀ u, dA = duᵀ x, dx = dy W + du A.
    """

    def __init__(self, base: Linear | QuantizedLinear, rank: int, rng: Rng = None) -> None:
        self.base = base
        if isinstance(base, QuantizedLinear):
            outputs, inputs, dtype = base.outputs, base.inputs, base.scales.read(slice(1)).dtype
        else:
            (outputs, inputs), dtype = base.weight.stored.shape, base.weight.read(slice(1)).dtype
        self.lora_a = Parameter(np.zeros((0, inputs), dtype))
        self.lora_b = Parameter(np.zeros((outputs, 0), dtype))
        self.raise_rank(rank, rng)

    @property
    def rank(self) -> int:
        """The number of rows of A."""
        return len(self.lora_a.value)

    def raise_rank(self, rank: int, rng: Rng = None) -> None:
        """Add random rows to A and columns of zeros to B, which does not change the function."""
        a, b, more = self.lora_a.value, self.lora_b.value, max(rank - self.rank, 0)
        drawn = Parameter.uniform((more, a.shape[1]), a.shape[1] ** -0.5, rng).value
        self.lora_a.value = np.concatenate([a, drawn.astype(a.dtype)])
        self.lora_b.value = np.pad(b, [(0, 0), (0, more)])

    def merged_weight(self) -> Floats:
        """W + B A."""
        base = self.base
        weight = base.dequantized() if isinstance(base, QuantizedLinear) else base.weight.read()
        return weight + self.lora_b.value @ self.lora_a.value

    def parameters(self) -> dict[str, Parameter]:
        """The base's parameters keep the names that they have without an update."""
        return {name.removeprefix("base."): found for name, found in super().parameters().items()}

    def forward(self, x: Floats) -> tuple[Floats, Cache]:
        y, base_cache = self.base.forward(x)
        u = rows(x) @ self.lora_a.value.T
        return y + (u @ self.lora_b.value.T).reshape(y.shape), (base_cache, x, u)

    def backward(self, dy: Floats, cache: Cache, grads: Gradients) -> Floats:
        base_cache, x, u = cache
        du = rows(dy) @ self.lora_b.value
        grads.add(self.lora_b, rows(dy).T @ u)
        grads.add(self.lora_a, du.T @ rows(x))
        return self.base.backward(dy, base_cache, grads) + (du @ self.lora_a.value).reshape(x.shape)
