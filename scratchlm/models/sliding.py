"""How a network with a bounded context reads a text that is longer than that.

The window grows until it holds `context` tokens. Then it drops its older half, and grows again:

    tokens 0 … C − 1 are read from token 0, the next C / 2 from token C / 2, and so on.

So every token is scored once, and after the first window each has at least half a context before
it. Scoring and generating move the window in the same way, so they agree.

Each row of a batch has a window of its own, so rows of different lengths are read side by side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, State
from scratchlm.nn.layer import Layer, shortcut

DEFAULT_CONTEXT = 64
"""For a network that has no state, and does not say how many tokens it can read."""

Extend: TypeAlias = Callable[[Ids, list[Cache]], tuple[Floats, list[Cache]]]
"""From new ids (B, T) and each row's cache, or None, to their features and the next caches."""


@dataclass(frozen=True, eq=False)
class Window:
    """The ids that one row sees, and the network's cache of them, if it has one."""

    ids: Ids
    past: Cache = None


def stride(context: int) -> int:
    """How many tokens the window moves at a time."""
    return max(context // 2, 1)


def empty_window(batch: int) -> State:
    """The memory is one array (B,) of `Window` objects, so rows join and leave with no copy."""
    return (np.full(batch, Window(np.zeros(0, np.int32))),)


def read_in_windows(network: Layer, context: int, ids: Ids, memory: State) -> tuple[Floats, State]:
    """Shapes: ids (B, T), memory -> (features (B, T, D), the next memory)."""
    windows, features = memory[0], []
    while ids.size:
        windows = [
            Window(w.ids[stride(context) :]) if len(w.ids) == context else w for w in windows
        ]
        room = context - max(len(window.ids) for window in windows)
        computed, windows = _grow(network, windows, ids[:, :room])
        features.append(computed)
        ids = ids[:, room:]
    return np.concatenate(features, axis=1), (np.array(windows),)


def _grow(network: Layer, windows: Sequence[Window], new: Ids) -> tuple[Floats, list[Window]]:
    """Add a row of new ids (B, T) to each window. Return their features, and the new windows.

    A row that has no cache reads its whole window. Rows that read equally many ids go together.
    """
    texts = [np.concatenate([window.ids, ids]) for window, ids in zip(windows, new, strict=True)]
    extend = _cached_reader(network)
    pasts = [window.past if extend else None for window in windows]
    unread = [texts[row] if past is None else new[row] for row, past in enumerate(pasts)]
    features, grown = list(new), list(windows)
    for length in sorted(set(map(len, unread))):
        rows = [row for row, ids in enumerate(unread) if len(ids) == length]
        ids, caches = np.array([unread[row] for row in rows]), [pasts[row] for row in rows]
        computed, caches = extend(ids, caches) if extend else (network.forward(ids)[0], caches)
        for row, row_features, past in zip(rows, computed, caches, strict=True):
            features[row], grown[row] = row_features[-new.shape[1] :], Window(texts[row], past)
    return np.array(features), grown


def _cached_reader(network: Any) -> Extend | None:
    """Our transformer extends all the rows at once. A user's `extend` is given one at a time."""
    if not (extend := shortcut(network, "extend")):
        return network.extend_rows if getattr(network, "can_cache", False) else None

    def each_row(ids: Ids, pasts: list[Cache]) -> tuple[Floats, list[Cache]]:
        rows = [extend(row[None], past) for row, past in zip(ids, pasts, strict=True)]
        return np.concatenate([features for features, _ in rows]), [past for _, past in rows]

    return each_row
