"""`GELU`, `ExactGELU` and `SwiGLU`, each in one pass over memory."""

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.fused.kernels import activations as kernels
from scratchlm.fused.kernels.exact_gelu import exact_gelu
from scratchlm.nn.layers.exact_gelu import ExactGELU
from scratchlm.nn.layers.gelu import GELU
from scratchlm.nn.layers.swiglu import SwiGLU
from scratchlm.nn.parameter import Gradients


class FusedGELU(GELU):
    """The same function as `GELU`."""

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = np.empty(x.shape, x.dtype)
        kernels.shared_gelu(x.size, x.size, x.ravel(), y.ravel())
        return y, x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        dx = np.empty(x.shape, x.dtype)
        kernels.gelu_backward(x.size, x.size, dy.reshape(x.size), x.ravel(), dx.ravel())
        return dx


class FusedExactGELU(ExactGELU):
    """The same function as `ExactGELU`. The kernel is exact enough only for float32."""

    def forward(self, x: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
        if x.dtype != np.float32:
            return super().forward(x)
        below, y = np.empty(x.shape, x.dtype), np.empty(x.shape, x.dtype)
        exact_gelu(x.ravel(), below.ravel(), y.ravel())
        return y, (x, below)


class FusedSwiGLU(SwiGLU):
    """The same function as `SwiGLU`."""

    def forward(self, x: Floats) -> tuple[Floats, Floats]:
        y = np.empty((*x.shape[:-1], x.shape[-1] // 2), x.dtype)
        kernels.shared_swiglu(len(rows(y)), y.size, _halves(x), rows(y))
        return y, x

    def backward(self, dy: Floats, x: Floats, grads: Gradients) -> Floats:
        halves, dx = _halves(x), np.empty(x.shape, x.dtype)
        kernels.swiglu_backward(
            len(halves), dy.size, dy.reshape(halves[:, 0].shape), halves, _halves(dx)
        )
        return dx


def _halves(x: Floats) -> Floats:
    """(..., 2F) -> (N, 2, F)."""
    return x.reshape(len(rows(x)), 2, x.shape[-1] // 2)
