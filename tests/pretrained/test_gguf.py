"""GGUF files. The comparisons with llama.cpp run where its programs are on the PATH."""

import json
import shutil
import subprocess
from dataclasses import fields

import numpy as np
import pytest

import scratchlm
from scratchlm.models.transformer import TransformerSettings
from scratchlm.pretrained.gguf import write_gguf
from scratchlm.pretrained.opening import load_vocabulary
from tests.pretrained.tokenizer_styles import CHAT_ML, STYLES, TEXT, change, write_folder

gguf = pytest.importorskip("gguf")
needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-simple"), reason="no llama.cpp")

PROMPT = "the ferry leaves at dawn, and the baker"
SIZES = {"hidden": 32, "layers": 3, "heads": 4, "feed_forward": 40, "context": 256}
GEMMA = {"style": "gemma3_text", "tied": False}  # Tied and random, it only repeats a token.
MODELS = [
    {"style": "gpt2"},
    {"style": "gpt2", "kv_heads": 2, "tied": False},
    {"style": "llama", "kv_heads": 2, "head_size": 12, "rotary_base": 50},
    {"style": "llama", "slowdown": 4, "attention_bias": True, "feed_forward_bias": True},
    {"style": "llama", "slowdown": 8, "original_context": 16, "tied": False},
    {"style": "qwen2", "kv_heads": 2, "slowdown": 2},
    {"style": "qwen3", "kv_heads": 1, "head_size": 12, "tied": False},
    {"style": "gpt_neox", "rotary_share": 0.5, "tied": False},
    {"style": "gpt_neox", "parallel": False, "exact_gelu": False},
    GEMMA | {"window": 5, "sliding": [0, 2], "score_divisor": 3, "slowdown": 2},
    GEMMA | {"window": 4, "kv_heads": 1, "head_size": 12, "sliding_base": 20},
    GEMMA | {"sliding": [], "layers": 1},
]


def random_model(vocabulary, **settings):
    """Its weights are large enough that every one of them decides what it writes."""
    shared = {field.name for field in fields(TransformerSettings)}
    sizes = SIZES | {name: value for name, value in settings.items() if name in shared}
    own = {name: value for name, value in settings.items() if name not in shared}
    model = scratchlm.TransformerModel(vocabulary, fused=False, style_options=own, **sizes)
    rng = np.random.default_rng(0)
    for name, parameter in model.distinct_parameters().items():
        is_gain = parameter.value.ndim == 1 and name.endswith("weight")
        parameter.value[...] = rng.normal(
            is_gain, 0.2 if parameter.value.ndim == 1 else 0.3, parameter.value.shape
        )
    is_printed = [word.isascii() and len(word) < 3 for word in vocabulary]
    model.output.weight.value[~np.array(is_printed)] *= 0.1  # So that the text shows every token.
    return model


def llama_cpp(program, path, *arguments):
    command = [program, "-m", path, *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout


@needs_llama_cpp
@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_llama_cpp_gives_our_greedy_text(vocabulary, settings, tmp_path):
    model = random_model(vocabulary, **settings)
    write_gguf(model, tmp_path / "m.gguf")
    # llama-completion may exit before it has printed everything.
    theirs = llama_cpp("llama-simple", tmp_path / "m.gguf", "-n", "16", PROMPT).decode()
    ours = scratchlm.generate(model, PROMPT, max_tokens=16, temperature=0)
    assert len(set(ours[len(PROMPT) :])) > 2
    assert theirs.rstrip("\r\n") == "<|endoftext|>" + ours


@needs_llama_cpp
@pytest.mark.parametrize("style", STYLES)
def test_llama_cpp_cuts_text_as_we_do(style, tmp_path):
    model = scratchlm.load(write_folder(tmp_path / "folder", style))
    write_gguf(model, tmp_path / "m.gguf")
    vocabulary, text = model.vocabulary, TEXT + "ISN'T   東 🙂\t12345<|im_end|> so <think>"
    (tmp_path / "text").write_bytes(text.encode())
    theirs = llama_cpp("llama-tokenize", tmp_path / "m.gguf", "-f", tmp_path / "text", "--ids")
    start = [vocabulary.first_id] * vocabulary.starts_prompts
    assert json.loads(theirs) == start + vocabulary.encode(text, special=True).tolist()


def test_the_file_has_the_template_and_every_end_but_no_padding_row(cli, tmp_path):
    folder = write_folder(tmp_path / "folder", "qwen")
    vocabulary = load_vocabulary(folder)
    change(folder / "generation_config.json", eos_token_id=[vocabulary.id("<|im_end|>")])
    assert cli("export", folder, tmp_path / "m.gguf").status == 0
    file = gguf.GGUFReader(tmp_path / "m.gguf")
    keys = {name.rpartition(".")[2]: field.contents() for name, field in file.fields.items()}
    assert (keys["chat_template"], keys["pre"]) == (CHAT_ML, "qwen2")
    ends = [keys["eos_token_id"], keys["eot_token_id"]]
    assert vocabulary.tokens(ends) == ["<|endoftext|>", "<|im_end|>"]
    assert keys["tokens"] == list(vocabulary.words[: min(vocabulary.padding_ids)])
    (embedding,) = (tensor.data for tensor in file.tensors if tensor.name == "token_embd.weight")
    ours = scratchlm.load(folder).embedding.weight.value
    assert np.array_equal(embedding, ours[: len(keys["tokens"])])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"style": "gpt2", "head_size": 6}, "do not add up"),
        ({"style": "qwen2", "sliding": [1]}, "a sliding window"),
        ({"style": "qwen3", "attention_bias": True}, "biases"),
        ({"style": "gemma3_text", "sliding": [1]}, "no regular pattern"),
    ],
)
def test_a_model_that_llama_cpp_would_run_differently_is_refused(
    cli, vocabulary, settings, named, tmp_path
):
    random_model(vocabulary, **settings).save(tmp_path / "m.npz")
    assert named in cli("export", tmp_path / "m.npz", tmp_path / "m.gguf").error()
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_a_tokenizer_that_llama_cpp_lacks_is_refused(cli, tmp_path):
    folder = write_folder(tmp_path / "folder", "gpt2")
    change(folder / "tokenizer.json", normalizer={"type": "Lowercase"})
    assert "normalizer Lowercase" in cli("export", folder, tmp_path / "m.gguf").error()


def test_a_gguf_file_is_refused_by_name_whatever_it_is_called(cli, folder, tmp_path):
    (tmp_path / "only").mkdir()
    assert cli("export", folder, tmp_path / "only/m.gguf").status == 0
    shutil.copy(tmp_path / "only/m.gguf", tmp_path / "sha256-blob")
    for name in ("only/m.gguf", "only", "sha256-blob"):
        assert "GGUF but does not read it" in cli("generate", tmp_path / name).error()
