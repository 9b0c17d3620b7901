"""peft's format for a LoRA adapter: the keys of its configuration, and the names of its tensors.

peft gives each matrix of transformers its own update, (lora_alpha / r) B A. We keep the matrices of
queries, keys and values in one layer, and those of the gate and of `up` in another. So in reading,
their A's are stacked, and each B fills one block of our B. In writing, they all get our one A.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.errors import ModelFileError, quote
from scratchlm.models.architectures.base import Config, require
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.layer import named_layers
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.replacing import copy_over_same_arrays
from scratchlm.nn.updates import add_updates

_A, _B = "base_model.model.{}.lora_A.weight", "base_model.model.{}.lora_B.weight"

_SUPPORTED: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "task_type": ("CAUSAL_LM", None),
    "bias": ("none",),
    # The other ways to start, such as PiSSA, also change the base's weights.
    "init_lora_weights": (True, False, "gaussian", "eva", "orthogonal"),
}
_UNDERSTOOD = {
    *("r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern"),
    *("base_model_name_or_path", "revision"),
    # The tensors themselves show which matrices have an update.
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
    # These do not change what a trained adapter computes.
    *("lora_dropout", "fan_in_fan_out", "inference_mode", "auto_mapping", "peft_version"),
    *("megatron_core", "qalora_group_size", "eva_config", "runtime_config", "ensure_weight_tying"),
}
"""Any other key turns on a variant of LoRA, such as use_dora, unless it is false or empty."""


class Target(NamedTuple):
    """One of transformers' matrices. `rows` says which row of our layer each of its rows is."""

    name: str
    rows: Ids
    is_transposed: bool


def targets(model: TransformerModel) -> Iterator[tuple[str, LoRALinear, list[Target]]]:
    """Each layer that can have an update: our name, its update (perhaps of rank 0), and theirs."""
    adapted, architecture = copy_over_same_arrays(model), model.settings.architecture
    add_updates(adapted, adapted.network)
    for name, layer in named_layers(adapted.network):
        if isinstance(layer, LoRALinear):
            numbers, found = np.arange(len(layer.lora_b.value), dtype=float)[:, None], []
            for theirs, piece in architecture.pieces(f"{name}.weight", numbers):
                stored = architecture.to_stored(theirs, piece)
                rows, is_transposed = stored.ravel().astype(int), stored.shape[1] > 1
                found.append(Target(theirs.removesuffix(".weight"), rows, is_transposed))
            yield name, layer, found


def to_peft(model: TransformerModel) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The configuration, but for the base's name, and the tensors. Each lora_alpha equals its r."""
    tensors, ranks, is_transposed = {}, {}, False
    for _, layer, found in targets(model):
        for target in found if layer.rank else ():
            tensors[_A.format(target.name)] = layer.lora_a.value.astype(np.float32)
            tensors[_B.format(target.name)] = layer.lora_b.value[target.rows].astype(np.float32)
            ranks[target.name], is_transposed = layer.rank, target.is_transposed
    usual = Counter(ranks.values()).most_common(1)[0][0]
    others = {re.escape(name): rank for name, rank in ranks.items() if rank != usual}
    kinds = Counter(name.rpartition(".")[2] for name in ranks)
    is_in_every_block = not any(count % model.settings.layers for count in kinds.values())
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": usual,
        "lora_alpha": usual,
        "rank_pattern": others,
        "alpha_pattern": others,
        "target_modules": list(kinds if is_in_every_block else ranks),
        "fan_in_fan_out": is_transposed,
        "lora_dropout": 0.0,
        "bias": "none",
        "inference_mode": True,
    }
    return config, tensors


def check_config(config: Config, name: str) -> None:
    """Refuse, by its key, any method or variant that we do not implement."""
    variants = [key for key in config if config[key] and key not in {*_UNDERSTOOD, *_SUPPORTED}]
    try:
        require(config, _SUPPORTED | dict.fromkeys(variants, (None,)))
    except NotImplementedError as error:
        raise ModelFileError(
            f"{name} has {error} in its adapter_config.json, which scratchlm does not implement: "
            "merge it into its base model with peft's merge_and_unload"
        ) from None


def from_peft(
    config: Config, tensors: Mapping[str, Floats], model: TransformerModel, name: str
) -> dict[str, Floats]:
    """Our A and B for each layer that the adapter changes. The scale becomes a part of B."""
    unused, updates = dict(tensors), dict[str, Floats]()
    for ours, layer, found in targets(model):
        a, b = layer.lora_a.value[:0], layer.lora_b.value[:, :0]
        for target in found:
            if not {_A.format(target.name), _B.format(target.name)} <= unused.keys():
                continue
            new_a, new_b = unused.pop(_A.format(target.name)), unused.pop(_B.format(target.name))
            rank, scale = _rank_and_scale(config, target.name)
            shapes = (rank, a.shape[1]), (len(target.rows), rank)
            if (new_a.shape, new_b.shape) != shapes:
                raise ModelFileError(
                    f"the update of {target.name} in {name} has the shapes {new_a.shape} and "
                    f"{new_b.shape}, but its base model and r need {shapes[0]} and {shapes[1]}: "
                    "check base_model_name_or_path and r in its adapter_config.json"
                )
            if not np.array_equal(a[-rank:], new_a):
                a, b = np.concatenate([a, new_a]), np.pad(b, [(0, 0), (0, rank)])
            b[target.rows, -rank:] = scale * new_b
        if len(a):
            updates |= {f"{ours}.lora_a": a, f"{ours}.lora_b": b}
    if unused:
        tensor = quote(min(unused).removeprefix("base_model.model."))
        raise ModelFileError(
            f"{name} has the tensor {tensor}, and scratchlm implements only a pair of lora_A and "
            "lora_B on a linear layer in one of the base model's blocks: check its base model, or "
            "merge it with peft's merge_and_unload"
        )
    if not updates:
        raise ModelFileError(f"{name} holds no tensors: save the adapter again")
    return updates


def _rank_and_scale(config: Config, target: str) -> tuple[int, float]:
    """The first pattern that matches the end of a matrix's name replaces the usual value."""

    def setting(patterns: str, usual: str) -> Any:
        pairs = (config.get(patterns) or {}).items()
        matches = (value for key, value in pairs if re.fullmatch(rf"(.*\.)?({key})", target))
        return next(matches, config.get(usual, 8))

    rank, alpha = setting("rank_pattern", "r"), setting("alpha_pattern", "lora_alpha")
    return rank, alpha / (rank**0.5 if config.get("use_rslora") else rank)
