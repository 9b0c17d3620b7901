"""Validation perplexity against minutes, on the Penn Treebank.

    python benchmarks/curves.py FOLDER ptb-quick ptb-fast pytorch

Each run is a whole process, and leaves its model and its curve in FOLDER. Every curve that is
there is then drawn to FOLDER/curves.png. `pytorch` is the six-epoch recipe of pytorch/examples.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from harness import data_folder, print_row

LABELS = {"pytorch": "PyTorch, six-epoch recipe"}


def measure(name, folder):
    ptb = data_folder() / "ptb"
    command = ["-m", "scratchlm", "train", "lstm", ptb / "train.txt", "--valid", ptb / "valid.txt"]
    command += ["--recipe", name, "-o", folder / f"{name}.npz"]
    if name == "pytorch":
        command = [Path(__file__).with_name("ptb_torch.py"), ptb]
    started, curve = time.perf_counter(), []
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as child:
        for line in child.stderr:
            if found := re.match(r"epoch .*perplexity ([\d.]+)", line):
                curve.append(((time.perf_counter() - started) / 60, float(found[1])))
                print_row(name, f"{curve[-1][0]:.1f} min", curve[-1][1])
    if child.returncode:
        sys.exit(f"{name} failed: {line}")
    (folder / f"{name}.json").write_text(json.dumps(curve))


def draw(folder):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    styles = zip("os^Dv", ["#0072b2", "#009e73", "#d55e00", "#cc79a7", "#000000"], strict=True)
    for path, (marker, colour) in zip(sorted(folder.glob("*.json")), styles, strict=False):
        points = zip(*json.loads(path.read_text()), strict=True)
        axes.plot(*points, marker=marker, color=colour, label=LABELS.get(path.stem, path.stem))
    axes.set(xlabel="Minutes on two cores", ylabel="PTB validation perplexity", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(folder / "curves.png", dpi=110)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:]:
        measure(name, folder)
    draw(folder)
