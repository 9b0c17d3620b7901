"""Group relative policy optimisation (Shao et al., 2024): learning from a reward.

The model writes a group of answers to one prompt, and those with a higher reward than the rest
become likelier. The group's mean reward takes the place of PPO's value network.

It leaves out PPO's clipping. That limits how far several updates on the same answers may go, and
here every update has new answers. The mean is over a group's tokens, as in DAPO (Yu et al., 2025),
and not over each answer's own, which would punish a long wrong answer less than a short one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import InputError, option
from scratchlm.text.batches import Batch
from scratchlm.text.fields import Record
from scratchlm.training.objectives.base import Objective

Reward: TypeAlias = Callable[[dict[str, Any], str], float]
"""reward(record, completion): how good an answer is. Only differences within a group matter."""


def exact_match(record: dict[str, Any], completion: str) -> float:
    """1 if the completion is the record's `answer`, apart from spaces around it, or else 0."""
    answer = Record(record, "", 0).get("answer")
    if type(answer) not in (str, int, float):
        raise InputError(
            f"there is no field 'answer' with a text: add it, or pass {option('reward')}"
        )
    return float(completion.strip() == str(answer).strip())


@dataclass(frozen=True, kw_only=True)
class SampledBatch(Batch):
    """E groups of G answers, each with its reward and its number of tokens, both (E, G).

    `sampled` (E G, T) has the log-probability with which each token was drawn.
    """

    rewards: Floats
    lengths: Ids
    sampled: Floats


@dataclass(frozen=True, repr=False)
class GRPO(Settings, Objective):
    """loss = (1 / N) Σₙ (−Aₙ ρₙ + β kₙ), over the N tokens of a group's answers.

        A = (reward − the group's mean) / (the group's standard deviation + 0.0001)
        ρ = exp(log p − sampled log p), which is 1 but for rounding
        k = exp(d) − d − 1, where d = reference log p − log p

    A is the advantage of the token's answer. The mean of k estimates the KL divergence from the
    reference, which is the model at the start. β is `kl_weight`. The loss is a mean over E groups.

    Gradients: each token gets (−A ρ + β (1 − exp d)) / (N E).
    """

    reward: Reward = field(default=exact_match)
    group_size: int = setting(
        8, "how many answers to sample for each prompt", at_least=2, at_most=1024
    )
    max_tokens: int | None = setting(
        None, "the most tokens in an answer (default: 32, or half of a short context)", at_least=1
    )
    kl_weight: float = setting(0.0, "a cost on the distance from the start", at_least=0)

    allows_dropout = False
    needs_reference = True

    def forward(self, log_probs: Floats, batch: Any) -> tuple[float, Floats]:
        advantages = group_advantages(batch.rewards).reshape(-1, 1)
        ratios = np.exp(log_probs - batch.sampled)
        losses, slopes = -advantages * ratios, -advantages * ratios
        if self.kl_weight:
            d = batch.reference - log_probs
            losses += self.kl_weight * (np.expm1(d) - d)
            slopes -= self.kl_weight * np.expm1(d)
        tokens = np.repeat(batch.lengths.sum(axis=1), batch.rows_per_example)
        shares = batch.weights / (tokens[:, None] * batch.examples)
        return float((shares * losses).sum()), shares * slopes

    def backward(self, d_loss: float, gradient: Floats) -> Floats:
        return d_loss * gradient

    def metrics(self, log_probs: Floats, batch: Any) -> dict[str, float]:
        """`equal_rewards` is the share of groups that teach nothing."""
        means = {"reward": batch.rewards.mean(), "length": batch.lengths.mean()}
        if batch.reference is not None:
            d = batch.reference - log_probs
            means["kl"] = (batch.totals(np.expm1(d) - d).sum(1) / batch.lengths.sum(1)).mean()
        return means | {"equal_rewards": np.mean(np.ptp(batch.rewards, axis=1) == 0)}

    def validate(self, scored: Iterable[tuple[Floats, Batch]]) -> dict[str, float | None]:
        """The training loss is always near 0, so the best weights are those of the best reward."""
        report = super().validate(scored)
        report.pop("equal_rewards", None)
        return report | {"loss": None if (mean := report.get("reward")) is None else 0.0 - mean}

    def warning(self, history: Sequence[Mapping[str, Any]]) -> str | None:
        if not all(row.get("train_equal_rewards", 0) > 1 - 1e-9 for row in history):
            return None
        return (
            "in every group all the rewards were equal, so the model learned nothing: give part of "
            f"the reward for a partly right answer, raise {option('group_size')} or "
            f"{option('max_tokens')}, or first tune the model on some right answers"
        )


def group_advantages(rewards: Floats) -> Floats:
    """A, for E groups of G answers. Equal rewards give exactly 0. Shapes: (E, G) -> (E, G)."""
    rewards = (
        rewards - rewards[:, :1]
    )  # The mean of equal numbers may differ from them by rounding.
    spread = rewards.std(axis=1, ddof=min(1, rewards.shape[1] - 1), keepdims=True)
    return (rewards - rewards.mean(axis=1, keepdims=True)) / (spread + 1e-4)
