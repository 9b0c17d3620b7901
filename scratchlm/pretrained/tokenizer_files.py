"""A pretrained model's vocabulary and chat template, from its own files."""

from collections.abc import Iterator

from scratchlm.errors import ModelFileError, quote
from scratchlm.pretrained.folder import Folder
from scratchlm.storage import reading_model
from scratchlm.text import tokenizer_json
from scratchlm.text.tokenizer_json import Json
from scratchlm.text.tokenizers import BPETokenizer
from scratchlm.text.tokenizers.pretrained import PADDING, PretrainedTokenizer
from scratchlm.text.vocabulary import END_OF_TEXT, Vocabulary

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN_WORDS = [
    {"type": "Split", "pattern": {"Regex": QWEN_PATTERN}, "behavior": "Isolated", "invert": False},
    {**tokenizer_json.BYTE_LEVEL, "use_regex": False},
]
_QWEN = {
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": _QWEN_WORDS},
}
_CLASSES: dict[str, Json] = {"GPT2Tokenizer": {}, "Qwen2Tokenizer": _QWEN}
"""The tokenizer classes that need only vocab.json and merges.txt, and how they differ."""
_CLASS_OF_MODEL = {"gpt2": "GPT2Tokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer"}


def read_vocabulary(folder: Folder) -> Vocabulary:
    """A token for every row of the model's embedding, and the jobs that its files give to some.

    A text ends with the tokenizer's end token, and generating stops at any that a file names. The
    start token is the one that the tokenizer adds to a text, or else the first that a file names.
    """
    config = folder.json("config.json")
    generation = folder.json("generation_config.json", required=False)
    with reading_model(f"the tokenizer of {folder.name}"):
        settings = _tokenizer_config(folder)
        saved = _tokenizer_json(folder, settings)
        size = config.get("vocab_size")
        if size:  # Gemma's tokenizer adds a token for images, which its text model has no row for.
            saved["added_tokens"] = [token for token in saved["added_tokens"] if token["id"] < size]
        tokenizer, words = tokenizer_json.build_tokenizer(saved)
        if size and size < len(words):
            raise ModelFileError(
                f"{folder.name} has {len(words):,} tokens, but a vocab_size of {size:,}: "
                "use the tokenizer that the model was trained with"
            )
        words += [PADDING.format(i) for i in range(len(words), size or 0)]
        padding = [word for i, word in enumerate(words) if word == PADDING.format(i)]
        special = [token for token in tokenizer_json.special_tokens(saved) if token not in padding]
        # Some models pad with an ordinary character, such as "!", which text must still have.
        special = [t for t in special if len(t) > 1 or not t.isascii()]

        def named(job: str) -> Iterator[str]:
            """A default id that a configuration was saved with may be beyond the vocabulary."""
            if settings.get(f"{job}_token") in special:
                yield settings[f"{job}_token"]
            for ids in (generation.get(f"{job}_token_id"), config.get(f"{job}_token_id")):
                ids = ids if isinstance(ids, list) else [ids]
                yield from (words[i] for i in ids if i is not None and 0 <= i < len(words))

        ends = [token for token in named("eos") if token not in padding]
        end = next((t for t in (*ends, *tokenizer_json.USUAL_ENDS) if t in special), None)
        if end is None:
            raise ModelFileError(
                f"{folder.name} names no special token that ends a text: "
                "set eos_token in its tokenizer_config.json"
            )
        added = [words[i] for i in _added_before(tokenizer, saved)]
        if len(added) > 1 or not set(added) <= set(special):
            raise ModelFileError(
                f"the tokenizer of {folder.name} puts {quote(''.join(added))} before every text, "
                "and scratchlm implements only one special start token"
            )
        start = next((token for token in (*added, *named("bos")) if token in special), end)
        unk = tokenizer_json.unknown_token(saved)
        return Vocabulary(
            words,
            tokenizer,
            unk=None if unk in (start, end) else unk,
            start=start,
            end=end,
            reserved=special + padding,
            other_ends=ends,
            first=start,
            starts_prompts=bool(added),
        )


def read_chat_metadata(folder: Folder) -> dict[str, str]:
    """The chat template, if there is one, and the named tokens, which a template may refer to."""
    with reading_model(f"the tokenizer of {folder.name}"):
        settings = _tokenizer_config(folder)
        template = settings.get("chat_template")
        if folder.has("chat_template.jinja"):
            template = folder.path("chat_template.jinja").read_text(encoding="utf-8-sig")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}
        if isinstance(template, dict):  # The others are for tools and documents.
            template = template.get("default")
        return _named_tokens(settings) | ({"chat_template": template} if template else {})


