"""Fits the scaling law of `train transformer --max-minutes`: python benchmarks/scaling.py FOLDER

It trains small models on parts of the Wikipedia text, one on each core at a time, for about half
an hour of CPU time. FOLDER keeps their losses in runs.json, so a second call only fits and draws.
Copy the law that it prints to scratchlm/training/scaling.py, and scaling.png to docs/images.
"""

import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_row
from scipy.optimize import least_squares
from texts import split, wikipedia
from threadpoolctl import threadpool_limits

import scratchlm
from scratchlm.training.scaling import ScalingLaw, Size, recipe_for_size

MILLIONS_OF_TOKENS = {
    Size(4, 160): [5, 1.5],
    Size(3, 128): [6, 2],
    Size(3, 96): [8, 3, 1],
    Size(2, 64): [10, 4, 1.5, 0.5],
}


def measure(train, valid, run):
    """(layers, hidden, tokens, bits per byte)."""
    size, tokens = run
    corpus = scratchlm.Corpus.from_files(train, scratchlm.Tokenizer("bpe"))
    recipe = recipe_for_size(size, tokens)
    model = scratchlm.TransformerModel(corpus.vocabulary, **recipe.model)
    step = recipe.training["batch_size"] * recipe.model["context"]
    limits = {"max_steps": round(tokens / step), "valid_fraction": 0, "threads": 1}
    scratchlm.train(model, corpus, progress=False, **recipe.training, **limits)
    with threadpool_limits(1):
        held_out = scratchlm.Corpus.from_files(valid, vocabulary=corpus.vocabulary)
        loss = scratchlm.evaluate(model, held_out).bits_per_byte
    return *size, limits["max_steps"] * step, loss


def measure_all():
    runs = [(size, 1e6 * d) for size, millions in MILLIONS_OF_TOKENS.items() for d in millions]
    runs.sort(key=lambda run: -run[0].weights * run[1])  # The longest first.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(partial(measure, *split(wikipedia(), Path(folder))), runs))


def fit(weights, tokens, losses):
    """The law with the least squared error."""

    def errors(constants):
        return ScalingLaw(*constants).loss(weights, tokens) - losses

    found = least_squares(errors, [50, 0.7, 2000, 0.1], bounds=(0, np.inf), x_scale="jac").x
    return ScalingLaw(*(float(f"{constant:.4g}") for constant in found))


def draw(law, runs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes, tokens = figure.subplots(), np.geomspace(4e5, 3e7)
    styles = zip("os^D", ["#0072b2", "#009e73", "#d55e00", "#cc79a7"], strict=True)
    for size, (marker, colour) in zip(sorted(MILLIONS_OF_TOKENS), styles, strict=True):
        d, losses = np.array([run[2:] for run in runs if tuple(run[:2]) == size]).T
        label = f"{size.layers} layers × {size.hidden}"
        axes.plot(size.weights * d, losses, marker, color=colour, label=label)
        axes.plot(size.weights * tokens, law.loss(size.weights, tokens), color=colour, lw=1)
    axes.set(xscale="log", xlabel="Work: weights in the blocks × tokens")
    axes.set(ylabel="Validation bits per byte")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    saved = Path(sys.argv[1], "runs.json")
    saved.parent.mkdir(parents=True, exist_ok=True)
    if not saved.exists():
        saved.write_text(json.dumps(measure_all()))
    runs = sorted(json.loads(saved.read_text()))
    law = fit(*np.array([(Size(*run[:2]).weights, *run[2:]) for run in runs]).T)
    print_row("Layers × width", "Tokens", "Bits per byte", "The law")
    print_row(*["---"] * 4)
    for layers, hidden, tokens, loss in runs:
        predicted = law.loss(Size(layers, hidden).weights, tokens)
        print_row(f"{layers} × {hidden}", f"{tokens:,}", f"{loss:.3f}", f"{predicted:.3f}")
    print(law)
    draw(law, runs, saved.with_name("scaling.png"))
