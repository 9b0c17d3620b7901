"""The key-value cache, with which a transformer reads one more token without rereading the rest."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids

_CLAIMING = Lock()


class KeyValueCache:
    """The keys and values of one text's first `length` tokens, in each attention layer.

    No position sees a later one, so these never change as the text goes on.

    A cache behaves as a value: extending it gives a new one, and the old one can still be used.
    To avoid a copy for every token, each buffer has spare room after `length`, and the first
    extension takes that room over. Only a second extension of the same cache has to copy it.

    Shapes: each buffer (2, G, capacity, d), with the keys before the values. `buffers` is a
    list with one for each layer, or one array with them all.
    """

    def __init__(self, length: int = 0) -> None:
        self.length = length
        self.buffers: Any = []
        self._owns_spare_room = True

    def claim_spare_room(self) -> bool:
        """True for the first caller only."""
        with _CLAIMING:
            is_first, self._owns_spare_room = self._owns_spare_room, False
        return is_first


class Past:
    """The caches of B texts, during one forward pass that adds T tokens to each.

    The texts may have different lengths. Each attention layer adds its keys and values in turn,
    and `extended` then has the new caches.

    `start` says where the new tokens are: the first one's position if the texts agree on it, and
    otherwise the position of each (B, T).
    """

    def __init__(self, caches: Sequence[KeyValueCache], steps: int) -> None:
        self.lengths, self.shape = [cache.length for cache in caches], (len(caches), steps)
        self.extended = [KeyValueCache(length + steps) for length in self.lengths]
        self.start: int | Ids = self.lengths[0]
        if len(set(self.lengths)) > 1:
            self.start = np.add.outer(self.lengths, np.arange(steps))
        pairs = zip(caches, self.extended, strict=True)
        self._rows = [(old, new, old.claim_spare_room()) for old, new in pairs]

    def append(self, keys: Floats, values: Floats) -> list[Floats]:
        """Store the next layer's new keys and values, and return all that each text has there.

        Shapes: keys and values (B, G, T, d) -> for each text, (2, G, its length + T, d).
        """
        _, heads, steps, size = keys.shape
        buffers, stored = self.next_buffers(heads, size, keys.dtype), []
        for buffer, length, k, v in zip(buffers, self.lengths, keys, values, strict=True):
            stored.append(buffer[:, :, : length + steps])
            stored[-1][0, :, length:], stored[-1][1, :, length:] = k, v
        return stored

    def next_buffers(self, heads: int, size: int, dtype: DTypeLike) -> list[Floats]:
        """Each text's buffer for the next layer, with room for the new tokens."""
        buffers = []
        for old, new, in_place in self._rows:
            buffer = old.buffers[len(new.buffers)] if old.length else None
            if buffer is None or not in_place or buffer.shape[2] < new.length:
                larger = np.empty((2, heads, max(new.length, 2 * old.length), size), dtype)
                if buffer is not None:
                    larger[:, :, : old.length] = buffer[:, :, : old.length]
                buffer = larger
            new.buffers.append(buffer)
            buffers.append(buffer)
        return buffers

    def all_buffers(self, layers: int, heads: int, size: int, dtype: DTypeLike) -> list[Floats]:
        """In place of `next_buffers`: each text's for all layers, (layers, 2, G, capacity, d)."""
        for old, new, in_place in self._rows:
            new.buffers = old.buffers
            is_joined = isinstance(old.buffers, np.ndarray) and len(old.buffers) == layers
            if not (in_place and is_joined and new.length <= old.buffers.shape[3]):
                capacity = max(new.length, 2 * old.length)
                new.buffers = np.empty((layers, 2, heads, capacity, size), dtype)
                for layer in range(layers if old.length else 0):
                    new.buffers[layer, :, :, : old.length] = old.buffers[layer][:, :, : old.length]
        return [new.buffers for new in self.extended]
