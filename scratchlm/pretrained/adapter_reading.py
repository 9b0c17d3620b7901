"""Opening a LoRA adapter, ours or peft's: its base model, with the updates on top."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import ModelFileError
from scratchlm.models.saving import Classes, Origin
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.updates import set_updates
from scratchlm.pretrained.adapter_format import check_config, from_peft
from scratchlm.pretrained.adapter_writing import base_checksum
from scratchlm.pretrained.folder import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    HUB,
    OUR_NOTES,
    Folder,
    Overlay,
    is_pretrained,
    open_folder,
)
from scratchlm.pretrained.reading import read_model
from scratchlm.pretrained.tokenizer_files import read_chat_metadata, read_vocabulary
from scratchlm.pretrained.weights import headers
from scratchlm.storage import FORMAT_VERSION, read_record, reading_model
from scratchlm.text.vocabulary import Vocabulary

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_CURE = f"put it back, or give its place as base_model_name_or_path in {ADAPTER_CONFIG}"


def read_adapter(folder: Folder, classes: Classes, fused: bool) -> TransformerModel:
    """The updates stay apart from the weights, so that they can be trained further."""
    config, notes = folder.json(ADAPTER_CONFIG), folder.json(OUR_NOTES, required=False)
    check_config(config, folder.name)
    tensors = _read_tensors(folder)
    with reading_model(folder.name):
        if notes.get("version", FORMAT_VERSION) > FORMAT_VERSION:
            raise ModelFileError(f"{folder.name} is from a newer release: upgrade scratchlm")
        base = _base_name(folder, config, notes)
        try:
            model = _read_base(base, folder, classes)
        except ModelFileError as error:
            raise ModelFileError(f"{folder.name} needs its base model: {error}") from None
        if notes and notes["base_checksum"] != base_checksum(model):
            raise ModelFileError(
                f"{base} has changed since the adapter {folder.name} was trained on it, which "
                f"needs the earlier model: {_CURE}"
            )
        set_updates(model, from_peft(config, tensors, model, folder.name))
        if notes:
            _apply_notes(notes, folder, model)
    model.fused = fused
    return model


def _base_name(folder: Folder, config: dict[str, Any], notes: dict[str, Any]) -> str:
    """As in peft, a name is a path if that exists, and otherwise a name on the hub.

    If an adapter of ours was moved together with its base, the path from one to the other is used.
    """
    if not (name := config.get("base_model_name_or_path")):
        raise ModelFileError(
            f"{folder.name} does not name its base model: set base_model_name_or_path in its "
            f"{ADAPTER_CONFIG}"
        )
    if name.startswith(HUB) or Path(name).exists():
        return name
    if "base_from_here" in notes and (moved := Path(folder.name, notes["base_from_here"])).exists():
        return str(moved.resolve())
    if _HUB_NAME.fullmatch(name) and not name.endswith(".npz"):
        return HUB + name + (f"@{config['revision']}" if config.get("revision") else "")
    raise ModelFileError(f"{folder.name} needs its base model {name}, which is missing: {_CURE}")


def _read_base(name: str, adapter: Folder, classes: Classes) -> TransformerModel:
    if is_pretrained(name):
        if (base := open_folder(name)).is_adapter():
            raise ModelFileError(f"{name} is another adapter, and no whole model")
        model = read_model(base, fused=False)
        has_own = adapter.has("tokenizer_config.json") or adapter.has("generation_config.json")
        if has_own and not adapter.has(OUR_NOTES):
            _use(read_vocabulary(both := Overlay(adapter, base)), model)
            model.metadata |= read_chat_metadata(both)
        return model
    if not (record := read_record(name)).kind.startswith("transformer"):
        raise ModelFileError(f"{name} is of the kind {record.kind}, and no transformer")
    with reading_model(name):
        model = TransformerModel.from_record(record, classes=classes)
    model.origin = Origin.of(model, name)
    return model


def _use(vocabulary: Vocabulary, model: TransformerModel) -> None:
    model.vocabulary, model.output.never = vocabulary, vocabulary.never_predicted


def _apply_notes(notes: dict[str, Any], folder: Folder, model: TransformerModel) -> None:
    """A template in the tokenizer's files comes first, since that is where a user would edit it."""
    old, model.metadata = model.vocabulary, dict(notes["metadata"])
    _use(Vocabulary(old.words, old.tokenizer, **notes["special tokens"]), model)
    if template := read_chat_metadata(folder).get("chat_template"):
        model.metadata["chat_template"] = template
    model.training, model.history = dict(notes["training"]), list(map(dict, notes["history"]))
    model.step_losses = np.array(notes["step_losses"], np.float32)


def _read_tensors(folder: Folder) -> dict[str, Floats]:
    if not folder.has(ADAPTER_WEIGHTS) and folder.has("adapter_model.bin"):
        raise ModelFileError(
            f"{folder.name} has only a pickle, adapter_model.bin, and opening one could run code: "
            f"use a copy that has {ADAPTER_WEIGHTS}"
        )
    path = folder.path(ADAPTER_WEIGHTS)
    tensors = {name: found.read().astype(np.float32) for name, found in headers([path]).items()}
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ModelFileError(f"{path} holds NaN or infinity: copy it again, or train it again")
    return tensors
