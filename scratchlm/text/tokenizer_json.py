"""Reading and writing a byte-level BPE vocabulary as Hugging Face's `tokenizer.json`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from scratchlm.errors import InputError, ModelFileError, quote
from scratchlm.storage import PathLike, reading_model, replacing
from scratchlm.text.tokenizers import END, START, BPETokenizer
from scratchlm.text.tokenizers.bpe.alphabet import ALPHABET
from scratchlm.text.vocabulary import Vocabulary

Json: TypeAlias = dict[str, Any]

_USUAL_STARTS = (START, "<|begin_of_text|>", "<|startoftext|>", "<bos>", "[BOS]")
_USUAL_ENDS = (END, "<|endoftext|>", "<|end_of_text|>", "<eos>", "[EOS]")
_MODEL_OPTIONS = (
    "byte_fallback",
    "dropout",
    "continuing_subword_prefix",
    "end_of_word_suffix",
    "ignore_merges",
)
"""Each of these changes the tokens, unless it is empty or false."""
_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT2_SPLIT = {
    "type": "Split",
    "pattern": {"Regex": {"pattern": _GPT2_PATTERN, "syntax": "fancy_regex"}},
}


def read_tokenizer_json(
    path: PathLike, *, start: str | int | None = None, end: str | int | None = None
) -> Vocabulary:
    """The vocabulary in a `tokenizer.json`, with the file's own ids.

    The file does not say which special tokens start and end a text, so name them, or give their
    ids. By default `end` is a usual one, such as `<|endoftext|>`, or else a new last token, `</s>`;
    and `start` is a usual one, such as `<s>`, or else the same as `end`.
    """
    with reading_model(path):
        saved = json.loads(Path(path).read_bytes())
        if not isinstance(saved, dict) or not isinstance(saved.get("model"), dict):
            raise ModelFileError(f'{path} is not a tokenizer.json: it has no "model"')
        _refuse(path, next(_unsupported(saved), None))
        model, added = saved["model"], saved.get("added_tokens") or []
        ids = {**model["vocab"], **{token["content"]: token["id"] for token in added}}
        words = sorted(ids, key=ids.__getitem__)
        if [ids[word] for word in words] != list(range(len(words))):
            raise ValueError("its ids have gaps or repeats")
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        merges = tuple((left, right) for left, right in pairs)
        if not all(left in ids and right in ids and left + right in ids for left, right in merges):
            raise ValueError("a merge has a token that is not in its vocab")
        splits_digits = _pre_tokenizers(saved)[0]["type"] == "Digits"
        tokenizer = BPETokenizer(merges=merges, split_digits=splits_digits)

        end = next((token for token in _USUAL_ENDS if token in ids), None) if end is None else end
        if end is None:
            words.append(end := END)
        if start is None:
            start = next((token for token in _USUAL_STARTS if token in ids), end)
        start, end = _token(start, words, path), _token(end, words, path)
        reserved = [token["content"] for token in added]
        if ordinary := {start, end, *reserved}.intersection(tokenizer.all_tokens):
            _refuse(path, f"a special token, {quote(min(ordinary))}, that is also ordinary text")
        if inserted := set(_inserted_tokens(saved, words)) - {start, end}:
            _refuse(path, f"a post_processor that adds {quote(min(inserted))} to every text")
    return Vocabulary(words, tokenizer, unk=None, start=start, end=end, reserved=reserved)


def write_tokenizer_json(vocabulary: Vocabulary, path: PathLike) -> None:
    """Write a BPE vocabulary so that `tokenizers` and transformers give the same ids."""
    tokenizer = vocabulary.tokenizer
    if type(tokenizer) is not BPETokenizer:
        raise InputError(
            f"a tokenizer.json holds only the built-in bpe tokenizer, and this is "
            f"{type(tokenizer).__name__}: train with --tokenizer bpe"
        )
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    digits = {"type": "Digits", "individual_digits": True}
    with_digits = {"type": "Sequence", "pretokenizers": [digits, byte_level]}
    options = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    saved: Json = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": vocabulary.words[i], **options, "special": True}
            for i in sorted(vocabulary.special_ids)
        ],
        "normalizer": None,
        "pre_tokenizer": with_digits if tokenizer.split_digits else byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {word: i for i, word in enumerate(vocabulary.words)},
            "merges": tokenizer.merges or [],
        },
    }
    with replacing(path) as file:
        file.write(json.dumps(saved, ensure_ascii=False).encode())


def _unsupported(saved: Json) -> Iterator[str]:
    """Name each setting that would make the ids differ from ours.

    Padding and truncation are about batches, so they do not count.
    """
    model, cutting = saved["model"], _pre_tokenizers(saved)
    names = [step["type"] for step in cutting]
    if model.get("byte_fallback") or "Metaspace" in names:
        yield "a SentencePiece tokenizer"
    if model.get("type", "BPE") != "BPE" or "merges" not in model:
        yield f"the model type {model.get('type', 'WordPiece or Unigram')}"
    yield from (f"the option {name}" for name in _MODEL_OPTIONS if model.get(name))
    for part in ("normalizer", "piece_normalizer"):
        yield from (f"the {part} {step['type']}" for step in _steps(saved.get(part)))
    if names not in (["ByteLevel"], ["Digits", "ByteLevel"]):
        yield f"the pre_tokenizer {' + '.join(names) or 'null'}"
    needed = {"add_prefix_space": False, "use_regex": True, "individual_digits": True}
    for step in cutting:
        for name in needed.keys() & step.keys():
            if step[name] != needed[name]:
                yield f"a pre_tokenizer with {name} {json.dumps(step[name])}"
    if model.get("unk_token") and not all(byte in model["vocab"] for byte in ALPHABET):
        yield "an unk_token for the bytes that it lacks"
    for part in ("post_processor", "decoder"):
        for step in _steps(saved.get(part)):
            if step["type"] not in ("ByteLevel", "TemplateProcessing"):
                yield f"the {part} {step['type']}"
    for token in saved.get("added_tokens") or []:
        if not token["special"]:
            yield f"an added token, {quote(token['content'])}, that is not special"


def _refuse(path: PathLike, setting: str | None) -> None:
    if setting:
        raise ModelFileError(
            f"{path} has {setting}, which scratchlm does not implement: "
            "use a byte-level BPE tokenizer like GPT-2's"
        )


def _steps(part: Json | None) -> list[Json]:
    """The steps of one part of the pipeline, which is null, one step, or a sequence of them."""
    if part is None or part["type"] != "Sequence":
        return [part] if part else []
    (inner,) = (value for value in part.values() if isinstance(value, list))
    return [step for item in inner for step in _steps(item)]


def _pre_tokenizers(saved: Json) -> list[Json]:
    """The steps that cut a text into words.

    Version 2.0 of the format writes ByteLevel as two settings: a Split by GPT-2's pattern, and
    `byte_level` in the model.
    """
    steps = _steps(saved.get("pre_tokenizer"))
    if saved["model"].get("byte_level"):
        return [{"type": "ByteLevel"} if step == _GPT2_SPLIT else step for step in steps]
    return steps


def _inserted_tokens(saved: Json, words: list[str]) -> Iterator[str]:
    """The tokens that are added to every text. Version 1.0 names them, and 2.0 gives their ids."""
    for step in _steps(saved.get("post_processor")):
        for piece in step.get("single", []):
            if "SpecialToken" in piece:
                yield piece["SpecialToken"]["id"]
            yield from (words[i] for i in piece.get("ids", []))


def _token(token: str | int, words: list[str], path: PathLike) -> str:
    if token not in (words if isinstance(token, str) else range(len(words))):
        raise ModelFileError(f"{path} has no token {token!r} to start or end a text")
    return token if isinstance(token, str) else words[token]
