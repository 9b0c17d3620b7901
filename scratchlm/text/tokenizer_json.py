"""Reading and writing a vocabulary as Hugging Face's `tokenizer.json`."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from scratchlm._support.writing import PathLike, replacing
from scratchlm.errors import InputError, ModelFileError, option, quote
from scratchlm.storage import reading_model
from scratchlm.text.tokenizers import END, START, BPETokenizer
from scratchlm.text.tokenizers.pretrained import PretrainedTokenizer
from scratchlm.text.vocabulary import END_OF_TEXT, Vocabulary

Json: TypeAlias = dict[str, Any]

USUAL_ENDS = (END, END_OF_TEXT, "<|end_of_text|>", "<eos>", "[EOS]")
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
_USUAL_STARTS = (START, "<|begin_of_text|>", "<|startoftext|>", "<bos>", "[BOS]")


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
        tokenizer, words = build_tokenizer(saved)
        special, unk = special_tokens(saved), unknown_token(saved)
    # Some files list their end token among the ordinary ones, though no text is cut into it.
    usual = {token for token in (*USUAL_ENDS, *_USUAL_STARTS) if token in words}
    usual = {token for token in usual if token not in tokenizer.tokenize(token)}
    if end is None and (end := next(filter(usual.__contains__, USUAL_ENDS), None)) is None:
        words.append(end := END)
    if start is None:
        start = next(filter(usual.__contains__, _USUAL_STARTS), end)
    start, end = _token(start, words, path), _token(end, words, path)
    for token in {start, end}.difference(special):
        if token in tokenizer.tokenize(token):
            raise ModelFileError(f"{quote(token)} is ordinary text in {path}: name a special token")
    unk = None if unk in (start, end) else unk
    return Vocabulary(words, tokenizer, unk=unk, start=start, end=end, reserved=special)


def write_tokenizer_json(vocabulary: Vocabulary, path: PathLike) -> None:
    """Write a subword vocabulary so that `tokenizers` and transformers give the same ids."""
    saved = to_tokenizer_json(vocabulary)
    with replacing(path) as file:
        file.write(json.dumps(saved, ensure_ascii=False).encode())


def to_tokenizer_json(vocabulary: Vocabulary) -> Json:
    """What that file holds."""
    tokenizer = vocabulary.tokenizer
    if type(tokenizer) is PretrainedTokenizer:
        return json.loads(tokenizer.definition)
    if type(tokenizer) is not BPETokenizer:
        name = tokenizer.own_class.get("class", tokenizer.kind)
        cure = f"train with {option('tokenizer', 'bpe')}"
        raise InputError(f"other programs cannot run this model's {name} tokenizer: {cure}")
    ids = {word: i for i, word in enumerate(vocabulary.words)}
    added = [added_token(i, vocabulary.words[i]) for i in sorted(vocabulary.special_ids)]
    return bpe_json(ids, tokenizer.merges or (), added, tokenizer.split_digits)


def merge_pairs(saved: Json) -> list[list[str]]:
    """A file's merges. It may hold each as a pair, or as one string with a space in it."""
    merges = saved["model"].get("merges", [])
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]


def _with_joined_merges(saved: Json) -> Json:
    """Before version 0.20, `tokenizers` reads a merge only as a string."""
    joined = [" ".join(pair) for pair in merge_pairs(saved)]
    if saved.get("version") == "1.0" and joined and all(m.count(" ") == 1 for m in joined):
        return {**saved, "model": {**saved["model"], "merges": joined}}
    return saved


def bpe_json(
    ids: dict[str, int], merges: Iterable[Sequence[str]], added: list[Json], split_digits: bool
) -> Json:
    """A byte-level BPE tokenizer that cuts words as GPT-2's does."""
    digits = {"type": "Digits", "individual_digits": True}
    with_digits = {"type": "Sequence", "pretokenizers": [digits, BYTE_LEVEL]}
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": None,
        "pre_tokenizer": with_digits if split_digits else BYTE_LEVEL,
        "post_processor": None,
        "decoder": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": ids, "merges": list(map(" ".join, merges))},
    }


def added_token(id: int, content: str, special: bool = True) -> Json:
    """An entry of "added_tokens", which is found in a text before the text is cut into words."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": not special}
    return {"id": id, "content": content, **flags, "special": special}


def adding_start(token: str, id: int) -> Json:
    """The "post_processor" that puts a token before every text."""
    start = {"SpecialToken": {"id": token, "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [start, first],
        "pair": [start, first, start, second],
        "special_tokens": {token: {"id": token, "ids": [id], "tokens": [token]}},
    }


def build_tokenizer(saved: Json) -> tuple[BPETokenizer | PretrainedTokenizer, list[str]]:
    """The tokenizer, and its tokens in the order of their ids.

    A file that is exactly as we write it gives our own tokenizer again.
    """
    saved = _with_joined_merges(saved)
    with suppress(KeyError, TypeError, ValueError):
        ids, merges = saved["model"]["vocab"], merge_pairs(saved)
        digits = saved["pre_tokenizer"]["type"] == "Sequence"
        added = [added_token(ids[token], token) for token in special_tokens(saved)]
        starts = [None, *(adding_start(token["content"], token["id"]) for token in added)]
        is_ours = {**saved, "post_processor": None} == bpe_json(ids, merges, added, digits)
        if is_ours and saved["post_processor"] in starts:
            ours = BPETokenizer(
                merges=tuple((left, right) for left, right in merges), split_digits=digits
            )
            if list(ids.values()) == list(range(len(ids))) and ids.keys() >= set(ours.all_tokens):
                return ours, list(ids)
    unbatched = {**saved, "padding": None, "truncation": None}
    theirs = PretrainedTokenizer(definition=json.dumps(unbatched, ensure_ascii=False))
    return theirs, list(theirs.all_tokens)


def special_tokens(saved: Json) -> list[str]:
    """The added tokens that are marked as special."""
    return [token["content"] for token in saved.get("added_tokens") or [] if token["special"]]


def unknown_token(saved: Json) -> str | None:
    """The token for text that the model has no other token for, if there is one."""
    model = saved["model"]
    if model.get("unk_id") is not None:  # A unigram model.
        return model["vocab"][model["unk_id"]][0]
    return model["unk_token"] if model.get("unk_token") in model["vocab"] else None


def _token(token: str | int, words: list[str], path: PathLike) -> str:
    if token not in (words if isinstance(token, str) else range(len(words))):
        raise ModelFileError(f"{path} has no token {token!r} to start or end a text")
    return token if isinstance(token, str) else words[token]
