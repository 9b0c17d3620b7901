"""Putting LoRA's low-rank updates on a model's linear layers, and taking them off again."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layer import Layer, is_patched, readable_class, sublayers
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.nn.parameter import Parameter
from scratchlm.nn.replacing import replace_layers

A_AND_B = (".lora_a", ".lora_b")
"""How the names of an update's parameters end."""


def updated_layers(model: Layer) -> list[LoRALinear]:
    """Every layer that has an update."""
    return [layer for layer in sublayers(model) if isinstance(layer, LoRALinear)]


def add_updates(model: Layer, part: Layer) -> None:
    """Give each linear layer in a part of the model an update of rank 0, unless it has one.

    A hooked or patched layer gets none. Nor does a tied one, since merging would change the other.
    """
    layers: list[Any] = sublayers(model)
    uses = Counter(p for layer in layers for p in vars(layer).values() if isinstance(p, Parameter))
    updated = {
        id(layer): LoRALinear(layer, 0)
        for layer in layers
        if readable_class(layer) in (Linear, QuantizedLinear)
        and not is_patched(layer)
        and all(uses[parameter] == 1 for parameter in layer.parameters().values())
    }
    replace_layers(part, lambda x: x if isinstance(x, LoRALinear) else updated.get(id(x)))


def remove_updates(model: Layer, layers: list[LoRALinear]) -> None:
    """Put these layers' bases back in their places."""
    bases = {id(layer): layer.base for layer in layers}
    replace_layers(model, lambda layer: bases.get(id(layer)))


def set_updates(model: Any, arrays: Mapping[str, Floats]) -> None:
    """Give the model the updates among these named arrays, in place of any that it has there."""
    add_updates(model, model)
    parameters = model.parameters()
    for layer in dict.fromkeys(
        name.rpartition(".")[0] for name in arrays if name.endswith(A_AND_B)
    ):
        a, b = parameters[f"{layer}.lora_a"], parameters[f"{layer}.lora_b"]
        new_a, new_b = arrays[f"{layer}.lora_a"], arrays[f"{layer}.lora_b"]
        rank, inputs, outputs = len(new_a), a.value.shape[1], len(b.value)
        if (new_a.shape, new_b.shape) != ((rank, inputs), (outputs, rank)):
            raise ValueError(f"the update of {layer} does not fit it")
        a.value, b.value = (np.array(new, a.value.dtype, order="C") for new in (new_a, new_b))
    remove_updates(model, [layer for layer in updated_layers(model) if not layer.rank])
    model.fused = model.fused  # The new layers get their twins.


def merge_updates(model: Layer) -> None:
    """W = W + B A, which leaves an ordinary model.

    A quantized layer keeps its update apart, since rounding the sum would lose most of the update.
    """
    layers = [layer for layer in updated_layers(model) if isinstance(layer.base, Linear)]
    for layer in layers:
        vars(layer.base)["weight"].value = layer.merged_weight()
    remove_updates(model, layers)


def float_weights(model: Layer) -> Iterator[tuple[str, Floats]]:
    """Each parameter of the same model in floats and with its updates merged, one at a time."""
    layers = sublayers(model)
    quantized = [layer for layer in layers if isinstance(layer, QuantizedLinear)]
    read: dict[Parameter, Callable[[], Floats]] = {x.integers: x.dequantized for x in quantized}
    for layer in updated_layers(model):
        read[next(iter(layer.base.parameters().values()))] = layer.merged_weight
    scales = {layer.scales for layer in quantized}
    for name, parameter in model.distinct_parameters().items():
        if not name.endswith(A_AND_B) and parameter not in scales:
            ours = re.sub(r"(\.linear)?\.integers$", ".weight", name)
            yield ours, read.get(parameter, parameter.read)()
