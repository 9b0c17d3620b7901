"""The peak memory of generating from, and of quantizing, a model of Llama-3.2-1B's shape.

    python benchmarks/pretrained_memory.py [--config CONFIG.json] [--peer]

The weights are random bfloat16 numbers, in a temporary folder of 2.5 GB. `--config` takes another
model's shape. `--peer` also runs transformers in bfloat16, and needs the `peers` extra.
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import print_row, python

LLAMA_1B = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
    "tie_word_embeddings": True,
}
PROMPT, NEW_TOKENS = "the cat sat on the mat " * 8, 16


def write(folder):
    """Add weights and a tokenizer to a folder that holds a config.json."""
    import ml_dtypes
    import numpy as np
    from safetensors.numpy import save_file

    import scratchlm
    from scratchlm.nn.parameter import ShapesOnly
    from scratchlm.pretrained.reading import read_settings

    text = scratchlm.Corpus.from_text(PROMPT, scratchlm.Tokenizer("bpe"), vocab_size=270)
    scratchlm.write_tokenizer_json(text.vocabulary, folder / "tokenizer.json")
    config = json.loads((folder / "config.json").read_text())
    words = scratchlm.Vocabulary(
        map(str, range(config["vocab_size"])), unk=None, start="0", end="0"
    )
    model = scratchlm.TransformerModel(words, seed=ShapesOnly(), **read_settings(config, "it"))
    architecture, tensors = model.settings.architecture, {}
    noise = np.random.default_rng(0).normal(scale=0.02, size=1_000_003).astype(ml_dtypes.bfloat16)
    for name, parameter in model.distinct_parameters().items():
        for theirs, piece in architecture.pieces(name, parameter.value):
            stored = architecture.to_stored(theirs, piece)
            is_matrix = stored.ndim == 2
            tensors[theirs] = (
                np.resize(noise, stored.shape) if is_matrix else stored.astype(noise.dtype)
            )
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def transformers(folder):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model.generate(torch.arange(48)[None], max_new_tokens=NEW_TOKENS, do_sample=False)


def main(args, folder):
    config = json.loads(args.config.read_text()) if args.config else LLAMA_1B
    ends = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    (folder / "config.json").write_text(json.dumps(config | ends))
    python(__file__, "--job", "write", "--folder", folder)
    small = folder / "int8.npz"
    generate = ["--prompt", PROMPT, "--max-tokens", NEW_TOKENS, "--json"]
    jobs = {
        "generate, bfloat16": ["-m", "scratchlm", "generate", folder, *generate],
        "quantize": ["-m", "scratchlm", "quantize", folder, "-o", small, "--json"],
        "generate, int8": ["-m", "scratchlm", "generate", small, *generate],
    }
    if args.peer:
        jobs["transformers, bfloat16"] = [__file__, "--job", "transformers", "--folder", folder]
    print_row("Job", "Peak MB")
    print_row("(the weights' file)", f"{(folder / 'model.safetensors').stat().st_size / 1e6:,.0f}")
    for name, arguments in jobs.items():
        print_row(name, f"{python(*arguments).peak_mb:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--job", choices=["write", "transformers"], help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        {"write": write, "transformers": transformers}[args.job](args.folder)
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(args, Path(folder))
