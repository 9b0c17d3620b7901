"""Where to cut a text to hold part of it out, and how to reorder its sentences.

`offsets` holds the position at which each sentence starts, and then the text's length.
Cuts alternate: the held-out part starts at the first, stops at the second, and so on.
"""

import numpy as np

from scratchlm._support.arrays import Ids

_MOST_BLOCKS = 32


def tail_cuts(offsets: Ids, held: int) -> list[int]:
    """The one cut that holds out about the last `held` tokens."""
    cut = int(offsets[-1]) - held
    boundary = _nearest(offsets, cut)
    return [boundary if boundary > 0 and abs(boundary - cut) <= held // 2 else cut]


def spread_cuts(offsets: Ids, held: int) -> list[int]:
    """Cuts that hold out about `held` tokens: a block from the middle of each of k equal parts.

    A text's end is seldom like the rest: a book has its licence there, and a sorted list its Zs.
    A block is long enough for a few sentences, so that most of its tokens keep their context.
    """
    total = int(offsets[-1])
    shortest = min(max(3 * total // (len(offsets) - 1), 10), 500)
    blocks = min(max(held // shortest, 1), _MOST_BLOCKS)
    size, gap = held / blocks, (total - held) / blocks
    cuts = []
    for block in range(blocks):
        start = block * (size + gap) + gap / 2
        for cut in (int(start), int(start + size)):
            boundary = _nearest(offsets, cut)
            cuts.append(boundary if abs(boundary - cut) + 1 <= min(size, gap) / 2 else cut)
    return cuts


def reordered(ids: Ids, offsets: Ids, order: Ids) -> Ids:
    """The sentences whose numbers are in `order`, one after another."""
    starts, lengths = offsets[order], np.diff(offsets)[order]
    positions = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    positions += np.arange(len(positions))
    return ids[positions]


def _nearest(offsets: Ids, position: int) -> int:
    after = max(int(offsets.searchsorted(position)), 1)
    return min(offsets[after - 1 : after + 1].tolist(), key=lambda at: abs(at - position))
