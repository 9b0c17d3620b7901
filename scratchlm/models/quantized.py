"""`quantize`, which gives a trained transformer int8 weights."""

from dataclasses import replace

from scratchlm.errors import InputError
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.layers.quantized import quantize_layers
from scratchlm.nn.replacing import copy_over_same_arrays


def quantize(model: TransformerModel, *, in_place: bool = False) -> TransformerModel:
    """A copy of a transformer with int8 weights, which is smaller and generates faster.

    It scores and generates, but it cannot be trained. `QuantizedLinear` has the method.
    With `in_place`, the model itself changes. Each matrix is then freed as soon as it is rounded.
    """
    if not isinstance(model, TransformerModel):
        raise InputError(f"only a transformer can be quantized, not this {type(model).__name__}")
    if model.settings.bits:
        raise InputError("this model is already quantized")
    small = model if in_place else copy_over_same_arrays(model)
    quantize_layers(small)
    kept = {id(parameter.stored) for parameter in model.parameters().values() if not in_place}
    for parameter in small.parameters().values():
        if id(parameter.stored) in kept:  # Such as a norm's, which the original may go on training.
            parameter.value = parameter.read().copy()
    small.settings, small.is_trained = replace(model.settings, bits=8), True
    small.fused = model.fused  # The new layers get their twins too.
    return small
