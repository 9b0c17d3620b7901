"""The default `lstm` on texts other than PTB: python benchmarks/defaults.py [FLAGS...]

Each argument is one set of flags, in quotes, and gives a row of best validation perplexities.
The texts train side by side, on a thread each, and the last 5% of each is held out.
"""

import itertools
import lzma
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import data_folder, print_row, python

WIKIPEDIA_LINES = 12_000


def best_perplexity(flags, text):
    flags = [*flags.split(), "--threads", 1, "--json", "-o", text.with_suffix(".npz")]
    done = python("-m", "scratchlm", "train", "lstm", text, "--hold-out", "tail", *flags)
    return f"{done.result['valid_perplexity']:.1f}"


with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
    texts = Path(folder, "shakespeare.txt"), Path(folder, "wikipedia.txt")
    texts[0].write_bytes((data_folder() / "shakespeare/input.txt").read_bytes())
    with lzma.open(data_folder() / "large/enwiki15m.txt.xz") as lines:
        texts[1].write_bytes(b"".join(itertools.islice(lines, WIKIPEDIA_LINES)))
    for flags in sys.argv[1:] or [""]:
        print_row(flags or "None", *pool.map(partial(best_perplexity, flags), texts))
