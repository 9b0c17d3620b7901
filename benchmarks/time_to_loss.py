"""Half the time to the same loss: python benchmarks/time_to_loss.py [TEXT...] [--against COMMIT]

The other commit, by default version 0.1.0, gets twice as many minutes as this checkout, and both
use their defaults for `train transformer --tokenizer bpe`. This checkout then scores both models
on the same held-out lines. "Seconds" is the whole command, so it includes tokenizing and choosing
the size. Each side first compiles its kernels in a short run. It needs Python 3.11 or later.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import print_row, python, run, scratchlm
from texts import python_source, split, wikipedia

TEXTS = {"wikipedia": wikipedia, "python": python_source}
HERE = Path(__file__).parents[1]


def train(checkout, text, minutes, model):
    command = ["train", "transformer", text, "--tokenizer", "bpe", "--max-minutes", minutes]
    env = {"PYTHONPATH": str(checkout.resolve())}  # With -P, the current folder is not searched.
    return python("-P", "-m", "scratchlm", *command, "-o", model, env=env)


def compare(name, commit, minutes):
    with tempfile.TemporaryDirectory() as folder:
        other, archive = Path(folder, "other"), Path(folder, "other.zip")
        run("git", "-C", HERE, "archive", "-o", archive, commit)
        shutil.unpack_archive(archive, other)
        (text, valid), model = split(TEXTS[name](), Path(folder)), Path(folder, "model.npz")
        for label, checkout, time in ((commit, other, 2 * minutes), ("This one", HERE, minutes)):
            train(checkout, text, 0.01, model)
            done = train(checkout, text, time, model)
            sizes = scratchlm("info", model).result["settings"]
            loss = scratchlm("eval", model, valid).result["bits_per_byte"]
            size = f"{sizes['layers']} × {sizes['hidden']}"
            print_row(name, label, f"{time:g}", f"{done.seconds:.0f}", size, f"{loss:.3f}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("texts", nargs="*", default=list(TEXTS), metavar="TEXT", help=", ".join(TEXTS))
parser.add_argument("--against", default="bb818a6", metavar="COMMIT")
parser.add_argument("--minutes", type=float, default=5)
args = parser.parse_args()
print_row("Text", "Checkout", "--max-minutes", "Seconds", "Layers × width", "Bits per byte")
print_row(*["---"] * 6)
for name in args.texts:
    compare(name, args.against, args.minutes)
