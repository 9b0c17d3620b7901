"""Replacing some of a model's layers, as quantizing and LoRA do."""

import copy
from collections.abc import Callable
from typing import Any

from scratchlm.nn.layer import AnyLayer, Layer


def replace_layers(part: Any, replace: Callable[[Layer], Layer | None]) -> Any:
    """Put `replace(layer)` in the place of each layer inside `part`, unless that is None."""
    if isinstance(part, Layer):
        if replacement := replace(part):
            return replacement
        for name in vars(part):
            vars(part)[name] = replace_layers(vars(part)[name], replace)
    elif type(part) in (list, tuple):
        return type(part)(replace_layers(item, replace) for item in part)
    elif type(part) is dict:
        return {key: replace_layers(item, replace) for key, item in part.items()}
    return part


def copy_over_same_arrays(model: AnyLayer) -> AnyLayer:
    """A copy whose layers can be replaced. The weights and the vocabulary are not copied."""
    shared = [getattr(model, "vocabulary", None), *(p.stored for p in model.parameters().values())]
    return copy.deepcopy(model, {id(part): part for part in shared})
