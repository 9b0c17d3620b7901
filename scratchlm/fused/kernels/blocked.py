"""A large matrix product, in blocks that fit the caches (Goto and van de Geijn, 2008).

A block of b is packed so that it stays in a core's second-level cache. A few rows of a then stay in
the first-level cache, while their tiles go across that block. Each tile's sums stay in registers.
"""

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import packing
from scratchlm.fused.kernels.packing import AS_PANELS, AS_ROWS, numbers_in_a_word, padded_depth
from scratchlm.fused.kernels.registers import CACHE_LINE, COLUMNS, LANES
from scratchlm.fused.kernels.tile import ROWS, multiply_any_tile

_DEPTH, _HEIGHT, _RIGHT_WORDS = 400, 528, 96 * 1024
"""The most words in a row of a block of a, the most rows in it, and the size of a block of b."""

ROOM = _RIGHT_WORDS + (_HEIGHT + LANES) * _DEPTH + CACHE_LINE
"""How many words the packed blocks need."""


@inline
def _block_size(total: int, most: int, unit: int) -> int:
    """Blocks of about the same size, in whole units. `most` is a multiple of the unit."""
    return -(-total // (unit * -(-total // most))) * unit


@inline
def _address(x: Floats, p: int, q: int, row: int, column: int) -> int:
    """That of x[p, q, row, column]. A length of 1 is broadcast."""
    address = packing.address_of(x)
    for axis, index in enumerate((p, q, row, column)):
        address += index * x.strides[axis] * (x.shape[axis] > 1)
    return address


@kernel
def multiply(words: Floats, a: Floats, b: Floats, added: Floats, out: Floats) -> None:
    """out = a @ b + added, for stacks of matrices (P, Q, ·, ·). `added` may be empty, or be `out`.

    `words` has `ROOM` entries, and its type sets the precision. No size may be 0. The rows of `out`
    and `added` are contiguous, and so are either the rows or the columns of a and b.
    """
    (height, depth), width, size = a.shape[2:], b.shape[3], a.itemsize
    numbers = numbers_in_a_word(words)
    deep = _block_size(depth, _DEPTH * numbers, LANES * numbers)
    high = _block_size(height, _HEIGHT, ROWS)
    panels = _RIGHT_WORDS // (padded_depth(words, deep) * COLUMNS)
    wide = _block_size(width, panels * COLUMNS, COLUMNS)
    right = packing.aligned(words)
    left = right + _RIGHT_WORDS * size
    a_strides = a.strides[3] // size, a.strides[2] // size
    b_strides = b.strides[2] // size, b.strides[3] // size
    for stack in range(out.shape[0] * out.shape[1]):
        p, q = divmod(stack, out.shape[1])
        for top in range(0, height, high):
            for k in range(0, depth, deep):
                m, d = min(high, height - top), min(deep, depth - k)
                packing.pack(words, (_address(a, p, q, top, k), d, m, *a_strides), left, AS_ROWS)
                for first in range(0, width, wide):
                    n = min(wide, width - first)
                    block = _address(b, p, q, k, first), d, n, *b_strides
                    packing.pack(words, block, right, AS_PANELS)
                    result = earlier = _address(out, p, q, top, first), out.strides[2] // size
                    if k == 0:
                        stride = added.strides[2] // size * (added.shape[2] > 1)
                        earlier = _address(added, p, q, top, first) * (added.size > 0), stride
                    _multiply_blocks(words, left, right, earlier, result, m, n, d)


@inline
def _multiply_blocks(
    words: Floats,
    left: int,
    right: int,
    added: tuple[int, int],
    out: tuple[int, int],
    height: int,
    width: int,
    depth: int,
) -> None:
    padded, size = padded_depth(words, depth), words.itemsize
    steps = -(-depth // numbers_in_a_word(words))
    for i in range(0, height, ROWS):
        for j in range(0, width, COLUMNS):
            multiply_any_tile(
                words,
                (left + i * padded * size, padded),
                right + j * padded * size,
                (added[0] and added[0] + (i * added[1] + j) * size, added[1]),
                (out[0] + (i * out[1] + j) * size, out[1]),
                (height - i, min(width - j, COLUMNS), steps),
            )
