"""Writing a transformer as a folder that transformers loads."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.machine import require_memory
from scratchlm._support.writing import PathLike, replacing_folder
from scratchlm.errors import InputError, OutputError, import_extra
from scratchlm.models.architectures.base import Architecture
from scratchlm.models.transformer import TransformerModel
from scratchlm.nn.updates import float_weights
from scratchlm.pretrained.folder import WEIGHTS
from scratchlm.text.tokenizer_json import Json, adding_start, to_tokenizer_json
from scratchlm.text.tokenizers import BPETokenizer
from scratchlm.text.vocabulary import Vocabulary

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


def save_pretrained(model: TransformerModel, folder: PathLike) -> None:
    """Write a transformer with a subword tokenizer as a Hugging Face folder, in float32.

    Any LoRA updates are added to the weights. The folder appears whole or not at all. It replaces
    only an empty one, or an earlier export.
    """
    architecture = exported_architecture(model)
    check_export_folder(folder)
    sizes = {"vocab_size": len(model.vocabulary), **special_ids(model), "torch_dtype": "float32"}
    files = {"config.json": architecture.to_config() | sizes, **tokenizer_files(model)}
    require_memory(4 * model.count_weights(), "the export", "export to a .gguf file")
    tensors = {name: architecture.to_stored(name, piece) for name, piece in named_pieces(model)}
    write_folder(folder, files, WEIGHTS, tensors, check_export_folder)


def write_folder(
    folder: PathLike,
    files: Mapping[str, Json],
    weights_file: str,
    tensors: dict[str, Floats],
    check: Callable[[PathLike], None],
) -> None:
    """Write JSON files and a safetensors file. `check` refuses a folder that must be kept."""
    save_file = import_extra("safetensors.numpy", "hub").save_file
    for name, tensor in tensors.items():
        tensors[name] = np.ascontiguousarray(tensor, np.float32)
    with replacing_folder(folder) as new:
        for name, contents in files.items():
            indent = None if name == "tokenizer.json" else 2
            (new / name).write_text(
                json.dumps(contents, indent=indent, ensure_ascii=False), "utf-8"
            )
        try:
            save_file(tensors, new / weights_file, {"format": "pt"})
        except import_extra("safetensors", "hub").SafetensorError as error:
            raise OSError(error) from error
        shutil.copymode(new / next(iter(files)), new / weights_file)  # The library's is private.
        check(folder)  # Someone may have put a file there in the meantime.


def exported_architecture(model: object) -> Architecture:
    """The architecture to describe. It refuses a model that others would run differently."""
    if type(model) is not TransformerModel:
        raise InputError(f"this format holds a transformer, not this {type(model).__name__}")
    if model.settings.bits and not model.has_updates:
        raise InputError(
            "a quantized model cannot be exported: export the one that it was made from"
        )
    if model.vocabulary.tokenizer.newline_is_text and model.vocabulary.never_predicted is not None:
        raise InputError(
            "this model never predicts its start token, and other programs would, so the scores "
            "would differ: train with a vocabulary that has one token for start and end"
        )
    model.require_as_built()
    # A model that was trained on short windows reads no more than those.
    return replace(model.settings.architecture, context=model.context or model.settings.context)


def named_pieces(model: TransformerModel) -> Iterator[tuple[str, Floats]]:
    """The weights under their names in transformers, one at a time."""
    for name, weight in float_weights(model):
        rows = slice(model.context if name == "positions.weight" else None)
        yield from model.settings.architecture.pieces(name, weight[rows])


def all_ends(vocabulary: Vocabulary, metadata: Mapping[str, str]) -> list[int]:
    """The ids at which generating stops. The first is the chat template's, if it has one."""
    named = (
        [vocabulary.id(metadata["eos_token"])] if metadata.get("eos_token") in vocabulary else []
    )
    return list(dict.fromkeys([*named, vocabulary.end_id, *sorted(vocabulary.end_ids)]))


def special_ids(model: TransformerModel) -> Json:
    """The start and the ends of a text, as config.json and generation_config.json name them."""
    ends = all_ends(model.vocabulary, model.metadata)
    first = model.vocabulary.first_id
    return {"bos_token_id": first, "eos_token_id": ends if len(ends) > 1 else ends[0]}


def tokenizer_files(model: TransformerModel) -> dict[str, Json]:
    """The contents of `TOKENIZER_FILES`, by name."""
    vocabulary, tokenizer = model.vocabulary, to_tokenizer_json(model.vocabulary)
    start, end = vocabulary.tokens([vocabulary.first_id, vocabulary.end_id])
    named = model.metadata  # A pretrained model's own named tokens, and its chat template.
    if isinstance(vocabulary.tokenizer, BPETokenizer):
        named = {"bos_token": start, "eos_token": end} | named
        if vocabulary.starts_prompts:
            tokenizer["post_processor"] = adding_start(start, vocabulary.first_id)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        # Without this, transformers 4 gives GPT-2 token_type_ids, which change its scores.
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        "model_max_length": model.context,
        **named,
    }
    if (tokenizer["pre_tokenizer"] or {}).get("add_prefix_space"):
        settings["add_prefix_space"] = True  # Without this, transformers 4 turns it off.
    return dict(zip(TOKENIZER_FILES, (tokenizer, settings), strict=True))


def check_export_folder(folder: PathLike) -> None:
    """Refuse a folder that holds anything which exporting to it would destroy."""
    check_replaceable(folder, {"config.json", WEIGHTS, *TOKENIZER_FILES}, _is_our_export, "export")


def check_replaceable(
    folder: PathLike, names: Collection[str], is_of_kind: Callable[[Path], bool], kind: str
) -> None:
    """Allow a new or empty folder, or an earlier one of this kind that has only these files."""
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
    others = {f for f in files if f.name not in names or f.is_symlink() or not f.is_file()}
    if others or (files and not is_of_kind(path)):
        raise OutputError(
            f"{folder} holds {min(others or files).name}, which is not from an earlier {kind} and "
            "would be lost: choose a new folder or a file"
        )


def _is_our_export(folder: Path) -> bool:
    """transformers writes files of the same names, but adds its version and sorts the keys."""
    with suppress(OSError, ValueError, TypeError):
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer = json.loads((folder / "tokenizer_config.json").read_bytes())
        is_ours = "transformers_version" not in config and "architectures" in config
        return is_ours and next(iter(tokenizer), None) == "tokenizer_class"
    return False
