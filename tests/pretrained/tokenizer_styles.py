"""Tiny models whose tokenizers are built as those of well-known families are."""

import json

import scratchlm
from scratchlm.pretrained.tokenizer_files import QWEN_PATTERN
from scratchlm.text.tokenizer_json import BYTE_LEVEL, added_token, adding_start, bpe_json

TEXT = "the ferry leaves at dawn.\nthe baker isn't at the café, 2024 times  over.\n\n" * 3
LEARNED = scratchlm.Tokenizer("bpe").learn([TEXT], 300)
CHAT_ML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
STYLES = ("gpt2", "smollm", "neox", "qwen", "llama3", "llama2", "gemma")


def byte_level(style):
    ids = {token: i for i, token in enumerate(LEARNED.all_tokens)}
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin|>"]
    added = [added_token(len(ids) + i, token) for i, token in enumerate(special)]
    added.append(added_token(len(ids) + 4, "  " if style == "neox" else "<think>", special=False))
    saved = bpe_json(ids, LEARNED.merges, added, split_digits=style == "smollm")
    if style in ("qwen", "llama3"):
        pattern = QWEN_PATTERN.replace(
            r"|\p{N}|", r"|\p{N}{1,3}|" if style == "llama3" else r"|\p{N}|"
        )
        split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
        steps = [split | {"invert": False}, BYTE_LEVEL | {"use_regex": False}]
        saved["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    if style in ("qwen", "neox"):
        saved["normalizer"] = {"type": "NFC"}
    if style == "llama3":
        saved["model"]["ignore_merges"] = True
        saved["post_processor"] = adding_start("<|begin|>", len(ids) + 3)
    return saved, {"eos_token": "<|endoftext|>"}


def sentencepiece(style):
    """BPE over characters, in which ▁ is a space, and an unknown character becomes its bytes."""
    special = ["<unk>", "<s>", "</s>"] if style == "llama2" else ["<unk>", "<bos>", "<eos>"]
    special += ["<|im_start|>", "<|im_end|>"]
    merges = [[side.replace("Ġ", "▁") for side in pair] for pair in LEARNED.merges]
    merges = [pair for pair in merges if "".join(pair).replace("▁", "").isascii()]
    letters = sorted({*TEXT.replace(" ", "▁")} - {"\n"})
    words = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *map("".join, merges), *letters]
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    normalizers = [space]
    decoders = [{**space, "pattern": {"String": "▁"}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    added = [added_token(i, token) for i, token in enumerate(special)]
    if style == "llama2":
        normalizers.insert(0, {"type": "Prepend", "prepend": "▁"})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    else:  # For Gemma, this is only a tag of HTML.
        words.append("</s>")
        added.append(added_token(len(words) - 1, "</s>", special=False) | {"normalized": False})
    saved = bpe_json({word: i for i, word in enumerate(words)}, merges, added, False)
    saved["model"] |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    saved |= {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "post_processor": adding_start(special[1], 1),
    }
    return saved, {"bos_token": special[1], "eos_token": special[2], "unk_token": "<unk>"}


def write_folder(path, style, rows=352, **sizes):
    """A random model with that style of tokenizer, and some padding rows."""
    vocabulary = scratchlm.Vocabulary([*LEARNED.all_tokens, *map(str, range(1000, 2000))], LEARNED)
    vocabulary = scratchlm.Vocabulary(vocabulary.words[:rows], LEARNED)
    sizes = {"hidden": 8, "layers": 1, "heads": 2} | sizes
    scratchlm.save_pretrained(scratchlm.TransformerModel(vocabulary, **sizes), path)
    saved, named = (sentencepiece if style in ("llama2", "gemma") else byte_level)(style)
    (path / "tokenizer.json").write_text(json.dumps(saved))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": CHAT_ML, **named}
    (path / "tokenizer_config.json").write_text(json.dumps(settings))
    change(path / "config.json", bos_token_id=None, eos_token_id=None)
    return path


def change(path, **values):
    saved = json.loads(path.read_bytes()) if path.exists() else {}
    path.write_text(json.dumps(saved | values))
