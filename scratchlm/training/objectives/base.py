"""The objective protocol, and the default objective: predicting the next token."""

import inspect
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scratchlm._support.arrays import Cache, Floats
from scratchlm.text.batches import Batch


class Objective(ABC):
    """A loss on the log-probabilities (B, T) that a model gives to a batch's targets.

    `forward(log_probs, batch)` returns `(loss, cache)`, where the loss is a mean over the batch's
    examples. `backward(d_loss, cache)` returns the gradient of `log_probs`. A target whose weight
    is 0 has the log-probability 0, and its gradient is not used.

    An objective knows nothing of the network or of the loop. It keeps nothing between calls, since
    each thread calls it on its own shard of a batch. `nn.check_gradients` checks one.
    """

    allows_sampled_softmax = False
    """Whether estimates of the log-probabilities are good enough to train on, by default."""

    allows_dropout = True
    """False for a loss that compares with log-probabilities which were computed without it."""

    needs_reference = False
    """Whether batches must have `reference`: the log-probabilities of the model at the start."""

    highest_loss = math.inf
    """Training has diverged if the loss is not below this."""

    @abstractmethod
    def forward(self, log_probs: Floats, batch: Batch) -> tuple[float, Cache]:
        """(The loss, whatever `backward` will need)."""

    @abstractmethod
    def backward(self, d_loss: float, cache: Any) -> Floats:
        """∂loss/∂log_probs, times `d_loss`. Shape: (B, T)."""

    def size(self, batch: Batch) -> float:
        """What the loss is a mean over. Shards and batches count in proportion to it."""
        return batch.examples

    def metrics(self, log_probs: Floats, batch: Batch) -> dict[str, float]:
        """Any more means for training and validation to report, such as an accuracy."""
        return {}

    def validate(self, scored: Iterable[tuple[Floats, Batch]]) -> dict[str, float | None]:
        """What validation reports of these batches. The lowest "loss" marks the best weights."""
        sums, total = Counter[str](), 0.0
        for log_probs, batch in scored:
            means = {"loss": self.forward(log_probs, batch)[0], **self.metrics(log_probs, batch)}
            sums.update({name: self.size(batch) * mean for name, mean in means.items()})
            total += self.size(batch)
        return {"loss": None} | {name: float(value / (total or 1)) for name, value in sums.items()}

    def warning(self, history: Sequence[Mapping[str, Any]]) -> str | None:
        """What the user must be told about a run that ended with this history, if anything."""
        return None

    def __repr__(self) -> str:
        numbers = [f"{k}={v}" for k, v in vars(self).items() if isinstance(v, int | float)]
        numbers += [f"{k}={v.__name__}" for k, v in vars(self).items() if inspect.isfunction(v)]
        return f"{type(self).__name__}({', '.join(numbers)})"


class NextToken(Objective):
    """loss = −Σₙ wₙ log pₙ / Σₙ wₙ, over the targets n and their weights w, in nats per token.

    Instruction tuning is this objective, with w = 1 for the assistant's tokens and 0 for the rest.

    Gradients: each target gets −wₙ / Σₘ wₘ.
    """

    allows_sampled_softmax = True
    highest_loss = 700.0  # Past this, a perplexity is too large for a float.

    def forward(self, log_probs: Floats, batch: Batch) -> tuple[float, Floats]:
        if batch.weights is None:
            return -float(log_probs.sum(dtype=np.float64)) / log_probs.size, np.full(
                log_probs.shape, 1 / log_probs.size
            )
        shares = batch.weights.astype(np.float64) / (self.size(batch) or 1)
        return -float((shares * log_probs).sum(where=shares != 0)), shares

    def backward(self, d_loss: float, shares: Floats) -> Floats:
        return -d_loss * shares

    def size(self, batch: Batch) -> float:
        return (
            batch.targets.size
            if batch.weights is None
            else batch.weights.sum(dtype=np.float64).item()
        )

    def validate(self, scored: Iterable[tuple[Floats, Batch]]) -> dict[str, float | None]:
        loss = (report := super().validate(scored))["loss"]
        return report | {
            "perplexity": None if loss is None else math.exp(min(loss, self.highest_loss))
        }
