"""The fused twin of `str.split` and a dictionary, which makes no string for a repeated piece."""

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.jit import kernel


@kernel
def distinct_pieces(data: Ids) -> tuple[Ids, Ids]:
    """Cut UTF-8 that ends in a newline at its spaces, and number the pieces in a hash table.

    Returns each piece's number, with −1 for a newline, and the distinct pieces, each with a space.
    """
    space, newline, index = 32, 10, np.uint64  # Numba tests a signed index for being negative.
    gaps = 0
    for byte in data:
        gaps += byte <= space
    bits = int(np.log2(1.25 * gaps + 1)) + 1
    table = np.full(1 << bits, -1, np.int32)
    occurrences, starts = np.empty(2 * gaps + 1, np.int32), np.empty(gaps + 1, np.int64)
    spellings = np.empty(len(data), np.uint8)
    starts[0] = found = distinct = i = 0
    while i < len(data):
        # Each piece is copied as if it were new. If it is not, the next overwrites it.
        start = stop = starts[distinct]
        digest, byte = index(0), data[index(i)]
        while byte != space and byte != newline:
            digest = (digest + byte) * index(0x9E3779B97F4A7C15)
            spellings[index(stop)] = byte
            stop, i = stop + 1, i + 1
            byte = data[index(i)]
        i += 1
        if stop > start:
            spellings[stop] = space
            slot = np.int64(digest >> index(64 - bits))
            while table[slot] >= 0:
                ours, theirs = start, starts[table[slot]]
                while ours <= stop and spellings[index(ours)] == spellings[index(theirs)]:
                    ours, theirs = ours + 1, theirs + 1
                if ours > stop:
                    break
                slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot], starts[distinct + 1] = distinct, stop + 1
                distinct += 1
            occurrences[found] = table[slot]
            found += 1
        occurrences[found] = -1
        found += byte == newline
    return occurrences[:found], spellings[: starts[distinct]]


@kernel
def expand(occurrences: Ids, ids: Ids, lengths: Ids) -> Ids:
    """Replace each piece's number with its run of ids. The runs lie end to end in `ids`.

    The last run is the newline's, since its number is −1.
    """
    ends, total = np.cumsum(lengths), 0
    for piece in occurrences:
        total += lengths[piece]
    expanded, i = np.empty(total, np.int32), 0
    for piece in occurrences:
        for j in range(ends[piece] - lengths[piece], ends[piece]):
            expanded[i] = ids[j]
            i += 1
    return expanded
