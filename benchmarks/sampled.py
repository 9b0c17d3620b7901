"""The sampled softmax beside the full one, with 70,000 words: python benchmarks/sampled.py

Each run is `scratchlm train lstm` with its default sizes, on all of the Wikipedia text, cut short.
The rate is the one that the command reports, and the memory is the whole process's peak.
"""

import re
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import alternate, data_folder, print_row, ratio, run


def train(softmax, steps):
    text = data_folder() / "large/enwiki15m.txt.xz"
    flags = [
        "--vocab-size",
        70_000,
        "--softmax",
        softmax,
        "--max-steps",
        steps,
        "--valid-fraction",
        0,
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "-m",
            "scratchlm",
            "train",
            "lstm",
            text,
            *flags,
            "-o",
            Path(folder, "model.npz"),
        ]
        done = run(sys.executable, *command)
    return float(re.findall(r"([\d,]+) tokens/s", done.errors)[-1].replace(",", "")), done.peak_mb


sides = alternate(partial(train, "sampled", 80), partial(train, "full", 6), rounds=3)
for name, side in zip(["sampled", "full"], sides, strict=True):
    rate, memory = map(statistics.median, zip(*side, strict=True))
    print_row(name, f"{rate:,.0f} tokens/s", f"{memory:,.0f} MB")
print_row("Ratio", ratio(*([rate for rate, _ in side] for side in sides)))
