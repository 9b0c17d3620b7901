"""How the learning rate changes during training.

A schedule gives the rate as a share of `--lr`. Its arguments are how far training has come,
from 0 to 1, and the number of epochs so far that did not improve the validation loss.
"""

import math
from collections.abc import Callable

_WARM_UP = 0.1


def constant(progress: float, setbacks: int) -> float:
    """Always the same."""
    return 1.0


def plateau(progress: float, setbacks: int) -> float:
    """A quarter of what it was, after each epoch that brings no improvement."""
    return 0.25**setbacks


def linear(progress: float, setbacks: int) -> float:
    """Straight down to 0."""
    return 1 - progress


def cosine(progress: float, setbacks: int) -> float:
    """Half a cosine wave down to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def one_cycle(progress: float, setbacks: int) -> float:
    """Straight up from a tenth during the first tenth of training, and then straight down to 0."""
    return min(0.1 + 0.9 * progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


SCHEDULES: dict[str, Callable[[float, int], float]] = {
    "constant": constant,
    "plateau": plateau,
    "linear": linear,
    "cosine": cosine,
    "one-cycle": one_cycle,
}
