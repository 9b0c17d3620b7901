"""The loss during training."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.markup import printable
from scratchlm.explain.plotting import BLUE, ORANGE, PHONE, Figure, Plot
from scratchlm.models.base import TrainableModel
from scratchlm.vectors.word_vectors import WordVectors

_MOST_POINTS = 300


def training_views(model: object) -> dict[str, "Curves"]:
    """The curves, for a model that has been trained. Each objective gets its own."""
    if isinstance(model, WordVectors) and model.training.get("history"):
        return {"training": Curves(model.training["history"], np.zeros(0))}
    if not isinstance(model, TrainableModel):
        return {}
    runs = [(name, list(rows)) for name, rows in groupby(model.history, objective_of)]
    views, start = {}, 0
    for number, (name, rows) in enumerate(runs, 1):
        is_last = number == len(runs)
        stop = None if is_last else rows[-1]["step"]
        curves = Curves(rows, model.step_losses[start:stop])
        curves.title += f" by {name}" * bool(name)
        views["training" if is_last else f"training_{number}"], start = curves, stop or 0
    return views


def objective_of(row: Mapping[str, Any]) -> str:
    """The name of the objective of a row of history, or "" for predicting the next token."""
    return row.get("objective", "")


class Curves(Plot):
    """Losses in nats: `train_losses` and `valid_losses` (epochs,), and `step_losses` (steps,).

    A validation loss that was not measured is NaN. Word vectors keep no loss for each step.
    `metrics` has the same two curves for each of an objective's other means, such as a reward.
    """

    title = "Training"

    def __init__(self, history: Sequence[Mapping[str, Any]], step_losses: Floats) -> None:
        def curves(name: str) -> list[Floats]:
            keys = (f"train_{name}", f"valid_{name}")
            return [np.array([row.get(key) for row in history], np.float64) for key in keys]

        self.train_losses, self.valid_losses = curves("loss")
        self.step_losses = step_losses.copy()
        names = [key[6:] for row in history for key in row if key.startswith(("train_", "valid_"))]
        self.metrics = {name: curves(name) for name in names if name not in ("loss", "perplexity")}
        epochs = [row.get("epoch", number) for number, row in enumerate(history)]
        self._unit = (
            "epoch" if epochs == [*range(epochs[0], epochs[0] + len(epochs))] else "validation"
        )

    def _draw(self, figure: Figure, narrow: bool) -> None:
        first = int(self.step_losses.size > 0)
        count = first + 1 + len(self.metrics)
        columns = 1 if narrow else min(count, 2)
        rows = -(-count // columns)
        figure.set_size_inches((PHONE, 2.6 * rows) if narrow else (3 + 3 * columns, 3.2 * rows))
        panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        numbers = np.arange(1, len(self.train_losses) + 1)
        pairs = {"loss": [self.train_losses, self.valid_losses], **self.metrics}
        for axes, (name, (train, valid)) in zip(panels[first:], pairs.items(), strict=True):
            if np.isfinite(train).any():
                axes.plot(numbers, train, "o-", color=BLUE, label="training")
            if np.isfinite(valid).any():
                axes.plot(numbers, valid, "s--", color=ORANGE, label="validation")
            axes.set(xlabel=self._unit, ylabel=printable(name.replace("_", " ")))
            axes.legend()
        if steps := len(self.step_losses):
            block = -(-steps // _MOST_POINTS)
            starts = np.arange(0, steps, block)
            stops = np.minimum(starts + block, steps)
            means = np.add.reduceat(self.step_losses, starts) / (stops - starts)
            panels[0].plot(stops, means, "-" if steps > 1 else "o", color=BLUE, linewidth=1)
            panels[0].set(xlabel="step" + f" (means of {block:,})" * (block > 1))
        panels[0].set(ylabel="loss" if "reward" in self.metrics else "loss, in nats")
        for axes in panels:
            axes.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
            axes.grid()

    def _body(self) -> str:
        if "reward" in self.metrics:
            return (
                "<p>The reward should rise. The training loss stays near 0, and the validation "
                "loss is minus the reward. kl is the distance from the starting model, in nats per "
                f"token. Groups with equal rewards teach nothing.</p>{self._svg()}"
            )
        best = ""
        if np.isfinite(self.valid_losses).any():
            epoch = int(np.nanargmin(self.valid_losses))
            best = (
                f" The validation loss was lowest after {self._unit} {epoch + 1}, at "
                f"{self.valid_losses[epoch]:.3f}. Where it rises while the training loss falls, "
                "the model is overfitting."
            )
        return f"<p>The mean loss of a prediction.{best}</p>{self._svg()}"
