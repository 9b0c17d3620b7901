"""The loss during training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.explain.plotting import BLUE, ORANGE, PHONE, Figure, Plot
from scratchlm.models.base import TrainableModel
from scratchlm.vectors.word_vectors import WordVectors

_MOST_POINTS = 300


def training_views(model: object) -> dict[str, "Curves"]:
    """The curves, for a model that has been trained."""
    if isinstance(model, TrainableModel) and model.history:
        return {"training": Curves(model.history, model.step_losses)}
    if isinstance(model, WordVectors) and model.training.get("history"):
        return {"training": Curves(model.training["history"], np.zeros(0))}
    return {}


class Curves(Plot):
    """Losses in nats: `train_losses` and `valid_losses` (epochs,), and `step_losses` (steps,).

    A validation loss that was not measured is NaN. Word vectors keep no loss for each step.
    """

    title = "Training"

    def __init__(self, history: Sequence[Mapping[str, Any]], step_losses: Floats) -> None:
        self.train_losses, self.valid_losses = (
            np.array([row.get(key) for row in history], np.float64)
            for key in ("train_loss", "valid_loss")
        )
        self.step_losses = step_losses.copy()

    def _draw(self, figure: Figure, narrow: bool) -> None:
        count = 1 + bool(self.step_losses.size)
        figure.set_size_inches((PHONE, 2.6 * count) if narrow else (3 + 3 * count, 3.2))
        panels = figure.subplots(*((count, 1) if narrow else (1, count)), squeeze=False).ravel()
        epochs = np.arange(1, len(self.train_losses) + 1)
        panels[-1].plot(epochs, self.train_losses, "o-", color=BLUE, label="training")
        if np.isfinite(self.valid_losses).any():
            panels[-1].plot(epochs, self.valid_losses, "s--", color=ORANGE, label="validation")
        panels[-1].set(xlabel="epoch")
        panels[-1].legend()
        if steps := len(self.step_losses):
            block = -(-steps // _MOST_POINTS)
            starts = np.arange(0, steps, block)
            stops = np.minimum(starts + block, steps)
            means = np.add.reduceat(self.step_losses, starts) / (stops - starts)
            panels[0].plot(stops, means, "-" if steps > 1 else "o", color=BLUE, linewidth=1)
            panels[0].set(xlabel="step" + f" (means of {block:,})" * (block > 1))
        panels[0].set(ylabel="loss, in nats")
        for axes in panels:
            axes.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
            axes.grid()

    def _body(self) -> str:
        best = ""
        if np.isfinite(self.valid_losses).any():
            epoch = int(np.nanargmin(self.valid_losses))
            best = (
                f" The validation loss was lowest after epoch {epoch + 1}, at "
                f"{self.valid_losses[epoch]:.3f}. Where it rises while the training loss falls, "
                "the model is overfitting."
            )
        return f"<p>The mean loss of a prediction.{best}</p>{self._svg()}"
