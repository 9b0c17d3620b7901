"""How long `explain` takes to write a page for 200 tokens of PTB's test text, and the page's size.

    python benchmarks/explain.py MODEL... [--rounds N]

Each figure is for a whole process: starting Python, loading the model, and drawing every view.
The first run of each model, which may compile kernels, is not counted.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import data_folder, print_row, python


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", metavar="MODEL", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    text = data_folder() / "ptb" / "test.txt"
    print_row("Model", "Tokens", "Views", "Seconds: median (range)", "Page, MB", "Peak memory, MB")
    print_row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        for model in args.models:
            command = ["-m", "scratchlm", "explain", model, text, "--max-tokens", 200, "-o", page]
            _, *runs = [python(*command, "--json") for _ in range(args.rounds + 1)]
            seconds = [run.seconds for run in runs]
            print_row(
                model.name,
                runs[0].result["tokens"],
                len(runs[0].result["views"]),
                f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
                f"{page.stat().st_size / 1e6:.2f}",
                round(max(run.peak_mb for run in runs)),
            )


if __name__ == "__main__":
    main()
