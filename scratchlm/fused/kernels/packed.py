"""A matrix product for the recurrent step h Wᵀ, which has few rows and reuses W many times.

BLAS rearranges W on every call, and with ten or twenty rows that costs as much as the arithmetic.
Here W is packed once per batch into narrow panels. A tile of the result, ROWS × COLUMNS, then
stays in the CPU's vector registers while it sums over a stretch of a panel.

A large W does not fit in a core's cache, and waiting for it would take as long as the arithmetic.
So the tiles of one stretch also fetch the next, each a share of it.
"""

from collections.abc import Callable

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import OPTIONS, inline, kernel
from scratchlm.fused.kernels import jobs, packing
from scratchlm.fused.kernels.packing import AS_PANELS, AS_ROWS, address_of, padded_depth
from scratchlm.fused.kernels.registers import CACHE_LINE, COLUMNS, LANES
from scratchlm.fused.kernels.thread_pool import WORK_IN_A_BLOCK, share, shared
from scratchlm.fused.kernels.tile import ROWS, multiply_tile

_STRETCH = 512
"""The most rows of a panel that are read at a time. Two stretches fit in the second-level cache."""


def pack(matrix: Floats, word: DTypeLike | None = None) -> Floats:
    """(K, N) -> panels (⌈N / COLUMNS⌉, depth, COLUMNS), padded with zeros, on a cache line.

    With uint32 as the `word`, a float32 matrix is rounded to bfloat16.
    """
    matrix = matrix if matrix.flags.forc else np.ascontiguousarray(matrix)
    depth, width = matrix.shape
    strides = (width, 1) if matrix.flags.c_contiguous else (1, depth)
    word = np.dtype(word or matrix.dtype)
    count, padded = -(-width // COLUMNS), -(-depth // (LANES * (1 + (word == np.uint32)))) * LANES
    buffer = np.empty(count * padded * COLUMNS + CACHE_LINE, word)  # NumPy asks for huge pages.
    start = -buffer.ctypes.data % CACHE_LINE // word.itemsize
    panels = buffer[start : start + count * padded * COLUMNS].reshape(count, padded, COLUMNS)
    panels[-1] = 0
    factor = matrix.ctypes.data, depth, width, *strides, matrix.itemsize
    _fill_panels(count, matrix.size, panels.ravel(), factor)
    return panels


@shared
def _fill_panels(words: Floats, factor: packing.Factor, start: int, end: int) -> None:
    depth, first = factor[1], start * COLUMNS
    some = packing.part(factor, 0, depth, first, min(end * COLUMNS, factor[2]) - first)
    address = address_of(words) + first * padded_depth(words, depth) * words.itemsize
    packing.pack(words, some, address, AS_PANELS)


def product_buffer(batch: int, panels: Floats) -> Floats:
    """Room for the result of `multiply`, which includes the padding's columns."""
    return np.zeros((batch, len(panels) * COLUMNS), f"f{panels.itemsize}")


def _as_words(a: Floats, panels: Floats) -> Floats:
    """The left factor itself, or if the panels are bfloat16, a copy that is too."""
    return a


def _as_pairs(a: Floats, panels: Floats) -> Floats:
    height, depth = a.shape
    pairs = np.empty((-(-height // LANES) * LANES, panels.shape[1]), np.uint32)
    factor = address_of(a), depth, height, 1, depth, a.itemsize
    packing.pack(pairs.ravel(), factor, address_of(pairs), AS_ROWS)
    return pairs[:height]


@overload(_as_words, jit_options=OPTIONS, strict=False)
def _choose_words(a: types.Array, panels: types.Array) -> Callable[[Floats, Floats], Floats]:
    return _as_words if a.dtype == panels.dtype else _as_pairs


@kernel
def multiply(queue: Ids, a: Floats, panels: Floats, out: Floats, turn: int) -> None:
    """out = a @ matrix, for `panels = pack(matrix)`. All three arrays are contiguous.

    Each of the team's threads takes one run of panels, which then tends to stay in its cache.
    An odd `turn` takes them in reverse, so it starts with those that were read last.
    """
    left, depth = _as_words(a, panels), -(-a.shape[1] // packing.numbers_in_a_word(panels))
    job = jobs.bind(_multiply_panels, (left, depth, panels, out, turn))
    share(queue, job, len(panels), min(len(a) * panels.size // 8, WORK_IN_A_BLOCK))
    address_of(left)  # Numba frees an array after its last use, and the job is not one.


@inline
def _multiply_panels(
    a: Floats, depth: int, panels: Floats, out: Floats, turn: int, lowest: int, highest: int
) -> None:
    padded, tiles, stretches = panels.shape[1], -(-len(a) // ROWS), -(-depth // _STRETCH)
    first, stop, direction = (highest - 1, lowest - 1, -1) if turn % 2 else (lowest, highest, 1)
    for panel in range(first, stop, direction):
        for stretch in range(stretches):
            start, end = stretch * depth // stretches, (stretch + 1) * depth // stretches
            following = panel * padded + end if end < depth else (panel + direction) * padded
            for tile in range(tiles):
                # Tiles of even height: ten rows are faster as 5 + 5 than as 6 + 4.
                top, bottom = tile * len(a) // tiles, (tile + 1) * len(a) // tiles
                pace = COLUMNS // tiles
                ahead = following * COLUMNS + tile * pace * (end - start)
                place = panel, top, bottom - top, start, end, ahead, pace
                multiply_tile(a, panels, out, place)
