"""A vocabulary's words as bytes, so that a kernel can read or write text without making strings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Ids
from scratchlm._jit import inline, kernel

MISSING = -1
"""In place of an id: no word has this spelling."""

index = np.uint64
"""Numba checks every signed index for being negative. It skips that for an unsigned one."""


class Spellings(NamedTuple):
    """Word w is the UTF-8 in `data[starts[w] : starts[w + 1]]`, which ends with a space.

    `slots` is a hash table of ids, with linear probing. Its length is a power of 2.
    """

    data: Ids
    starts: Ids
    slots: Ids


def spell(words: Sequence[str]) -> Spellings:
    """The spellings of distinct words, none of which holds a space."""
    data = np.frombuffer(" ".join([*words, ""]).encode("utf-8", "surrogatepass"), np.uint8)
    starts = np.append(0, np.flatnonzero(data == ord(" ")) + 1).astype(np.uint64)
    slots = np.full(1 << (2 * len(words)).bit_length(), MISSING, np.int32)
    _fill_slots(data, starts, slots)
    return Spellings(data, starts, slots)


@inline
def hashed(digest: np.uint64, byte: int) -> np.uint64:
    """The hash of a word with one more byte. That of the empty word is 0."""
    return (digest + index(byte)) * index(0x9E3779B97F4A7C15)


@inline
def look_up(words: Spellings, text: Ids | bytes, start: int, stop: int, digest: np.uint64) -> int:
    """The id of the word `text[start:stop]`, whose hash is `digest`, or MISSING."""
    data, starts, slots = words
    last = index(len(slots) - 1)
    slot = (digest >> index(32)) & last
    while slots[slot] != MISSING:
        word = slots[slot]
        first = starts[index(word)]
        if starts[index(word + 1)] - first == index(stop - start + 1):
            i = 0
            while i < stop - start and data[first + index(i)] == text[index(start + i)]:
                i += 1
            if i == stop - start:
                break
        slot = (slot + index(1)) & last
    return slots[slot]


@kernel
def _fill_slots(data: Ids, starts: Ids, slots: Ids) -> None:
    last = index(len(slots) - 1)
    for word in range(len(starts) - 1):
        digest = index(0)
        for i in range(starts[word], starts[word + 1] - index(1)):
            digest = hashed(digest, data[i])
        slot = (digest >> index(32)) & last
        while slots[slot] != MISSING:
            slot = (slot + index(1)) & last
        slots[slot] = word
