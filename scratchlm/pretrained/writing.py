"""Writing a transformer as a folder that transformers loads."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.errors import InputError, OutputError, import_extra
from scratchlm.models.quantized import QuantizedTransformerModel
from scratchlm.models.transformer import TransformerModel
from scratchlm.pretrained.folder import WEIGHTS
from scratchlm.pretrained.layouts import LAYOUTS, OUTPUT, pieces
from scratchlm.storage import PathLike, replacing
from scratchlm.text.tokenizer_json import write_tokenizer_json


def save_pretrained(model: TransformerModel, folder: PathLike) -> None:
    """Write a transformer with the bpe tokenizer as a Hugging Face folder, in float32."""
    _check_exportable(model)
    tensors, config = _tensors(model), _config(model)
    weights = import_extra("safetensors.numpy", "hub").save(tensors, {"format": "pt"})
    end = model.vocabulary.words[model.vocabulary.end_id]
    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": end, "eos_token": end}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error
    write_tokenizer_json(model.vocabulary, Path(folder, "tokenizer.json"))
    for name, contents in {
        WEIGHTS: weights,
        "tokenizer_config.json": json.dumps(tokenizer | model.metadata, indent=2).encode(),
        "config.json": json.dumps(config, indent=2).encode(),
    }.items():
        with replacing(Path(folder, name)) as file:
            file.write(contents)


def _check_exportable(model: object) -> None:
    if isinstance(model, QuantizedTransformerModel):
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
