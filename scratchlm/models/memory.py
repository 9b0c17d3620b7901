"""Estimates of a model's memory, so that one which cannot fit is refused at once."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from scratchlm._support.machine import require_memory
from scratchlm._support.settings import Settings
from scratchlm.errors import TooLargeError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import ShapesOnly

_ADVICE = "lower --hidden, --layers, --vocab-size, or any --embedding or --context"
_TOO_LARGE = ("Unable to allocate", "array is too big", "Maximum allowed dimension")
"""NumPy's words for an array that cannot be made."""


def require_room(build: Callable[[np.random.Generator], tuple[Layer, ...]]) -> None:
    """Refuse, before drawing them, more weights than this machine could train."""
    try:
        layers = build(ShapesOnly())
    except (MemoryError, OverflowError, ValueError) as error:
        if type(error) is not OverflowError and not any(x in str(error) for x in _TOO_LARGE):
            raise
        raise TooLargeError(f"this model needs more memory than there is: {_ADVICE}") from None
    weights = sum(p.value.size for p in {p for x in layers for p in x.parameters().values()})
    copies = 4  # The weights, their gradient, its sum over threads, and the best so far.
    require_memory(4 * copies * weights, f"a model of {weights:,} weights", _ADVICE)


def floats_per_token(settings: Settings, steps: int, fused: bool) -> int:
    """Roughly how many numbers a network's cache holds for each token, in rows of `steps`."""
    sizes = asdict(settings)
    layers, heads = sizes.get("layers", 1), sizes.get("heads", 0)
    attention = 0 if fused else (layers + 3) * heads * steps  # Attention's twin works in blocks.
    return (28 if heads else 16) * layers * sizes.get("hidden", 0) + attention
