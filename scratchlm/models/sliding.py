"""How a network with a bounded context reads a text that is longer than that.

The window grows until it holds `context` tokens. Then it drops its older half, and grows again:

    tokens 0 … C − 1 are read from token 0, the next C / 2 from token C / 2, and so on.

So every token is scored once, and after the first window each has at least half a context before
it. Scoring and generating move the window in the same way, so they agree.
"""

from typing import Any

import numpy as np

from scratchlm._support.arrays import Floats, Ids, State

DEFAULT_CONTEXT = 64
"""For a network that has no state, and does not say how many tokens it can read."""


def stride(context: int) -> int:
    """How many tokens the window moves at a time."""
    return max(context // 2, 1)


def empty_window(batch: int) -> State:
    """The memory is (the ids in the window (B, n),), and then any key-value cache for them."""
    return (np.zeros((batch, 0), np.int32),)


def read_in_windows(network: Any, context: int, ids: Ids, memory: State) -> tuple[Floats, State]:
    """Shapes: ids (B, T), memory -> (features (B, T, D), the next memory).

    A network that has `extend(ids, past)` computes only what its cache `past` does not hold.
    """
    window, *past = memory
    features = []
    while ids.size:
        if window.shape[1] == context:
            window, past = window[:, stride(context) :], []
        new, ids = np.split(ids, [context - window.shape[1]], axis=1)
        window = np.concatenate([window, new], axis=1)
        if hasattr(network, "extend"):
            computed, *past = network.extend(new, *past) if past else network.extend(window, None)
        else:
            computed, _ = network.forward(window)
        features.append(computed[:, -new.shape[1] :])
    return np.concatenate(features, axis=1), (window, *past)
