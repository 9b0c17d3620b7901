"""Opening a pretrained model."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import require_memory
from scratchlm.errors import ModelFileError, ScratchlmWarning, import_extra, quote
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.pretrained.folder import INDEX, WEIGHTS, Folder, open_folder
from scratchlm.pretrained.layouts import LAYOUTS, OUTPUT, pieces, read_settings
from scratchlm.storage import PathLike, reading_model
from scratchlm.text.tokenizer_json import read_tokenizer_json
from scratchlm.text.vocabulary import Vocabulary

_END_OF_TEXT = "<|endoftext|>"
_FLOATS = ("F16", "BF16", "F32", "F64")
_NOT_WEIGHTS = (".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq")
"""Older files also hold the causal mask and the rotary frequencies, which we compute."""


def load_pretrained(path: PathLike, fused: bool = True) -> TransformerModel:
    """The model in a Hugging Face folder, or at `hf:OWNER/NAME`, with float32 weights."""
    folder = open_folder(path)
    config = folder.json("config.json")
    with reading_model(folder.path("config.json")):
        settings = read_settings(config, folder.name)
        vocabulary = _vocabulary(folder, config)
        model = TransformerModel(vocabulary, seed=ShapesOnly(), fused=fused, **settings)
        model.metadata = _chat_settings(folder)
    require_memory(5 * model.count_weights(), folder.name, "choose a smaller model")
    _read_weights(folder, model)
    model.is_initialized = True
    return model


def load_vocabulary(path: PathLike) -> Vocabulary:
    """The same model's vocabulary, without its weights."""
    folder = open_folder(path)
    return _vocabulary(folder, folder.json("config.json"))


def _vocabulary(folder: Folder, config: dict[str, Any]) -> Vocabulary:
    """One token both starts and ends a text, and every row of the embedding has a token."""
    if not folder.has("tokenizer.json") and folder.has("tokenizer.model"):
        raise ModelFileError(
            f"{folder.name} has a SentencePiece tokenizer, which scratchlm does not implement: "
            "use a model with byte-level BPE"
        )
    found = read_tokenizer_json(folder.path("tokenizer.json"))
    special = [found.words[i] for i in sorted(found.special_ids)]
    end = _END_OF_TEXT if _END_OF_TEXT in special else found.words[found.end_id]
    if end != _END_OF_TEXT and found.start_id != found.end_id:
        message = f"{folder.name} has a start token of its own, but a text is read after {end}"
        warnings.warn(message, ScratchlmWarning, stacklevel=4)
    size = config.get("vocab_size", len(found))
    if size < len(found):
        raise ModelFileError(
            f"{folder.name} has {len(found):,} tokens, but a vocab_size of {size:,}"
        )
    unused = [f"<|unused {i}|>" for i in range(len(found), size)]
    ends = {"unk": None, "start": end, "end": end}
    return Vocabulary([*found.words, *unused], found.tokenizer, reserved=special + unused, **ends)


def _chat_settings(folder: Folder) -> dict[str, str]:
    """The chat template, if there is one, and the tokens that it may refer to."""
    config = folder.json("tokenizer_config.json") if folder.has("tokenizer_config.json") else {}
    if config.get("add_prefix_space"):
        raise ModelFileError(
            f"{folder.name} sets add_prefix_space, which scratchlm does not implement"
        )
    if not config.get("chat_template") and folder.has("chat_template.jinja"):
        config["chat_template"] = folder.path("chat_template.jinja").read_text(encoding="utf-8")
    if not isinstance(config.get("chat_template"), str):
        return {}
    values = {key: config.get(key) for key in ("chat_template", "bos_token", "eos_token")}
    return {key: v["content"] if isinstance(v, dict) else v for key, v in values.items() if v}


def _read_weights(folder: Folder, model: TransformerModel) -> None:
    """Copy each tensor into its place. Every place must be filled, and every tensor used."""
    prefix = LAYOUTS[model.settings.style].prefix
    places: dict[str, Floats] = {}
    for name, parameter in model.distinct_parameters().items():
        places.update(pieces(name, parameter.value, model.settings))
    stored_output = None
    for name, tensor in _tensors(folder):
        place = places.pop(name.removeprefix(prefix), None)
        if place is None and name == OUTPUT:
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
            f"{folder.name} has an {OUTPUT} of its own: set tie_word_embeddings to false in its "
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
