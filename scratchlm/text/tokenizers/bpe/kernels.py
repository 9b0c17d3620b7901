"""The compiled twins of `pretokenize.split_words` and `merges.apply_merges`."""

import heapq

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.jit import inline, kernel

OTHER, LETTER, DIGIT, SPACE, BOUNDARY = range(5)
"""The classes of character. The byte 255, which UTF-8 never uses, is the boundary of a text."""


@inline
def _character(data: Ids, i: int, classes: Ids) -> tuple[int, int]:
    """The class of the UTF-8 character that starts at byte i, and where the next one starts."""
    code = np.int64(data[np.uint64(i)])  # Numba tests a signed index for being negative.
    if code < 128:
        return int(classes[np.uint64(code)]), i + 1
    if code == 255:
        return BOUNDARY, i + 1
    length = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> length
    for j in range(i + 1, i + length):
        code = code << 6 | data[j] & 0x3F
    return int(classes[code]), i + length


@inline
def _contraction_length(data: Ids, i: int) -> int:
    """How many bytes 's, 't, 'm, 'd, 're, 've or 'll takes, for an apostrophe at i. Else 0."""
    first = data[i + 1]
    if first in (ord("s"), ord("t"), ord("m"), ord("d")):
        return 2
    if first in (ord("r"), ord("v"), ord("l")):
        return 3 * (data[i + 2] == (ord("l") if first == ord("l") else ord("e")))
    return 0


@inline
def _end_of_word(data: Ids, start: int, classes: Ids, split_digits: bool) -> int:
    if data[start] == ord("'") and _contraction_length(data, start):
        return start + _contraction_length(data, start)
    kind, stop = _character(data, start, classes)
    if kind == BOUNDARY or (kind == DIGIT and split_digits):
        return stop
    last = start
    following, after = _character(data, stop, classes)
    if data[start] == ord(" ") and following != BOUNDARY:
        if following == DIGIT and split_digits:
            return stop
        kind = following
    while following == kind:
        last, stop = stop, after
        following, after = _character(data, stop, classes)
    next_word_takes_a_space = following != BOUNDARY and not (following == DIGIT and split_digits)
    return last if kind == SPACE and last > start and next_word_takes_a_space else stop


@kernel
def distinct_words(data: Ids, classes: Ids, split_digits: bool) -> tuple[Ids, Ids, Ids]:
    """Cut UTF-8 texts, each ended by the byte 255, into words, and number them in a hash table.

    Returns each word's number, with −1 for the end of a text; the distinct words end to end; and
    the offsets at which they start and stop there.
    """
    index = np.uint64
    # These have room for the worst case. The system gives memory only to the part that is used.
    occurrences, spellings = np.empty(len(data), np.int32), np.empty(len(data), np.uint8)
    offsets, digests = np.empty(len(data) + 1, np.int64), np.empty(len(data), np.int64)
    table: Ids = np.full(256, -1, np.int32)
    offsets[0] = found = distinct = stop = 0
    while stop < len(data):
        start, stop = stop, _end_of_word(data, stop, classes, split_digits)
        word = -1
        if data[start] != 255:
            # Each word is copied as if it were new. If it is not, the next overwrites it.
            ours, length, mixed = offsets[distinct], stop - start, index(1)
            for i in range(length):
                spellings[index(ours + i)] = data[index(start + i)]
                mixed = (mixed + data[index(start + i)]) * index(0x9E3779B97F4A7C15)
            digest = np.int64(mixed >> index(32))
            slot = digest & (len(table) - 1)
            while table[slot] >= 0:
                theirs, i = offsets[table[slot]], 0
                if offsets[table[slot] + 1] - theirs == length:
                    while i < length and spellings[index(ours + i)] == spellings[index(theirs + i)]:
                        i += 1
                if i == length:
                    break
                slot = (slot + 1) & (len(table) - 1)
            word = table[slot]
            if word < 0:
                word = table[slot] = distinct
                digests[word], offsets[word + 1] = digest, ours + length
                distinct += 1
                if 3 * distinct > len(table):
                    table = _hash_table(digests[:distinct], 2 * len(table))
        occurrences[found] = word
        found += 1
    return occurrences[:found], spellings[: offsets[distinct]], offsets[: distinct + 1]


@inline
def _hash_table(digests: Ids, size: int) -> Ids:
    table = np.full(size, -1, np.int32)
    for word in range(len(digests)):
        slot = digests[word] & (size - 1)
        while table[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        table[slot] = word
    return table


@inline
def _find_merge(left: int, right: int, first_row: Ids, merges: Ids) -> int:
    """The row of `merges` for a pair, by binary search among its left token's rows. Else −1."""
    low, high = first_row[left], first_row[left + 1]
    while low < high:
        middle = (low + high) // 2
        if merges[middle, 1] == right:
            return middle
        low, high = (middle + 1, high) if merges[middle, 1] < right else (low, middle)
    return -1


@kernel
def merge_words(spellings: Ids, offsets: Ids, first_row: Ids, merges: Ids) -> tuple[Ids, Ids]:
    """Apply the merges to each word. Returns the words' tokens end to end, and how many each has.

    `merges` has sorted rows of (left, right, rank, merged token). A word is a linked list, and a
    heap holds its pairs by rank, so n bytes take time n log n.
    """
    size = len(spellings)
    tokens, rows = spellings.astype(np.int32), np.full(size, -1, np.int32)
    before, after = np.arange(-1, size - 1), np.arange(1, size + 1)
    lengths, written = np.zeros(len(offsets) - 1, np.intp), 0
    heap = [0 for _ in range(0)]
    for word in range(len(lengths)):
        start, stop = offsets[word], offsets[word + 1]
        i, last = start, stop  # The pairs that start from i up to `last` are to be looked up.
        while True:
            while i < last:
                j = after[i]
                rows[i] = _find_merge(tokens[i], tokens[j], first_row, merges) if j < stop else -1
                if rows[i] >= 0:
                    heapq.heappush(heap, np.int64(merges[rows[i], 2]) << 32 | i)
                i = j
            if not heap:
                break
            entry = heapq.heappop(heap)
            rank, left = entry >> 32, entry & 0xFFFFFFFF
            if rows[left] >= 0 and merges[rows[left], 2] == rank:  # The pair is still there.
                right = after[left]
                tokens[left], rows[right], after[left] = merges[rows[left], 3], -1, after[right]
                if after[left] < stop:
                    before[after[left]] = left
                i, last = max(before[left], start), left + 1
        while start < stop:
            tokens[written], start = tokens[start], after[start]
            written += 1
            lengths[word] += 1
    return tokens[:written], lengths
