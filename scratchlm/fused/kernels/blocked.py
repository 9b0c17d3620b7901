"""A large matrix product, in blocks that fit the caches (Goto and van de Geijn, 2008).

A block of b is packed so that it stays in a core's second-level cache. A few rows of a then stay in
the first-level cache, while their tiles go across that block. Each tile's sums stay in registers.

The team cuts the result into a grid of rectangles, and each thread takes the next one that is left.
An entry's sum is added up in the same order in any grid, so the team's size does not change it.
"""

from functools import cache
from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import atomic, jobs, packing
from scratchlm.fused.kernels.packing import (
    AS_PANELS,
    AS_ROWS,
    Factor,
    numbers_in_a_word,
    padded_depth,
    part,
)
from scratchlm.fused.kernels.registers import CACHE_LINE, COLUMNS, LANES
from scratchlm.fused.kernels.thread_pool import share
from scratchlm.fused.kernels.tile import ROWS, multiply_any_tile

_DEPTH, _HEIGHT, _RIGHT_WORDS = 400, 528, (96 if LANES == 16 else 48) * 1024
"""The most words in a row of a block of a, the most rows in it, and the size of a block of b."""

ROOM = _RIGHT_WORDS + (_HEIGHT + LANES) * _DEPTH + CACHE_LINE
"""How many words one thread's packed blocks need."""

_MOST_RECTANGLES_EACH, _WAIT = 6, 0.12
"""At the end, the threads wait for the slowest: for about this share of a rectangle's time."""

_COST_OF_PACKING, _COST_OF_READING = 12, 3
"""For one entry of a factor, in multiplications."""

Rows: TypeAlias = tuple[int, int]
"""The address of a matrix of float32 with contiguous rows, and the stride from row to row."""

NOTHING = 0, 0


@inline
def factor_of(x: Floats) -> Factor:
    """A matrix as the right factor. The left factor is `factor_of(a.T)`."""
    size, (depth, width) = x.itemsize, x.shape
    return packing.address_of(x), depth, width, x.strides[0] // size, x.strides[1] // size, size


@inline
def rows_of(x: Floats) -> Rows:
    """A matrix as the result, or as what is added. A single row stands for every row."""
    return packing.address_of(x) * (x.size > 0), x.strides[0] // 4 * (len(x) > 1)


@inline
def _moved(x: Rows, row: int, column: int) -> Rows:
    return x[0] and x[0] + 4 * (row * x[1] + column), x[1]


@cache
def multiplier(word: np.dtype) -> int:
    """The address of the compiled product whose factors are packed as this type of word."""
    return _address_of_multiply(np.empty(0, word), (0,) * 6, NOTHING)


@kernel
def _address_of_multiply(words: Floats, factor: Factor, rows: Rows) -> int:
    return jobs.bind(_multiply, (words, factor, factor, rows, rows))[0]


@inline
def multiply(function: int, room: Floats, a: Factor, b: Factor, added: Rows, out: Rows) -> None:
    """out = a @ b + added, on this thread. `added` may be `NOTHING`, or be `out`. No size may be 0.

    `function` is from `multiplier`, and `room` has `ROOM` entries of four bytes.
    """
    jobs.call(function, (room, a, b, added, out))


@kernel
def multiply_together(
    queue: Ids,
    function: int,
    rooms: Floats,
    taken: Ids,
    a: Floats,
    b: Floats,
    added: Floats,
    out: Floats,
) -> None:
    """`multiply`, on the team. `rooms` has a row for each thread, and `taken` is [0]."""
    left, right, work, threads = factor_of(a.T), factor_of(b), a.size * b.shape[1], len(rooms)
    grid = _grid(left, right, threads) if threads > 1 else (1, 1)
    arguments = function, rooms, taken, grid, left, right, rows_of(added), rows_of(out)
    share(queue, jobs.bind(_take_rectangles, arguments), threads, work)


