"""The library's layers, holding an exercise's arrays as their parameters."""

from typing import NamedTuple, TypeVar

import numpy as np

from scratchlm._support.arrays import Floats, leaves
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import AnyLayer, Layer
from scratchlm.nn.layers.cell import Cell

AnyCell = TypeVar("AnyCell", bound=Cell)


class LayerCache(NamedTuple):
    layer: Layer
    cache: object


def holding(layer: AnyLayer, *values: Floats) -> AnyLayer:
    """The layer, with these as the values of its parameters, in order."""
    for parameter, value in zip(layer.parameters().values(), values, strict=True):
        parameter.value = value
    return layer


def cell(kind: type[AnyCell], W_ih: Floats, W_hh: Floats, b: Floats) -> AnyCell:
    """A cell with one bias. The library's second one, which PyTorch also has, is left at zero."""
    return holding(kind(W_ih.shape[1], W_hh.shape[1]), W_ih, W_hh, b, np.zeros_like(b))


def forward(layer: Layer, *inputs: object) -> Outputs:
    """Each output, and then a cache for `backward`."""
    output, cache = layer.forward(*inputs)
    return *leaves(output), LayerCache(layer, cache)


def backward(d_output: object, cache: LayerCache) -> tuple[Floats, ...]:
    """The gradient of each input that has one, and then of each parameter but the second bias."""
    grads = Gradients()
    d_inputs = cache.layer.backward(d_output, cache.cache, grads)
    parameters = cache.layer.parameters()
    d_parameters = [grads[parameters[name]] for name in parameters if name != "bias_hh"]
    return *(d for d in leaves(d_inputs) if d is not None), *d_parameters
