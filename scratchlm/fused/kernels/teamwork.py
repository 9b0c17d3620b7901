"""A fixed round of matrix-vector products, shared between a leading thread and a helper.

Such a product is bound by how fast a core can fetch the matrix, and a second core fetches as much
again. But one takes microseconds, which is less than it takes to wake a thread. So the helper
stays awake, and both take blocks of rows from one queue. The leader waits only for a block that
has been begun, so it gets on even if the helper has no core. The result is the same either way.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread
from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import inline, kernel
from scratchlm.errors import InputError
from scratchlm.fused.kernels import atomic
from scratchlm.fused.kernels.matrices import affine

MOST_PRODUCTS = 10
_WEIGHTS_IN_A_BLOCK = 131_072
"""At most. Each block passes the counters between the cores, so smaller ones are slower."""
# The counters: of blocks that are ready, begun and finished. Each has its own cache line.
_READY, _BEGUN, _FINISHED, _DISMISSED = 0, 16, 32, 48


class Product(NamedTuple):
    """out = weight @ x + bias, on contiguous arrays of one dtype."""

    weight: Floats
    x: Floats
    bias: Floats
    out: Floats


class Team(NamedTuple):
    """A row of `blocks` is (product, first row, end row). Product k has `sizes[k]` of them."""

    products: tuple[Product, ...]
    blocks: Ids
    sizes: Ids
    counters: Ids


def team_for(products: Sequence[Product]) -> Team:
    """A team that will do these products in this order, round after round."""
    blocks = []
    for k, (weight, x, bias, out) in enumerate(products):
        height, width = weight.shape
        if (x.shape, bias.shape, out.shape) != ((width,), (height,), (height,)):
            raise InputError(f"a weight of shape {weight.shape} does not fit its neighbours")
        pairs = math.ceil(weight.size / (2 * _WEIGHTS_IN_A_BLOCK))
        rows = math.ceil(height / (2 * pairs))  # An even number of equal blocks suits two threads.
        blocks += [(k, start, min(start + rows, height)) for start in range(0, height, rows)]
    # A tuple's length is part of its type, so padding it lets one compilation serve every model.
    padded = (*products, *[products[0]] * (MOST_PRODUCTS - len(products)))
    table = np.array(blocks, np.int64)
    return Team(padded, table, np.bincount(table[:, 0]), np.zeros(_DISMISSED + 1, np.int64))


@contextmanager
def helped(team: Team) -> Iterator[None]:
    """Within this block a helper takes part, and keeps one core busy."""
    helper = Thread(target=_help, args=[team], daemon=True)
    try:
        helper.start()
        yield
    finally:
        team.counters[_DISMISSED] = 1
    helper.join()


@kernel
def do_next(team: Team, count: int) -> None:
    """For the leader: do the round's next `count` products, whose x must all be in place."""
    ready = team.counters[_READY]
    first = team.blocks[ready % len(team.blocks), 0]
    more = 0
    for k in range(first, first + count):
        more += team.sizes[k]
    atomic.add(team.counters, _READY, more)
    while atomic.read(team.counters, _FINISHED) < ready + more:
        _take_a_block(team)


@kernel
def _help(team: Team) -> None:
    while not atomic.read(team.counters, _DISMISSED):
        _take_a_block(team)


@inline
def _take_a_block(team: Team) -> None:
    begun = atomic.read(team.counters, _BEGUN)
    if begun < atomic.read(team.counters, _READY) and atomic.claim(team.counters, _BEGUN, begun):
        block = team.blocks[begun % len(team.blocks)]
        weight, x, bias, out = team.products[block[0]]
        affine(weight, x, bias, out, block[1], block[2])
        atomic.add(team.counters, _FINISHED, 1)
