"""Fine-tuning with LoRA: freeze a model, train low-rank updates, then add them to its weights.

The equations are in `nn/layers/lora_linear.py`. Only a checkpoint holds the updates apart. A
finished model has them merged, so it runs and is exported like any other.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import SettingsError, option
from scratchlm.models.base import TrainableModel
from scratchlm.nn.layer import Layer, is_patched, readable_class, sublayers
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.replacing import copy_over_same_arrays, replace_layers

_A, _B = "lora_a", "lora_b"


def with_lora(model: TrainableModel, rank: int, rng: np.random.Generator) -> TrainableModel:
    """A frozen copy of a model, over the same arrays, with an update on each linear layer."""
    if not model.is_trained:
        raise SettingsError(
            f"{option('lora')} adapts a model that is already trained, and this one is new"
        )
    adapted = copy_over_same_arrays(model)
    for parameter in adapted.parameters().values():
        parameter.frozen = True

    def with_update(layer: Any) -> Layer | None:
        if readable_class(layer) is not Linear or is_patched(layer):
            return None
        if rank > (most := min(layer.weight.stored.shape)):
            raise SettingsError(f"{option('lora')} must be at most {most} for this model")
        return LoRALinear(layer, rank, rng)

    replace_layers(adapted.network, with_update)
    if not any(isinstance(layer, LoRALinear) for layer in sublayers(adapted)):
        raise SettingsError(
            f"{option('lora')} adapts linear layers, and this model has none: leave it out"
        )
    adapted.fused = model.fused
    return adapted


def merge_lora(model: Layer, arrays: Mapping[str, Floats]) -> None:
    """W = W + B A, for each update among the arrays of a saved model. There may be none."""
    for layer in [name.removesuffix(_A) for name in arrays if name.endswith(f".{_A}")]:
        weight = model.parameters()[layer + "weight"]
        weight.value += arrays[layer + _B] @ arrays[layer + _A]
