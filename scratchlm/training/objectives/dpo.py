"""Direct preference optimisation (Rafailov et al., 2023): learning from pairs of answers.

It leaves out the reward model and the sampling of RLHF. The best policy for a reward r, under a
penalty β on its KL divergence from a reference model, has r = β log(p / reference) plus a constant.
So that ratio can stand for the reward, and the constant cancels within a pair.
"""

from dataclasses import dataclass

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import InputError
from scratchlm.text.batches import Batch
from scratchlm.training.objectives.base import Objective


@dataclass(frozen=True, repr=False)
class DPO(Settings, Objective):
    """loss = −log σ(m), where m = β [(chosen − its reference) − (rejected − its reference)].

    Each of the four is the sum of the log-probabilities of an answer's tokens. m is the margin.
    With the common β = 0.1, a small model moves so far that it starts to repeat itself.

    Shapes: log_probs (2 E, T), for E pairs, each with its chosen row first. The loss is their mean.
    Gradients: each chosen token gets −β σ(−m) / E, and each rejected token +β σ(−m) / E.
    """

    beta: float = setting(0.5, "a higher value keeps the model closer to its start", above=0)

    allows_dropout = False
    needs_reference = True

    def forward(self, log_probs: Floats, batch: Batch) -> tuple[float, tuple[Floats, Batch]]:
        chosen, rejected = self.rewards(log_probs, batch)
        margins = chosen - rejected
        return float(np.logaddexp(0, -margins).mean()), (margins, batch)

    def backward(self, d_loss: float, cache: tuple[Floats, Batch]) -> Floats:
        margins, batch = cache
        d_margins = -d_loss * np.exp(-np.logaddexp(0, margins)) / batch.examples
        return batch.totals_backward(self.beta * np.stack([d_margins, -d_margins], axis=1))

    def rewards(self, log_probs: Floats, batch: Batch) -> Floats:
        """β (an answer − its reference), for the chosen and the rejected ones. Shape: (2, E)."""
        if batch.rows_per_example != 2 or batch.reference is None:
            raise InputError("DPO needs pairs: records with the fields chosen and rejected")
        return self.beta * batch.totals(log_probs - batch.reference).T

    def metrics(self, log_probs: Floats, batch: Batch) -> dict[str, float]:
        """The accuracy is the share of pairs with m > 0. A tie, as at the start, counts as half.

        `chosen` is β (chosen − its reference). If it falls far, the model is moving its
        probability to answers that are in no pair.
        """
        chosen, rejected = self.rewards(log_probs, batch)
        margins = chosen - rejected
        wins = np.where(abs(margins) < 1e-4, 0.5, margins > 0)
        return {"accuracy": wins.mean(), "margin": margins.mean(), "chosen": chosen.mean()}
