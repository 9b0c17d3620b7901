"""How the learning rate changes during training.

A schedule of the trainer gives the rate as a share of the highest. Its arguments are how far
training has come, from 0 to 1, and how many validations so far found no improvement.
"""

import math
from collections.abc import Callable

_WARM_UP = 0.1


def constant(progress: float, bad_validations: int) -> float:
    """Always the same."""
    return 1.0


def plateau(progress: float, bad_validations: int) -> float:
    """A quarter of what it was, after each validation that brings no improvement."""
    return 0.25**bad_validations


def linear(progress: float, bad_validations: int) -> float:
    """Straight down to 0."""
    return 1 - progress


def cosine(progress: float, bad_validations: int) -> float:
    """Half a cosine wave down to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def one_cycle(progress: float, bad_validations: int) -> float:
    """Straight up from a tenth during the first tenth of training, and then straight down to 0."""
    return min(0.1 + 0.9 * progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def warmup_cosine(
    step: int, peak: float, warmup_steps: int, total_steps: int, final: float = 0.0
) -> float:
    """The learning rate itself, for a loop of your own: `optimizer.lr = warmup_cosine(step, …)`.

    It goes straight up from 0 to `peak` at `warmup_steps`, then along half a cosine wave down to
    `final` at `total_steps`, and stays there.
    """
    if step < warmup_steps:
        return peak * step / warmup_steps
    progress = min((step - warmup_steps) / max(total_steps - warmup_steps, 1), 1)
    return final + (peak - final) * cosine(progress, 0)


SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "constant": constant,
    "plateau": plateau,
    "linear": linear,
    "cosine": cosine,
    "one-cycle": one_cycle,
}
