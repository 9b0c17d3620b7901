"""Fine-tuning with LoRA: freeze a model, train low-rank updates, then add them to its weights.

The equations are in `nn/layers/lora_linear.py`. Only a checkpoint holds the updates apart. A
finished model has them merged, so it runs and is exported like any other.
"""

import copy
from collections.abc import Mapping

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import SettingsError
from scratchlm.models.base import TrainableModel
from scratchlm.nn.layer import Layer, sublayers
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear

_A, _B = "lora_a", "lora_b"


def with_lora(model: TrainableModel, rank: int, rng: np.random.Generator) -> TrainableModel:
    """A frozen copy of a model, over the same arrays, with an update on each linear layer."""
    if not model.is_initialized:
        raise SettingsError("--lora adapts a model that is already trained: pass --init MODEL")
    shared = [model.vocabulary, *(parameter.value for parameter in model.parameters().values())]
    adapted = copy.deepcopy(model, {id(part): part for part in shared})
    adapted.fused = False  # Its readable layers are replaced, and then fused again.
    for parameter in adapted.parameters().values():
        parameter.frozen = True
    linear = [
        (parent, name, layer)
        for parent in sublayers(adapted.network)
        for name, layer in vars(parent).items()
        if type(layer) is Linear
    ]
    if not linear:
        raise SettingsError("--lora adapts linear layers, and this model has none: leave it out")
    for parent, name, layer in linear:
        if rank > min(layer.weight.value.shape):
            raise SettingsError(
                f"--lora must be at most {min(layer.weight.value.shape)} for this model"
            )
        setattr(parent, name, LoRALinear(layer, rank, rng))
    adapted.fused = model.fused
    return adapted


def merge_lora(model: Layer, arrays: Mapping[str, Floats]) -> None:
    """W = W + B A, for each update among the arrays of a saved model. There may be none."""
    for layer in [name.removesuffix(_A) for name in arrays if name.endswith(f".{_A}")]:
        weight = model.parameters()[layer + "weight"]
        weight.value += arrays[layer + _B] @ arrays[layer + _A]
