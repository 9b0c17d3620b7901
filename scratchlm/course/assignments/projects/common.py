"""What the projects share: batches, and the report of a training run."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy import ndarray as Array

Results: TypeAlias = Iterator[dict[str, object]]


def number_characters(text: str) -> tuple[list[str], Array]:
    """The different characters, and the text as their ids."""
    characters, ids = np.unique([*text], return_inverse=True)
    return characters.tolist(), ids


def batch(ids: Array, size: int, length: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Random chunks of the text, and the same moved on by one token. Shapes: both (B, T)."""
    positions = rng.integers(len(ids) - length, size=(size, 1)) + np.arange(length)
    return ids[positions], ids[positions + 1]


def cross_entropy(logits: Array, targets: Array) -> tuple[float, Array]:
    """The mean of −log softmax(logits)[target] over all positions, and its gradient."""
    exps = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probs = exps / exps.sum(axis=-1, keepdims=True)
    is_target = targets[..., None] == np.arange(logits.shape[-1])
    return -np.log(probs[is_target]).mean(), (probs - is_target) / targets.size


def draw(weights: Array | Sequence[float], rng: np.random.Generator) -> int:
    """An index, with probability in proportion to its weight."""
    totals = np.cumsum(weights)
    return int((totals > rng.random() * totals[-1]).argmax())


def train(step: Callable[[int], float], steps: int) -> Results:
    """Call `step(t)` from t = 1. Yield the first loss, and then about six means of recent ones."""
    losses = []
    for t in range(1, steps + 1):
        losses.append(float(step(t)))
        if not np.isfinite(losses[-1]):
            raise ArithmeticError(f"the loss is {losses[-1]} at step {t}")
        if t in (1, steps) or t % max(steps // 6, 1) == 0:
            yield {"step": t, "loss": round(sum(losses) / len(losses), 3)}
            losses.clear()
