"""The fused twin of `str.split` and a dictionary, which makes no string for a repeated piece."""

import numpy as np

from scratchlm._arrays import Ids
from scratchlm._jit import inline, kernel

_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_ONE = np.uint64(1)  # An unsigned index needs no wrap-around test.


@inline
def _is_space(byte: int) -> bool:
    return (byte == 32) | ((byte >= 9) & (byte <= 13))


@kernel
def number_pieces(text: Ids) -> tuple[Ids, Ids]:
    """Number what ASCII white space parts in some bytes, which end with a space.

    Returns each piece's number, and (start, stop, link) for the first piece of each number.
    """
    total = int(not _is_space(text[0]))
    following = text[1:]
    for i in range(len(following)):
        total += _is_space(text[i]) > _is_space(following[i])
    # A hash table: `heads` and `link` chain together the numbers whose hashes end alike.
    size = 1024
    while size < total // 16:
        size *= 2
    heads, mask = np.empty(size, np.int32), np.uint64(size - 1)
    heads.fill(-1)
    numbers, firsts, distinct = np.empty(total, np.int32), np.empty((1024, 3), np.int64), 0
    stop = np.uint64(0)
    for n in range(total):
        while _is_space(text[stop]):
            stop += _ONE
        start, code = stop, _FNV_BASIS
        while not _is_space(text[stop]):
            code = (code ^ np.uint64(text[stop])) * _FNV_PRIME
            stop += _ONE
        bucket = (code ^ (code >> np.uint64(32))) & mask
        number, last = int(heads[bucket]), -1
        while number >= 0:
            here, there = start, np.uint64(firsts[number, 0])
            while here < stop and text[here] == text[there]:
                here, there = here + _ONE, there + _ONE
            if here == stop and _is_space(text[there]):
                break
            number, last = firsts[number, 2], number
        if number < 0:
            number, distinct = distinct, distinct + 1
            if number == len(firsts):
                firsts = np.concatenate((firsts, firsts))
            firsts[number, 0], firsts[number, 1], firsts[number, 2] = start, stop, -1
            if last < 0:  # At the chain's end, behind words that came earlier and so are commoner.
                heads[bucket] = number
            else:
                firsts[last, 2] = number
        numbers[n] = number
    return numbers, firsts[:distinct]


@kernel
def expand(numbers: Ids, terms: Ids, starts: Ids) -> Ids:
    """Replace each number n by `terms[starts[n] : starts[n + 1]]`."""
    total = 0
    for n in numbers:
        total += starts[n + 1] - starts[n]
    expanded, i = np.empty(total, np.int32), 0
    for n in numbers:
        for j in range(starts[n], starts[n + 1]):
            expanded[i] = terms[j]
            i += 1
    return expanded
