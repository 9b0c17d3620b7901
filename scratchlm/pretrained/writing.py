"""Writing a transformer as a folder that transformers loads."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.writing import PathLike, replacing_folder
from scratchlm.errors import InputError, OutputError, import_extra
from scratchlm.models.transformer import TransformerModel
from scratchlm.pretrained.folder import WEIGHTS
from scratchlm.pretrained.layouts import LAYOUTS, OUTPUT, pieces
from scratchlm.text.tokenizer_json import write_tokenizer_json

_FILES = {"config.json", WEIGHTS, "tokenizer.json", "tokenizer_config.json"}


def save_pretrained(model: TransformerModel, folder: PathLike) -> None:
    """Write a transformer with a subword tokenizer as a Hugging Face folder, in float32.

    The folder appears whole or not at all. It replaces only an empty one, or an earlier export.
    """
    _check_exportable(model)
    check_replaceable(folder)
    safetensors = import_extra("safetensors", "hub")
    tensors, config = _tensors(model), _config(model)
    end = model.vocabulary.words[model.vocabulary.end_id]
    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": end, "eos_token": end}
    with replacing_folder(folder) as new:
        write_tokenizer_json(model.vocabulary, new / "tokenizer.json")
        (new / "tokenizer_config.json").write_text(json.dumps(tokenizer | model.metadata, indent=2))
        (new / "config.json").write_text(json.dumps(config, indent=2))
        try:
            import_extra("safetensors.numpy", "hub").save_file(
                tensors, new / WEIGHTS, {"format": "pt"}
            )
        except safetensors.SafetensorError as error:
            raise OSError(error) from error
        shutil.copymode(new / "config.json", new / WEIGHTS)  # The library makes it private.
        check_replaceable(folder)  # Someone may have put a file there in the meantime.


def check_replaceable(folder: PathLike) -> None:
    """Refuse a folder that holds anything which exporting to it would destroy."""
    path = Path(os.path.realpath(folder))
    if not path.exists():
        return
    if not path.is_dir():
        raise OutputError(f"cannot make the folder {folder}: it is a file; choose another")
    if os.path.ismount(path) or path.samefile("."):
        raise OutputError(
            f"cannot replace {folder}: it is the current folder or a drive; name a new folder in it"
        )
    files = {file for file in path.iterdir() if file.name != ".DS_Store"}
    others = {f for f in files if f.name not in _FILES or f.is_symlink() or not f.is_file()}
    if others or (files and not _is_our_export(path)):
        raise OutputError(
            f"{folder} holds {min(others or files).name}, which is not from an earlier export and "
            "would be lost: choose a new folder"
        )


def _is_our_export(folder: Path) -> bool:
    """transformers writes files of the same names, but adds its version and sorts the keys."""
    with suppress(OSError, ValueError, TypeError):
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer = json.loads((folder / "tokenizer_config.json").read_bytes())
        is_ours = "transformers_version" not in config and "architectures" in config
        return is_ours and next(iter(tokenizer), None) == "tokenizer_class"
    return False


def _check_exportable(model: object) -> None:
    if getattr(model, "kind", None) == "transformer-int8":
        raise InputError(
            "a quantized model cannot be exported: export the one that it was made from"
        )
    if type(model) is not TransformerModel:
        raise InputError(
            f"a Hugging Face folder holds a transformer, not this {type(model).__name__}"
        )
    sizes, vocabulary = model.settings, model.vocabulary
    if not vocabulary.tokenizer.newline_is_text:
        raise InputError("a Hugging Face folder needs subwords: train with --tokenizer bpe")
    if vocabulary.never_predicted is not None:
        raise InputError(
            "this model never predicts its start token, and transformers would, so the scores "
            "would differ: train with a vocabulary that has one token for start and end"
        )
    if sizes.style == "gpt2" and sizes.head_size not in (None, sizes.hidden / sizes.heads):
        raise InputError("GPT-2 in transformers has no --head-size of its own: use --style llama")


def _tensors(model: TransformerModel) -> dict[str, Floats]:
    sizes, tensors = model.settings, {}
    for name, parameter in model.distinct_parameters().items():
        value = parameter.value
        if sizes.style == "gpt2" and sizes.kv_heads and ".qkv." in name:
            # GPT-2 has no grouped keys and values, so each head gets a copy of its group's.
            heads = value.reshape(sizes.heads + 2 * sizes.kv_heads, -1)
            copies = [1] * sizes.heads + [sizes.heads // sizes.kv_heads] * (2 * sizes.kv_heads)
            value = np.repeat(heads, copies, axis=0).reshape(-1, *value.shape[1:])
        for theirs, part in pieces(name, value, sizes):
            prefix = "" if theirs == OUTPUT else LAYOUTS[sizes.style].prefix
            tensors[prefix + theirs] = np.ascontiguousarray(part, np.float32)
    return tensors


def _config(model: TransformerModel) -> dict[str, Any]:
    sizes, layout, block = model.settings, LAYOUTS[model.settings.style], model.blocks[0]
    actual = vars(sizes) | {
        "kv_heads": block.attention.kv_heads,
        "head_size": block.attention.head_size,
        "feed_forward": block.feed_forward.down.weight.value.shape[1],
    }
    vocabulary = model.vocabulary
    ends = {
        key: vocabulary.id(model.metadata.get(key, vocabulary.words[vocabulary.end_id]))
        for key in ("bos_token", "eos_token")
    }
    return {
        "model_type": sizes.style,
        "architectures": [layout.architecture],
        "vocab_size": len(vocabulary),
        **{f"{key}_id": token for key, token in ends.items()},
        **{key: actual[ours] for ours, (key, _) in layout.settings.items()},
    }
