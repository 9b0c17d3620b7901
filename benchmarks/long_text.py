"""Peak memory against the length of a training text: python benchmarks/long_text.py [KIND...]

Each row is `train transformer --max-steps 2`, as a whole process, on a quarter of the Wikipedia
text, on all of it, and on four copies. The vocabulary's size is fixed, so the model's is too.
"""

import sys
import tempfile
from pathlib import Path

from harness import print_row, python
from texts import wikipedia

VOCABULARY_SIZES = {"word": 10_000, "bpe": 4096}


def peak_mb(text, kind):
    options = ["--tokenizer", kind, "--vocab-size", VOCABULARY_SIZES[kind], "--max-steps", 2]
    command = ["train", "transformer", text, "-o", text.with_suffix(".npz"), *options]
    return python("-m", "scratchlm", *command).peak_mb


with tempfile.TemporaryDirectory(dir=".") as folder:
    lines = [line + b"\n" for line in wikipedia()]
    parts = {
        "first": lines[:5000],
        "quarter": lines[: len(lines) // 4],
        "all": lines,
        "four": lines * 4,
    }
    first, *texts = paths = [Path(folder, f"{name}.txt") for name in parts]
    for path, part in zip(paths, parts.values(), strict=True):
        path.write_bytes(b"".join(part))
    print_row("Tokenizer", *(f"{text.stat().st_size / 1e6:.0f} MB of text" for text in texts))
    print_row(*["---"] * 4)
    for kind in sys.argv[1:] or VOCABULARY_SIZES:
        peak_mb(first, kind)  # Compiling takes memory of its own.
        print_row(f"`{kind}`", *(f"{peak_mb(text, kind):,.0f} MB" for text in texts))