@inline
def _grid(a: Factor, b: Factor, threads: int) -> tuple[int, int]:
    """The (rows, columns) of rectangles that take the least time. Each packs its own factors."""
    best, least = (1, 1), np.inf
    for each in range(1, _MOST_RECTANGLES_EACH + 1):
        for down in range(1, each * threads + 1):
            across, left_over = divmod(each * threads, down)
            if left_over:
                continue
            height = -(-a[2] // (down * ROWS)) * ROWS
            width = -(-b[2] // (across * COLUMNS)) * COLUMNS
            cost = (height + _COST_OF_PACKING) * width
            cost += height * (_COST_OF_READING if a[3] == 1 else _COST_OF_PACKING)
            if cost * (each + _WAIT) < least:
                best, least = (down, across), cost * (each + _WAIT)
    return best


@inline
def _take_rectangles(
    function: int,
    rooms: Floats,
    taken: Ids,
    grid: tuple[int, int],
    a: Factor,
    b: Factor,
    added: Rows,
    out: Rows,
    room: int,
    _end: int,
) -> None:
    turn, each = atomic.add(taken, 0, 1), grid[0] * grid[1] // len(rooms)
    while turn < grid[0] * grid[1]:
        # Threads keep far apart, since a core also fetches the memory beside what it writes.
        number = turn % len(rooms) * each + turn // len(rooms)
        top, height = _piece(a[2], ROWS, number // grid[1], grid[0])
        first, width = _piece(b[2], COLUMNS, number % grid[1], grid[1])
        if height and width:
            left, right = part(a, 0, a[1], top, height), part(b, 0, b[1], first, width)
            earlier, result = _moved(added, top, first), _moved(out, top, first)
            multiply(function, rooms[room], left, right, earlier, result)
        turn = atomic.add(taken, 0, 1)


@inline
def _piece(total: int, unit: int, number: int, pieces: int) -> tuple[int, int]:
    """The start and the length of one of these pieces, which are about equal, in whole units."""
    units = -(-total // unit)
    start = units * number // pieces * unit
    return start, min(units * (number + 1) // pieces * unit, total) - start


@inline
def _block_size(total: int, most: int, unit: int) -> int:
    """Blocks of about the same size, in whole units. `most` is a multiple of the unit."""
    return -(-total // (unit * -(-total // most))) * unit


@inline
def _multiply(
    words: Floats, a: Factor, b: Factor, added: Rows, out: Rows, _start: int, _end: int
) -> None:
    depth, height, width, numbers = a[1], a[2], b[2], numbers_in_a_word(words)
    deep = _block_size(depth, _DEPTH * numbers, LANES * numbers)
    is_ready = a[3] == 1 and numbers == 1  # The tile can read such rows where they lie.
    high = height if is_ready else _block_size(height, _HEIGHT, ROWS)
    panels = _RIGHT_WORDS // (padded_depth(words, deep) * COLUMNS)
    wide = _block_size(width, panels * COLUMNS, COLUMNS)
    right = packing.aligned(words)
    copy = right + 4 * _RIGHT_WORDS
    for top in range(0, height, high):
        for k in range(0, depth, deep):
            m, d = min(high, height - top), min(deep, depth - k)
            left = part(a, k, d, top, m)
            if not is_ready:
                packing.pack(words, left, copy, AS_ROWS)
                left = copy, d, m, 1, padded_depth(words, d), 4
            for first in range(0, width, wide):
                n = min(wide, width - first)
                packing.pack(words, part(b, k, d, first, n), right, AS_PANELS)
                result = _moved(out, top, first)
                earlier = result if k else _moved(added, top, first)
                _multiply_blocks(words, left, right, n, earlier, result)


@inline
def _multiply_blocks(
    words: Floats, left: Factor, right: int, width: int, added: Rows, out: Rows
) -> None:
    address, depth, height, _, stride, _ = left
    padded, steps = padded_depth(words, depth), -(-depth // numbers_in_a_word(words))
    for i in range(0, height, ROWS):
        for j in range(0, width, COLUMNS):
            multiply_any_tile(
                words,
                (address + 4 * i * stride, stride),
                right + 4 * j * padded,
                _moved(added, i, j),
                _moved(out, i, j),
                (height - i, min(width - j, COLUMNS), steps),
            )
