"""How long `explain` takes to write a page, and the page's size.

    python benchmarks/explain.py [MODEL...] [--rounds N]

A 5-gram, an LSTM with `ptb-lstm`'s sizes, and each MODEL read 200 tokens of PTB's test text. GPT-2
reads the sentence of docs/explain.md, without patching and with it.

Each figure is for a whole process: starting Python, loading the model, and drawing every view.
The first run of each row, which may compile kernels, is not counted.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import data_folder, print_row, scratchlm

PTB, GPT2 = data_folder() / "ptb", "hf:openai-community/gpt2"
SENTENCE = "When Mary and John went to the store, {} gave a drink to"


def measure(name, *arguments):
    page = folder / "page.html"
    _, *runs = [scratchlm("explain", *arguments, "-o", page) for _ in range(args.rounds + 1)]
    seconds = [run.seconds for run in runs]
    print_row(
        name,
        runs[0].result["tokens"],
        len(runs[0].result["views"]),
        f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
        f"{page.stat().st_size / 1e6:.2f}",
        round(max(run.peak_mb for run in runs)),
    )


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("models", metavar="MODEL", nargs="*", type=Path)
parser.add_argument("--rounds", type=int, default=3)
args = parser.parse_args()
print_row("Model", "Tokens", "Views", "Seconds: median (range)", "Page, MB", "Peak memory, MB")
print_row(*["---"] * 6)
with tempfile.TemporaryDirectory() as temporary:
    folder, text = Path(temporary), PTB / "train.txt"
    ngram, lstm = folder / "5-gram.npz", folder / "lstm.npz"
    scratchlm("train", "ngram", text, "--order", 5, "--tokenizer", "whitespace", "-o", ngram)
    scratchlm("train", "lstm", text, "--recipe", "ptb-lstm", "--max-steps", 20, "-o", lstm)
    for model in [ngram, lstm, *args.models]:
        measure(model.stem, model, PTB / "test.txt", "--max-tokens", 200)
    measure("GPT-2", GPT2, SENTENCE.format("John"))
    measure("GPT-2, patching", GPT2, SENTENCE.format("John"), "--versus", SENTENCE.format("Mary"))
