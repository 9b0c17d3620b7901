"""A vocabulary's words as bytes, so that a kernel can read or write text without making strings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.jit import inline, kernel

MISSING = -1
"""In place of an id: no word has this spelling."""
PADDING = 16
"""This many bytes can be read from the start of any word, even the last."""

index = np.uint64
"""Numba checks every signed index for being negative. It skips that for an unsigned one."""

_EXACT_BYTES = 7
_WORDS_AT_ONCE = 4096
_IS_LONG = index(1 << 63)


class Spellings(NamedTuple):
    """Word w is the UTF-8 in `data[starts[w] : starts[w + 1]]`, which ends with a space.

    `keys[w]` is its hash. `slots` is a hash table of ids, whose length is a power of 2.
    """

    data: Ids
    starts: Ids
    keys: Ids
    slots: Ids


def spell(words: Sequence[str]) -> Spellings:
    """The spellings of distinct words, none of which holds a space."""
    parts = (" ".join(words[i : i + _WORDS_AT_ONCE]) for i in range(0, len(words), _WORDS_AT_ONCE))
    text = b" ".join([*(part.encode("utf-8", "surrogatepass") for part in parts), bytes(PADDING)])
    data = np.frombuffer(text, np.uint8)
    starts = np.append(np.int64(0), np.flatnonzero(data == ord(" ")) + 1).view(np.uint64)
    slots = np.full(1 << (2 * len(words)).bit_length(), MISSING, np.int32)
    spellings = Spellings(data, starts, np.empty(len(words), np.uint64), slots)
    _fill_table(*spellings)
    return spellings


@inline
def hashed(digest: np.uint64, byte: int) -> np.uint64:
    """The hash of a word with one more byte: its bytes, plus 1, as digits in base 257.

    That of the empty word is 0. Up to 7 bytes, no two words have the same.
    """
    return digest * index(257) + index(byte) + index(1)


@inline
def _key(digest: np.uint64, length: int) -> np.uint64:
    return digest | _IS_LONG if length > _EXACT_BYTES else digest


@inline
def _slot(key: np.uint64, size: int) -> np.uint64:
    return (key * index(0x9E3779B97F4A7C15) >> index(32)) & index(size - 1)


@kernel
def look_up(words: Spellings, text: Ids | bytes, found: Ids, ids: Ids) -> None:
    """Set `ids[i]` to the id of a word in the text, or MISSING. `found[i]` is (start, stop, hash).

    The first loop has no branch, so the processor waits for many of its reads at once. It settles
    most words. The second probes further, and compares the bytes of long words.
    """
    data, starts, keys, slots = words
    for i in range(len(ids)):
        ids[i] = slots[_slot(_key(found[i, 2], found[i, 1] - found[i, 0]), len(slots))]
    for i in range(len(ids)):
        start, length, word = found[i, 0], found[i, 1] - found[i, 0], ids[i]
        key = _key(found[i, 2], length)
        slot = _slot(key, len(slots))
        while word != MISSING:
            if keys[index(word)] == key:
                if length <= _EXACT_BYTES:
                    break
                first, differences = starts[index(word)], 0
                if starts[index(word + 1)] - first == length + index(1):
                    for j in range(length):
                        differences |= data[first + j] ^ text[start + j]
                    if not differences:
                        break
            slot = (slot + index(1)) & index(len(slots) - 1)
            word = slots[slot]
        ids[i] = word


@kernel
def _fill_table(data: Ids, starts: Ids, keys: Ids, slots: Ids) -> None:
    for word in range(len(keys)):
        start, stop, digest = starts[word], starts[word + 1] - index(1), index(0)
        for i in range(start, stop):
            digest = hashed(digest, data[i])
        keys[word] = _key(digest, stop - start)
        slot = _slot(keys[word], len(slots))
        while slots[slot] != MISSING:
            slot = (slot + index(1)) & index(len(slots) - 1)
        slots[slot] = word
