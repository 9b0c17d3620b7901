"""A matrix product for the recurrent step h Wᵀ, which has few rows and reuses W many times.

BLAS rearranges W on every call, and with ten or twenty rows that costs as much as the arithmetic.
Here W is packed once per batch into narrow panels. A tile of the result, ROWS × COLUMNS, then
stays in the CPU's vector registers while it sums over a stretch of a panel.

A large W does not fit in a core's cache, and waiting for it would take as long as the arithmetic.
So the tiles of one stretch also fetch the next, each a share of it.
"""

import numpy as np

from scratchlm._arrays import Floats
from scratchlm._jit import kernel
from scratchlm.fused.kernels.tile import CACHE_LINE, COLUMNS, ROWS, multiply_tile

_STRETCH = 512
"""The most rows of a panel that are read at a time. Two stretches fit in the second-level cache."""


def pack(matrix: Floats) -> Floats:
    """(K, N) -> panels (⌈N / COLUMNS⌉, K, COLUMNS), padded with zeros, on a cache line."""
    count = -(-matrix.shape[1] // COLUMNS)
    # NumPy asks for huge pages for a large array, and Numba would not.
    buffer = np.empty(count * len(matrix) * COLUMNS + CACHE_LINE, matrix.dtype)
    return _fill_panels(buffer, count, matrix)


@kernel
def _fill_panels(buffer: Floats, count: int, matrix: Floats) -> Floats:
    depth = len(matrix)
    start = -np.int64(buffer.ctypes.data) % CACHE_LINE // matrix.itemsize
    panels = buffer[start : start + count * depth * COLUMNS].reshape(count, depth, COLUMNS)
    for panel in range(count):
        part = matrix[:, panel * COLUMNS : (panel + 1) * COLUMNS]
        for k in range(len(part)):
            if part.shape[1] == COLUMNS:  # A loop of fixed length is unrolled.
                for j in range(COLUMNS):
                    panels[panel, k, j] = part[k, j]
            else:
                for j in range(COLUMNS):
                    panels[panel, k, j] = part[k, j] if j < part.shape[1] else 0
    return panels


def product_buffer(batch: int, panels: Floats) -> Floats:
    """Room for the result of `multiply`, which includes the padding's columns."""
    return np.empty((batch, len(panels) * COLUMNS), panels.dtype)


@kernel
def multiply(a: Floats, panels: Floats, out: Floats, turn: int) -> None:
    """out = a @ matrix, for `panels = pack(matrix)`. All three arrays are contiguous.

    An odd `turn` takes the panels in reverse, so it starts with those that are still in the cache.
    """
    count, depth, _ = panels.shape
    tiles, stretches = -(-len(a) // ROWS), -(-depth // _STRETCH)
    first, stop, direction = (count - 1, -1, -1) if turn % 2 else (0, count, 1)
    for panel in range(first, stop, direction):
        for stretch in range(stretches):
            start, end = stretch * depth // stretches, (stretch + 1) * depth // stretches
            following = panel * depth + end if end < depth else (panel + direction) * depth
            for tile in range(tiles):
                # Tiles of even height: ten rows are faster as 5 + 5 than as 6 + 4.
                top, bottom = tile * len(a) // tiles, (tile + 1) * len(a) // tiles
                pace = COLUMNS // tiles
                ahead = following * COLUMNS + tile * pace * (end - start)
                multiply_tile(a, panels, out, (panel, top, bottom - top, start, end, ahead, pace))
