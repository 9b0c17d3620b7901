"""`LayerNorm` and `RMSNorm`, each in one pass over memory."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels.norms import normalize, normalize_backward
from scratchlm.fused.kernels.products import NO_BIAS
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.parameter import Parameter


class NormCache(NamedTuple):
    """The input, and each row's μ and 1 / σ. The backward pass computes x̂ again from them."""

    x: Floats
    moments: Floats


class _FusedNorm:
    """What both twins share. Only `LayerNorm` has a bias, and only it subtracts the mean."""

    weight: Parameter
    epsilon: float

    def arrays(self) -> tuple[Floats, Floats, float]:
        """The gain, bias and ε, as the kernels that generate take them."""
        bias = getattr(self, "bias", None)
        return self.weight.value, bias.value if bias else NO_BIAS, float(self.epsilon)

    def forward(self, x: Floats) -> tuple[Floats, NormCache]:
        gain, bias = self.weight.value, getattr(self, "bias", None)
        if x.shape[-1:] != gain.shape:
            raise InputError(f"this norm takes vectors of size {len(gain)}, not shape {x.shape}")
        x = np.ascontiguousarray(x, gain.dtype)
        y, moments = np.empty_like(x), np.empty((len(rows(x)), 2), x.dtype)
        shift = bias.value if bias else np.zeros_like(gain)
        normalize(rows(x), gain, shift, self.epsilon, bias is not None, rows(y), moments)
        return y, NormCache(x, moments)

    def backward(self, dy: Floats, cache: NormCache, grads: Gradients) -> Floats:
        (x, moments), gain, bias = cache, self.weight.value, getattr(self, "bias", None)
        dy = np.ascontiguousarray(dy, x.dtype).reshape(rows(x).shape)
        dx, (d_gain, d_bias) = np.empty_like(dy), np.zeros((2, len(gain)), x.dtype)
        normalize_backward(dy, rows(x), moments, gain, bias is not None, dx, d_gain, d_bias)
        for parameter, gradient in [(self.weight, d_gain), (bias, d_bias)]:
            if parameter and not parameter.frozen:
                grads.add(parameter, gradient)
        return dx.reshape(x.shape)


class FusedLayerNorm(_FusedNorm, LayerNorm):  # type: ignore[misc]  # Its cache is its own.
    """The same function as `LayerNorm`."""


class FusedRMSNorm(_FusedNorm, RMSNorm):  # type: ignore[misc]  # Its cache is its own.
    """The same function as `RMSNorm`."""
