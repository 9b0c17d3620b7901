"""Fine-tuning with LoRA: freeze a model, and train a low-rank update of each linear layer.

The equations are in `nn/layers/lora_linear.py`. The updates are then added to the weights, or are
saved on their own as an adapter (`pretrained/adapter_writing.py`).
"""

import numpy as np

from scratchlm.errors import SettingsError, option
from scratchlm.models.base import TrainableModel
from scratchlm.nn.replacing import copy_over_same_arrays
from scratchlm.nn.updates import A_AND_B, add_updates, updated_layers


def with_lora(model: TrainableModel, rank: int, rng: np.random.Generator) -> TrainableModel:
    """A frozen copy of a model, over the same arrays, with an update on each linear layer.

    An update that the model already has is copied and goes on training, with at least this rank.
    So several runs in a row give one adapter. The model itself stays as it is.
    """
    if not model.is_trained:
        raise SettingsError(
            f"{option('lora')} adapts a model that is already trained, and this one is new"
        )
    adapted = copy_over_same_arrays(model)
    add_updates(adapted, adapted.network)
    if not (layers := updated_layers(adapted)):
        raise SettingsError(
            f"{option('lora')} adapts linear layers, and this model has none: leave it out"
        )
    most = min(min(len(layer.lora_b.value), layer.lora_a.value.shape[1]) for layer in layers)
    if rank > most:
        raise SettingsError(f"{option('lora')} must be at most {most} for this model")
    for layer in layers:
        layer.raise_rank(rank, rng)  # This also gives it an A and a B of its own.
    for name, parameter in adapted.parameters().items():
        parameter.frozen = not name.endswith(A_AND_B)
    adapted.fused = model.fused
    return adapted
