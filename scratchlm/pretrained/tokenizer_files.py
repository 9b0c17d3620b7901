"""A pretrained model's vocabulary and chat template, from its own files."""

import warnings

from scratchlm.errors import ModelFileError, ScratchlmWarning
from scratchlm.pretrained.folder import Folder, open_folder
from scratchlm.storage import PathLike
from scratchlm.text.tokenizer_json import read_tokenizer_json
from scratchlm.text.vocabulary import Vocabulary

_END_OF_TEXT = "<|endoftext|>"


def load_vocabulary(path: PathLike) -> Vocabulary:
    """A model's vocabulary, without its weights."""
    return read_vocabulary(open_folder(path))


def read_vocabulary(folder: Folder) -> Vocabulary:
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
    size = folder.json("config.json").get("vocab_size", len(found))
    if size < len(found):
        raise ModelFileError(
            f"{folder.name} has {len(found):,} tokens, but a vocab_size of {size:,}"
        )
    unused = [f"<|unused {i}|>" for i in range(len(found), size)]
    ends = {"unk": None, "start": end, "end": end}
    return Vocabulary([*found.words, *unused], found.tokenizer, reserved=special + unused, **ends)


def read_chat_metadata(folder: Folder) -> dict[str, str]:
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
