"""The inputs of `posttraining`: LoRA, the three losses that make an assistant, and int8."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.course.assignments.drawing import (
    EXTREME,
    LONG,
    Rng,
    dimensions,
    normal,
    padding_mask,
)
from scratchlm.course.assignments.exercise import Outputs
from scratchlm.course.assignments.known_mistakes import exercise
from scratchlm.course.assignments.solutions import posttraining as key


def _lora(rng: Rng, size: int) -> Outputs:
    batch, inputs, steps, outputs, rank = dimensions(rng, size, 5)
    x = normal(rng, batch, *[steps] * (size in (3, 5, 9, 12)), inputs)
    W, A, B = normal(rng, outputs, inputs), normal(rng, rank, inputs), normal(rng, outputs, rank)
    if size == 7:  # As at the start of training.
        B[:] = 0
    return x, W, A, B, float(rng.choice([0.5, 8, 16]))


def _masked_loss(rng: Rng, size: int) -> Outputs:
    batch, steps, words = dimensions(rng, size, 3)
    steps, words = max(steps, 2), max(words, 2)
    logits, ids = normal(rng, batch, steps, words), rng.integers(words, size=(batch, steps))
    mask = np.hstack([rng.random((batch, 1)) < 0.5, padding_mask(rng, batch, steps - 1)])
    if size == 6:
        mask[-1] = False
    elif size == 7:  # The target's probability rounds to 0.
        logits[0, 0, ids[0, 1]] -= 1000
    elif size == 8:  # One position's logits are far above the other's.
        logits[0, 0] += 1000
    return logits, ids, mask


def _log_probs(rng: Rng, *shape: int) -> Floats:
    return -abs(normal(rng, *shape, scale=2))


def _dpo(rng: Rng, size: int) -> Outputs:
    pairs, *lengths = dimensions(rng, size, 3)
    answers = [_log_probs(rng, pairs, length) for length in lengths]
    masks = [padding_mask(rng, pairs, length) for length in lengths]
    references = [_log_probs(rng, pairs) * length / 2 for length in lengths]
    beta = float(rng.choice([0.1, 0.5, 2.0]))
    if size in EXTREME:
        references[EXTREME.index(size)][0] -= 1000 / beta
    return *answers, *masks, *references, beta


def _rewards(rng: Rng, size: int) -> Outputs:
    prompts, answers = dimensions(rng, size, 2)
    rewards = normal(rng, prompts, max(answers, 2) + (size in EXTREME))
    if size == 6:  # Each answer is right or wrong, and one prompt has no right answer.
        rewards = (rewards > 0) * 1.0
        rewards[0] = 0
    elif size == 7:  # The deviation is near 1e-4.
        rewards = (rewards / 10_000).round(6)
    elif size == 8:
        rewards[0] = 1
    return (rewards,)


def _policy(rng: Rng, size: int) -> Outputs:
    batch, steps = dimensions(rng, size, 2)
    log_probs = _log_probs(rng, batch, steps)
    old = log_probs if size == 7 else -abs(log_probs + normal(rng, batch, steps) / 2).round(2)
    return log_probs, old, normal(rng, batch), padding_mask(rng, batch, steps)


def _weights(rng: Rng, size: int) -> Outputs:
    """No weight is near the middle of two levels, where two right answers could round apart."""
    outputs, inputs = dimensions(rng, size, 2)
    W = normal(rng, outputs, 70 if size == LONG[1] else inputs)
    levels = abs(W) / abs(W).max(axis=1, keepdims=True) * 127
    W[abs(levels % 1 - 0.5) < 0.01] = 0
    if size == 6:
        W[rng.integers(outputs)] = 0
    elif size in EXTREME:
        W[0] *= 1e-9 if size == 7 else 1000
    return (W,)


EXERCISES = [
    exercise(key.lora_forward, _lora, "y", "dx, dA, dB"),
    exercise(key.masked_loss_forward, _masked_loss, "loss", "dlogits"),
    exercise(key.dpo_forward, _dpo, "loss", "dchosen, drejected"),
    exercise(key.group_advantages, _rewards, "advantages"),
    exercise(key.policy_loss_forward, _policy, "loss", "dlog_probs"),
    exercise(key.quantize_int8, _weights, "q, scales"),
]
