"""`LayerNorm` and `RMSNorm`, each in one pass over memory."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.errors import InputError
from scratchlm.fused.kernels.norms import Norm, normalize_backward, shared_normalize
from scratchlm.fused.kernels.products import NO_BIAS
from scratchlm.fused.summing import partial_sums
from scratchlm.nn.layer import Layer, runs_as
from scratchlm.nn.layers.layer_norm import LayerNorm
from scratchlm.nn.layers.rms_norm import RMSNorm
from scratchlm.nn.parameter import Gradients, Parameter


class NormCache(NamedTuple):
    """The input, and each row's μ and 1 / σ. The backward pass computes x̂ again from them."""

    x: Floats
    moments: Floats


class _FusedNorm:
    """What both twins share. Only `LayerNorm` has a bias, and only it subtracts the mean."""

    weight: Parameter
    epsilon: float

    def forward(self, x: Floats) -> tuple[Floats, NormCache]:
        gain, bias = self.weight.value, getattr(self, "bias", None)
        if x.shape[-1:] != gain.shape:
            raise InputError(f"this norm takes vectors of size {len(gain)}, not shape {x.shape}")
        x = np.ascontiguousarray(x, gain.dtype)
        y, moments = np.empty_like(x), np.empty((len(rows(x)), 2), x.dtype)
        shift = bias.value if bias else np.zeros_like(gain)
        norm = gain, shift, float(self.epsilon), bias is not None
        shared_normalize(len(moments), x.size, rows(x), norm, rows(y), moments)
        return y, NormCache(x, moments)

    def backward(self, dy: Floats, cache: NormCache, grads: Gradients) -> Floats:
        (x, moments), gain, bias = cache, self.weight.value, getattr(self, "bias", None)
        dy = np.ascontiguousarray(dy, x.dtype).reshape(rows(x).shape)
        dx, sums = np.empty_like(dy), partial_sums(len(dy), (2, len(gain)), x.dtype)
        normalize_backward(len(sums), x.size, dy, rows(x), moments, gain, bool(bias), dx, sums)
        for parameter, gradient in zip((self.weight, bias), sums.sum(axis=0), strict=True):
            if parameter and not parameter.frozen:
                grads.add(parameter, gradient)
        return dx.reshape(x.shape)


class FusedLayerNorm(_FusedNorm, LayerNorm):  # type: ignore[misc]  # Its cache is its own.
    """The same function as `LayerNorm`."""


class FusedRMSNorm(_FusedNorm, RMSNorm):  # type: ignore[misc]  # Its cache is its own.
    """The same function as `RMSNorm`."""


def norm_arrays(layer: Layer | None) -> Norm | None:
    """A norm or its absence, as the kernels take it. None for any other layer."""
    if layer is None:
        return NO_BIAS, NO_BIAS, 0.0, False
    if not (isinstance(layer, _FusedNorm) and runs_as(layer, FusedLayerNorm, FusedRMSNorm)):
        return None
    gain, bias = layer.weight.value, getattr(layer, "bias", None)
    shift = bias.value if bias else np.zeros_like(gain)
    fits = gain.dtype == shift.dtype == np.float32 and gain.shape == shift.shape
    return (gain, shift, float(layer.epsilon), bias is not None) if fits else None
