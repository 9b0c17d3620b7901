"""The key-value cache, with which a transformer reads one more token without rereading the rest."""

from threading import Lock

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats

_CLAIMING = Lock()


class KeyValueCache:
    """The keys and values of every layer, at the `length` positions that have been read.

    No position sees a later one, so these never change as a text goes on.

    A cache behaves as a value: extending it gives a new one, and the old one can still be used.
    To avoid a copy for every token, the buffer has spare room after `length`, and the first
    extension takes that room over. Only a second extension of the same cache has to copy it.

    Shapes: buffer (layers, 2, B, G, capacity, d), with the keys before the values.
    """

    def __init__(self, buffer: Floats, length: int = 0) -> None:
        self.buffer, self.length = buffer, length
        self._owns_spare_room = True

    @property
    def layers(self) -> Floats:
        """A view of the part in use. Shape: (layers, 2, B, G, length, d)."""
        return self.buffer[..., : self.length, :]

    def extended(self, steps: int, context: int) -> "KeyValueCache":
        """A cache with `steps` more positions, which the caller must fill in.

        When the buffer is full, its capacity doubles, but not past `context`.
        """
        length, buffer = self.length + steps, self.buffer
        with _CLAIMING:
            is_first, self._owns_spare_room = self._owns_spare_room, False
        if not is_first or length > buffer.shape[-2]:
            capacity = max(length, min(2 * self.length, context))
            buffer = np.empty((*buffer.shape[:-2], capacity, buffer.shape[-1]), buffer.dtype)
            buffer[..., : self.length, :] = self.layers
        return KeyValueCache(buffer, length)

    def __getitem__(self, rows: ArrayLike) -> "KeyValueCache":
        """These members of the batch, which may repeat."""
        layers, _, batch, heads, capacity, size = self.buffer.shape
        chosen = np.arange(batch)[np.asarray(rows)]
        if np.array_equal(chosen, np.arange(batch)):
            return self
        # One spare position is enough: a beam search chooses again after every token.
        capacity = min(capacity, self.length + 1)
        buffer = np.empty((layers, 2, len(chosen), heads, capacity, size), self.buffer.dtype)
        for new, old in enumerate(chosen):
            buffer[:, :, new, :, : self.length] = self.layers[:, :, old]
        return KeyValueCache(buffer, self.length)
