"""Writing a model's LoRA updates as a folder that peft loads."""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from scratchlm._support.writing import PathLike, check_folder_writable
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.models.saving import Origin, checksum
from scratchlm.models.transformer import TransformerModel
from scratchlm.pretrained.adapter_format import targets, to_peft
from scratchlm.pretrained.folder import ADAPTER_CONFIG, ADAPTER_WEIGHTS, HUB, OUR_NOTES
from scratchlm.pretrained.writing import (
    TOKENIZER_FILES,
    check_replaceable,
    special_ids,
    tokenizer_files,
    write_folder,
)
from scratchlm.storage import FORMAT_VERSION

_GENERATION = "generation_config.json"
_FILES = {ADAPTER_CONFIG, ADAPTER_WEIGHTS, OUR_NOTES, _GENERATION, *TOKENIZER_FILES}


def save_adapter(model: Any, folder: PathLike) -> None:
    """Write a transformer's LoRA updates, the name of its base model, and its tokenizer.

    The folder appears whole or not at all. It replaces only an empty one, or an earlier adapter.
    """
    base = _origin(model).name
    if not model.has_updates:
        raise InputError(
            f"this model has no LoRA updates: train it with {option('lora')} and a folder as output"
        )
    config, tensors = to_peft(model)
    is_on_hub = base.startswith(HUB)
    name, commit = base.removeprefix(HUB).split("@") if is_on_hub else (base, None)
    config |= {"base_model_name_or_path": name, "revision": commit}
    files = {ADAPTER_CONFIG: config, OUR_NOTES: _notes(model, base, folder)}
    with suppress(InputError):  # Other programs cannot run a tokenizer of words.
        files |= tokenizer_files(model) | {_GENERATION: special_ids(model)}
    write_folder(folder, files, ADAPTER_WEIGHTS, tensors, check_adapter_folder)


def check_adapter_output(model: Any, folder: PathLike, rank: int | None) -> None:
    """Fail now if `save_adapter` would fail after a run that has this rank."""
    if not rank:
        raise SettingsError(
            f"a folder such as {folder} is for a LoRA adapter: add {option('lora', 8)}, or name a "
            "file that ends in .npz"
        )
    _origin(model)
    try:
        list(targets(model))
    except KeyError as error:
        raise InputError(f"peft has no name for the layer {error}: name a .npz file") from None
    check_adapter_folder(folder)


def check_adapter_folder(folder: PathLike) -> None:
    """Refuse a folder that holds anything but an adapter, or that cannot be written."""
    check_replaceable(folder, _FILES, lambda path: (path / ADAPTER_CONFIG).exists(), "adapter")
    check_folder_writable(folder)


def base_checksum(model: TransformerModel) -> int:
    """Of the weights and the tokens that an adapter was trained on."""
    return zlib.crc32("\n".join(model.vocabulary).encode(errors="replace"), checksum(model))


def _origin(model: Any) -> Origin:
    if not isinstance(model, TransformerModel):
        raise InputError(
            f"an adapter is for a transformer, not this {type(model).__name__}: name a .npz file"
        )
    if model.origin is None or not model.origin.still_holds(model):
        raise InputError(
            "an adapter names its base model, and this model's weights are in no finished model's "
            "file or folder: save the model and start from that, or name a .npz file"
        )
    return model.origin


def _notes(model: TransformerModel, base: str, folder: PathLike) -> dict[str, Any]:
    """What peft's files have no place for."""
    notes: dict[str, Any] = {"version": FORMAT_VERSION, "base_checksum": base_checksum(model)}
    with suppress(ValueError):  # On Windows, there is no relative path to another drive.
        if not base.startswith(HUB):
            relative = os.path.relpath(os.path.realpath(base), os.path.realpath(folder))
            notes["base_from_here"] = Path(relative).as_posix()
    return notes | {
        "special tokens": model.vocabulary.to_json()["tokenizer"].get("special tokens", {}),
        "metadata": model.metadata,
        "training": model.training,
        "history": model.history,
        "step_losses": [float(str(loss)) for loss in model.step_losses],
    }
