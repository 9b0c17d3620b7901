"""A vocabulary in a GGUF file.

llama.cpp does not read a tokenizer.json. It has tokenizers of its own, and a file names the one to
use. So a tokenizer that is none of those is refused, since it would cut a prompt differently.
"""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

from scratchlm.errors import InputError, import_extra
from scratchlm.pretrained.tokenizer_files import QWEN_PATTERN
from scratchlm.pretrained.writing import all_ends
from scratchlm.text.tokenizer_json import Json, merge_pairs, to_tokenizer_json
from scratchlm.text.vocabulary import Vocabulary

_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
_PRE_TOKENIZERS = {
    (_GPT2_PATTERN,): "gpt-2",
    ("Digits", _GPT2_PATTERN): "smollm",
    (QWEN_PATTERN,): "qwen2",
    (_LLAMA3_PATTERN,): "smaug-bpe",
    (_LLAMA3_PATTERN, "ignore_merges"): "llama-bpe",
}
"""llama.cpp's name for each way of cutting a text into words, before byte-level BPE."""


def add_tokenizer(writer: Any, vocabulary: Vocabulary, metadata: Mapping[str, str]) -> int:
    """Give a `GGUFWriter` the tokenizer and any chat template. Returns the number of tokens.

    Padding rows at the end are left out, since llama.cpp would sample them.
    """
    saved, types = to_tokenizer_json(vocabulary), import_extra("gguf", "hub").TokenType
    model, words = saved["model"], list(vocabulary.words)
    while len(words) - 1 in vocabulary.padding_ids:
        words.pop()
    if "merges" not in model:
        _refuse(f"the model type {model.get('type')}")
    merges = merge_pairs(saved)

    kinds = [types.NORMAL] * len(words)
    for token in saved["added_tokens"]:
        # llama.cpp looks for an added token in the text as it was typed, where no space is ▁.
        kinds[token["id"]] = types.NORMAL if "▁" in token["content"] else types.USER_DEFINED
    for i in vocabulary.special_ids.intersection(range(len(words))):
        kinds[i] = types.UNUSED if i in vocabulary.padding_ids else types.CONTROL
    if model.get("byte_fallback"):
        _add_sentencepiece(writer, saved, words, merges)
        writer.add_add_space_prefix(bool(getattr(vocabulary.tokenizer, "prefix", "")))
        for i, word in enumerate(words):
            kinds[i] = types.BYTE if re.fullmatch("<0x[0-9A-F]{2}>", word) else kinds[i]
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_pre_tokenizer(saved))
        # It needs at least one merge. This one never applies, since ▁ stands for no byte.
        writer.add_token_merges([" ".join(pair) for pair in merges] or ["▁ ▁"])
    writer.add_token_list(words)
    writer.add_token_types(kinds)

    writer.add_bos_token_id(vocabulary.first_id)
    writer.add_add_bos_token(vocabulary.starts_prompts)
    writer.add_add_eos_token(False)
    keys = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for add, end in zip(keys, all_ends(vocabulary, metadata), strict=False):
        add(end)
    if vocabulary.unk_id is not None:
        writer.add_unk_token_id(vocabulary.unk_id)
    if "chat_template" in metadata:
        writer.add_chat_template(metadata["chat_template"])
    return len(words)


def _add_sentencepiece(writer: Any, saved: Json, words: list[str], merges: list[list[str]]) -> None:
    """BPE over characters. In place of merges, the token with the highest score goes first."""
    for part in ("normalizer", "piece_normalizer", "pre_tokenizer"):
        for step in _steps(saved.get(part)):
            spaces = step.get("pattern", {}).get("String") in (" ", "▁")
            if not spaces and step["type"] not in ("Prepend", "Metaspace"):
                _refuse(f"the {part} {step['type']}")
    ranks: dict[str, int] = {}
    for rank, pair in enumerate(merges):
        ranks.setdefault("".join(pair), rank)
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_scores([-float(ranks.get(word, len(merges))) for word in words])


def _pre_tokenizer(saved: Json) -> str:
    for step in [*_steps(saved.get("normalizer")), *_steps(saved.get("piece_normalizer"))]:
        if step["type"] != "NFC":
            _refuse(f"the normalizer {step['type']}")
    steps, rules = _steps(saved.get("pre_tokenizer")), []
    if not saved["model"].get("byte_level") and all(s["type"] != "ByteLevel" for s in steps):
        _refuse("BPE that has no tokens for bytes")
    for step in steps:
        if step.get("add_prefix_space"):
            _refuse("add_prefix_space")
        if step["type"] == "ByteLevel":
            rules += [_GPT2_PATTERN] * step.get("use_regex", True)
        elif step["type"] == "Split":  # Version 2.0 of the format has one more level.
            pattern = step["pattern"].get("Regex")
            rules.append(pattern["pattern"] if isinstance(pattern, dict) else pattern)
        else:
            rules.append("Digits" if step.get("individual_digits") else "another")
    rules += ["ignore_merges"] * bool(saved["model"].get("ignore_merges"))
    return _PRE_TOKENIZERS.get(tuple(rules)) or _refuse("its own way to cut text into words")


def _steps(part: Json | None) -> list[Json]:
    """The steps of one part of the pipeline, which is null, one step, or a sequence of them."""
    if part is None or part["type"] != "Sequence":
        return [part] if part else []
    (inner,) = (value for value in part.values() if isinstance(value, list))
    return [step for item in inner for step in _steps(item)]


def _refuse(feature: str) -> NoReturn:
    raise InputError(
        f"this model's tokenizer has {feature}, so llama.cpp would cut a text differently: "
        "export it as a Hugging Face folder"
    )
