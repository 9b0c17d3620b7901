"""Opening a pretrained model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import require_memory
from scratchlm._support.writing import PathLike
from scratchlm.errors import ModelFileError, import_extra, quote
from scratchlm.models.architectures import ARCHITECTURES
from scratchlm.models.architectures.base import Config, require
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.pretrained.folder import INDEX, WEIGHTS, Folder, open_folder
from scratchlm.pretrained.tokenizer_files import (
    load_vocabulary as load_vocabulary,
    read_chat_metadata,
    read_vocabulary,
)
from scratchlm.storage import reading_model

_OUTPUT = "lm_head.weight"
_FLOATS = ("F16", "BF16", "F32", "F64")
_NOT_WEIGHTS = (".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq")
"""Older files also hold the causal mask and the rotary frequencies, which we compute."""


def load_pretrained(path: PathLike, fused: bool = True) -> TransformerModel:
    """The model in a Hugging Face folder, or at `hf:OWNER/NAME`, with float32 weights."""
    folder = open_folder(path)
    config = folder.json("config.json")
    with reading_model(folder.path("config.json")):
        settings = read_settings(config, folder.name)
        vocabulary = read_vocabulary(folder)
        model = TransformerModel(vocabulary, seed=ShapesOnly(), fused=fused, **settings)
        model.metadata = read_chat_metadata(folder)
    require_memory(5 * model.count_weights(), folder.name, "choose a smaller model")
    _read_weights(folder, model)
    model.is_initialized = True
    return model


def read_settings(config: Config, name: str) -> dict[str, Any]:
    """Our settings for a config.json. Whatever we do not implement is refused by its name."""
    try:
        if (style := config.get("model_type")) not in ARCHITECTURES:
            raise NotImplementedError(f"the architecture {quote(str(style))}")
        require(config, {"quantization_config": (None,), "add_cross_attention": (False,)})
        return {"style": style, "dropout": 0.0, **ARCHITECTURES[style].from_config(config)}
    except NotImplementedError as error:
        raise ModelFileError(
            f"{name} has {error}, which scratchlm does not implement: "
            "use another model, such as hf:HuggingFaceTB/SmolLM2-135M"
        ) from None


def _read_weights(folder: Folder, model: TransformerModel) -> None:
    """Copy each tensor into its place. Every place must be filled, and every tensor used."""
    architecture = model.settings.architecture
    places: dict[str, Floats] = {}
    for name, parameter in model.distinct_parameters().items():
        places.update(architecture.pieces(name, parameter.value))
    stored_output = None
    for name, tensor in _tensors(folder):
        name = architecture.prefix + name if architecture.prefix + name in places else name
        place, tensor = places.pop(name, None), architecture.from_stored(name, tensor)
        if place is None and name == _OUTPUT:
            stored_output = tensor
        elif place is None:
            raise ModelFileError(
                f"{folder.name} has a tensor, {quote(name)}, that we have no place for"
            )
        elif place.shape != tensor.shape:
            raise ModelFileError(
                f"{name} in {folder.name} has the shape {tensor.shape}, "
                f"but its config.json says {place.shape}"
            )
        else:
            place[...] = tensor
            if not np.isfinite(place).all():
                raise ModelFileError(
                    f"{name} in {folder.name} holds NaN or infinity: copy it again"
                )
    if places:
        raise ModelFileError(f"{folder.name} lacks the tensor {min(places)}: copy it again")
    if stored_output is not None and (stored_output != model.embedding.weight.value).any():
        raise ModelFileError(
            f"{folder.name} has an {_OUTPUT} of its own: set tie_word_embeddings to false in its "
            "config.json"
        )


def _tensors(folder: Folder) -> Iterator[tuple[str, Floats]]:
    safetensors = import_extra("safetensors", "hub")
    import_extra("ml_dtypes", "hub")  # Importing it teaches NumPy bfloat16.
    for path in _weight_files(folder):
        with reading_model(path), safetensors.safe_open(path, framework="np") as file:
            for name in file.keys():  # noqa: SIM118
                if name.endswith(_NOT_WEIGHTS):
                    continue
                if (dtype := file.get_slice(name).get_dtype()) not in _FLOATS:
                    raise ModelFileError(f"{path} has weights of the type {dtype}: use float ones")
                yield name, file.get_tensor(name)


def _weight_files(folder: Folder) -> list[Path]:
    if folder.has(WEIGHTS):
        return [folder.path(WEIGHTS)]
    if folder.has(INDEX):
        with reading_model(folder.path(INDEX)):
            shards = sorted(set(folder.json(INDEX)["weight_map"].values()))
            if any(Path(shard).name != shard for shard in shards):
                raise ValueError("a shard lies outside the folder")
        return [folder.path(shard) for shard in shards]
    if folder.has("pytorch_model.bin") or folder.has("pytorch_model.bin.index.json"):
        raise ModelFileError(
            f"{folder.name} has only a pickle checkpoint, pytorch_model.bin, and opening one could "
            "run code: use a copy that has model.safetensors"
        )
    return [folder.path(WEIGHTS)]
