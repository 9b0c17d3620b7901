"""Several texts in one row of a transformer, with no padding, and each shared start only once.

The texts are laid out as a prefix tree. A mask lets a token see only its ancestors, and its
position is its depth. "the cat sat" and "the cat ran away" become:

    token     the  cat  sat  ran  away
    position  0    1    2    2    3       and "ran" does not see "sat"

So each text gets the features that it would get alone. In the backward pass, a shared token gets
the sum of the gradients of the texts that share it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Cache, Floats, Ids, Mask
from scratchlm.inference.continuations import shared_length
from scratchlm.nn.layer import Layer, is_patched, sublayers
from scratchlm.text.batches import Batch

_MOST_TOKENS = 1280
"""In a longer row, masked attention wastes more time than packing saves."""


class PackedRow(NamedTuple):
    """`inputs` and `positions` (1, N), `mask` (1, N, N), and each text's places in the row."""

    inputs: Ids
    positions: Ids
    mask: Mask
    paths: list[Ids]

    def spread(self, features: Floats, steps: int) -> Floats:
        """Give each text a row again, padded with zeros. Shapes: (1, N, D) -> (B, steps, D)."""
        rows = np.zeros((len(self.paths), steps, features.shape[-1]), features.dtype)
        for row, path in zip(rows, self.paths, strict=True):
            row[: len(path)] = features[0, path]
        return rows

    def spread_backward(self, d_rows: Floats) -> Floats:
        """Shapes: (B, steps, D) -> (1, N, D)."""
        d_features = np.zeros((*self.inputs.shape, d_rows.shape[-1]), d_rows.dtype)
        for d_row, path in zip(d_rows, self.paths, strict=True):
            d_features[0, path] += d_row[: len(path)]
        return d_features


class PackedCache(NamedTuple):
    """What the backward pass needs of a batch that was read as one row."""

    row: PackedRow
    network: Cache


def pack(texts: Sequence[Ids]) -> PackedRow:
    """Lay out texts in one row. In sorted order, each shares the most with the one before it."""
    paths, size = [np.zeros(0, int)] * len(texts), 0
    before, path = texts[0][:0], paths[0]
    for i in sorted(range(len(texts)), key=lambda i: texts[i].tobytes()):
        shared = shared_length(before, texts[i])
        new = np.arange(size, size := size + len(texts[i]) - shared)
        before, paths[i] = texts[i], (path := np.append(path[:shared], new))
    inputs, positions = np.zeros((2, 1, size), np.int32)
    mask = np.zeros((1, size, size), bool)
    for text, path in zip(texts, paths, strict=True):
        inputs[0, path], positions[0, path] = text, np.arange(len(path))
        new = path[~mask[0, path, path]]  # The other tokens' rows are filled already.
        mask[0, new[:, None], path] = True  # Attention is also causal.
    return PackedRow(inputs, positions, mask, paths)


def longest_packed_row(network: Layer) -> int:
    """How many tokens a packed row may have, or 0 for a network that cannot read one.

    A user's layer or hook may expect one text in a row. An attention window counts places in the
    row, so the whole row must fit in one.
    """
    layers = sublayers(network)
    if not hasattr(network, "extend_rows") or not all(map(_is_ours, layers)):
        return 0
    return min(_MOST_TOKENS, *(getattr(x, "window", None) or _MOST_TOKENS for x in layers))


def pack_batch(network: Layer, batch: Batch) -> PackedRow | None:
    """A batch's rows up to their last targets, if reading them as one row is less work."""
    if batch.mask is None or len(batch.inputs) == 1 or not batch.mask.any():
        return None
    lengths = (batch.mask * np.arange(1, batch.mask.shape[1] + 1)).max(axis=1)
    room = longest_packed_row(network)
    if lengths.max() > room or lengths.sum() > 8 * room:  # Do not build a huge mask in vain.
        return None
    row = pack([ids[:length] for ids, length in zip(batch.inputs, lengths, strict=True)])
    return row if row.inputs.size <= min(room, 0.9 * batch.inputs.size) else None


def _is_ours(layer: Layer) -> bool:
    is_changed = is_patched(layer) or hasattr(layer, "unhooked")
    return type(layer).__module__.startswith("scratchlm.") and not is_changed