def _tokenizer_config(folder: Folder) -> Json:
    """tokenizer_config.json, with what older folders keep in two more files."""
    settings = folder.json("tokenizer_config.json", required=False)
    if "added_tokens_decoder" not in settings:
        settings |= folder.json("special_tokens_map.json", required=False)
        ids = folder.json("added_tokens.json", required=False)
        added = {i: tokenizer_json.added_token(i, token, False) for token, i in ids.items()}
        settings["added_tokens_decoder"] = added
    if isinstance(settings.get("extra_special_tokens"), dict):
        settings |= settings.pop("extra_special_tokens")
    model_type = folder.json("config.json", required=False).get("model_type", "")
    name = settings.get("tokenizer_class") or _CLASS_OF_MODEL.get(model_type, "")
    settings["tokenizer_class"] = name.removesuffix("Fast")
    if settings["tokenizer_class"] in _CLASSES:  # These are the defaults of those classes.
        third = "pad_token" if name.startswith("Qwen") else "bos_token"
        settings = dict.fromkeys(["eos_token", "unk_token", third], END_OF_TEXT) | settings
    return {key: _content(v) if key.endswith("_token") else v for key, v in settings.items()}


def _content(token: str | Json) -> str:
    return token["content"] if isinstance(token, dict) else token


def _named_tokens(settings: Json) -> dict[str, str]:
    return {key: v for key, v in settings.items() if key.endswith("_token") and isinstance(v, str)}


def _tokenizer_json(folder: Folder, settings: Json) -> Json:
    """tokenizer.json, or its equal, with the tokens that tokenizer_config.json adds to it."""
    has_one = folder.has("tokenizer.json")
    saved = folder.json("tokenizer.json") if has_one else _from_merges(folder, settings)
    cutting = saved.get("pre_tokenizer") or {}
    if settings.get("add_prefix_space") and cutting.get("type") == "ByteLevel":
        saved["pre_tokenizer"] = cutting | {"add_prefix_space": True}

    added = {token["content"]: token for token in saved.get("added_tokens") or []}
    for i, token in settings["added_tokens_decoder"].items():
        usual = tokenizer_json.added_token(int(i), token["content"], token.get("special", False))
        added.setdefault(token["content"], {key: token.get(key, usual[key]) for key in usual})
    vocab = saved["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {token: i for i, (token, _) in enumerate(vocab)}
    others = settings.get("extra_special_tokens") or settings.get("additional_special_tokens") or []
    for token in [*_named_tokens(settings).values(), *map(_content, others)]:
        if token in added:
            added[token]["special"] = True
        elif token in ids:
            added[token] = tokenizer_json.added_token(ids[token], token)
    saved["added_tokens"] = sorted(added.values(), key=lambda token: token["id"])

    if not has_one and settings.get("add_bos_token") and (start := settings.get("bos_token")):
        saved["post_processor"] = tokenizer_json.adding_start(start, added[start]["id"])
    return saved


def _from_merges(folder: Folder, settings: Json) -> Json:
    if not folder.has("vocab.json"):
        only = "only SentencePiece's tokenizer.model" if folder.has("tokenizer.model") else "none"
        raise ModelFileError(
            f"{folder.name} needs a tokenizer.json, and has {only}: "
            "save its tokenizer again with transformers, which writes that file"
        )
    if (name := settings["tokenizer_class"]) not in _CLASSES:
        raise ModelFileError(
            f"{folder.name} has no tokenizer.json, and the rules of its tokenizer_class "
            f"{quote(name)} are not known: save its tokenizer again with transformers"
        )
    lines = folder.path("merges.txt").read_text(encoding="utf-8-sig").split("\n")
    merges = [line.split(" ") for line in lines if line and not line.startswith("#version")]
    saved = tokenizer_json.bpe_json(folder.json("vocab.json"), merges, [], split_digits=False)
    return saved | _CLASSES[name]


def _added_before(tokenizer: BPETokenizer | PretrainedTokenizer, saved: Json) -> list[int]:
    """The ids that the tokenizer's post-processor puts before a text."""
    if isinstance(tokenizer, PretrainedTokenizer):
        alone, processed = tokenizer.encode("a"), tokenizer.encode("a", post_process=True)
        starts = range(len(processed) + 1)
        return processed[: next(i for i in starts if processed[i : i + len(alone)] == alone)]
    tokens = (saved["post_processor"] or {}).get("special_tokens", {})  # As `adding_start` has it.
    return [i for token in tokens.values() for i in token["ids"]]
