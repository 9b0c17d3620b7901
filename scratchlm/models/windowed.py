"""How a language model runs a network that has no state, such as a transformer.

A text that is longer than the context is read through a sliding window. The window grows until it
holds `context` tokens. Then it drops its older half, and grows again:

    tokens 0 … C − 1 are read from token 0, the next C / 2 from token C / 2, and so on.

So every token is scored once, and after the first window each has at least half a context before
it. Scoring and generating move the window in the same way, so they agree.

Each row of a batch has a window of its own, so rows of different lengths are read side by side.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State
from scratchlm.nn.layer import Layer, forward_with_rng, shortcut
from scratchlm.nn.parameter import Gradients
from scratchlm.text.batches import Epoch, window_epoch
from scratchlm.text.corpus import Corpus

DEFAULT_CONTEXT = 64
"""For a network that has no state, and does not say how many tokens it can read."""

Extend: TypeAlias = Callable[[Ids, list[Cache]], tuple[Floats, list[Cache]]]
"""From new ids (B, T) and each row's cache, or None, to their features and the next caches."""


@dataclass(frozen=True, eq=False)
class Window:
    """The ids that one row sees, and the network's cache of them, if it has one."""

    ids: Ids
    past: Cache = None


class Windowed:
    """The network reads at most `context` tokens, and puts the batch first:

        forward(ids (B, T)) -> (features (B, T, D), cache)

    In training, each window is an example of its own. When it reads a text, its memory is a
    sliding window for each row.
    """

    def __init__(self, network: Layer, context: int) -> None:
        self.network, self.context = network, context

    def epoch(self, corpus: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        return window_epoch(corpus, batch_size, min(bptt, self.context), rng)

    def initial_state(self, batch: int) -> State:
        return ()

    def forward(self, ids: Ids, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        """Shapes: ids (B, T) -> features (B, T, D)."""
        features, cache = forward_with_rng(self.network, ids, rng=rng)
        return (features, state), cache

    def backward(self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients) -> State:
        self.network.backward(d_features, cache, grads)
        return d_state

    def empty_memory(self, batch: int) -> State:
        return empty_window(batch)

    def read(self, ids: Ids, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B, T) -> (features (B, T, D), the next memory)."""
        return read_in_windows(self.network, self.context, ids, memory)

    def step(self, ids: ArrayLike, memory: State) -> tuple[Floats, State]:
        """Shapes: ids (B,) -> (features (B, D), the next memory)."""
        features, memory = self.read(np.reshape(ids, (-1, 1)), memory)
        return features[:, 0], memory


def stride(context: int) -> int:
    """How many tokens the window moves at a time."""
    return max(context // 2, 1)


def empty_window(batch: int) -> State:
    """The memory is one array (B,) of `Window` objects, so rows join and leave with no copy."""
    return (np.full(batch, Window(np.zeros(0, np.int32))),)


def read_in_windows(network: Layer, context: int, ids: Ids, memory: State) -> tuple[Floats, State]:
    """Shapes: ids (B, T), memory -> (features (B, T, D), the next memory)."""
    windows, features, done = memory[0].copy(), [], 0
    while done < ids.shape[1]:
        room = context
        for row, window in enumerate(windows):
            if len(window.ids) == context:
                windows[row] = window = Window(window.ids[stride(context) :])
            room = min(room, context - len(window.ids))
        features.append(_grow(network, windows, ids[:, done : done + room]))
        done += room
    return features[0] if len(features) == 1 else np.concatenate(features, axis=1), (windows,)


def _grow(network: Layer, windows: NDArray[Any], new: Ids) -> Floats:
    """Replace each window by one with a row of the new ids (B, T) added. Return their features.

    A row that has no cache reads its whole window again. Rows that reread equally many ids are read
    together, and usually that is all of them.
    """
    extend = getattr(network, "extend_rows", None) or _one_row_at_a_time(network)
    pasts = [window.past if extend else None for window in windows]
    rereads = [len(w.ids) if past is None else 0 for w, past in zip(windows, pasts, strict=True)]
    if len(lengths := set(rereads)) > 1:
        features: dict[int, Floats] = {}
        for rows in (np.flatnonzero(np.equal(rereads, length)) for length in lengths):
            group = windows[rows]
            features.update(zip(rows, _grow(network, group, new[rows]), strict=True))
            windows[rows] = group
        return np.stack([features[row] for row in range(len(windows))])
    texts = [np.concatenate([window.ids, new[row]]) for row, window in enumerate(windows)]
    unread = np.stack(texts) if rereads[0] else new
    computed, pasts = extend(unread, pasts) if extend else (network.forward(unread)[0], pasts)
    for row, past in enumerate(pasts):
        windows[row] = Window(texts[row], past)
    return computed[:, rereads[0] :]


def _one_row_at_a_time(network: Layer) -> Extend | None:
    """Our transformer extends all the rows at once. A user's `extend(ids, past)` is given one."""
    if not (extend := shortcut(network, "extend")):
        return None

    def extend_rows(ids: Ids, pasts: list[Cache]) -> tuple[Floats, list[Cache]]:
        rows = [extend(row[None], past) for row, past in zip(ids, pasts, strict=True)]
        return np.concatenate([features for features, _ in rows]), [past for _, past in rows]

    return extend_rows
