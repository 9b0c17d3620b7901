"""A fixed round of matrix-vector products, shared between a leading thread and a helper.

Such a product is bound by how fast a core can fetch the matrix, and a second core fetches as much
again. But one takes microseconds, which is less than it takes to wake a thread. So the helper
stays awake, and both take blocks of rows from one queue. The leader waits only for a block that
has been begun, so the helper may rest while no core is spare. The result is the same either way.
"""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Thread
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
# The helper reads the clocks every few milliseconds. A kernel has no clock, so it counts its polls.
_POLLS_AT_ONCE, _POLLS_FOR_A_BLOCK = 2_000_000, 10_000
_TRIAL_SECONDS = 0.15 if sys.platform == "win32" else 0.03  # Windows counts CPU time in 16 ms.
_SHARE_OF_A_CORE = 0.75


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
    """Within this block a helper takes part, for as long as there is a spare core."""
    if time.perf_counter() < _spare_core.resting_until:  # On busy cores, starting one is slow.
        yield
        return
    dismissed, team.counters[_DISMISSED] = Event(), 0
    helper = Thread(target=_help_when_useful, args=[team, dismissed], daemon=True)
    try:
        with suppress(RuntimeError):  # If the system will start no thread, the leader works alone.
            helper.start()
        yield
    finally:
        team.counters[_DISMISSED] = 1
        dismissed.set()
    if helper.is_alive():
        helper.join()


class _SpareCore:
    """Whether each of the two threads has had a core to itself, judged by their CPU time.

    If not, the helper only takes time from the leader, or is interrupted in the middle of a block.
    So it rests, for longer after each failed trial. One object serves the whole process, because
    a single call may be too short to judge.
    """

    def __init__(self) -> None:
        self.resting_until, self._rest, self._spent = 0.0, _TRIAL_SECONDS, np.zeros(3)

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Count this block of the helper's towards the current trial."""
        start = _clocks()
        yield
        elapsed, helper, process = self._spent = self._spent + _clocks() - start
        if elapsed >= _TRIAL_SECONDS:
            self._spent = np.zeros(3)
            if min(helper, process - helper) >= _SHARE_OF_A_CORE * elapsed:
                self._rest = max(self._rest / 2, _TRIAL_SECONDS)
            else:
                self.resting_until = time.perf_counter() + self._rest
                self._rest = min(4 * self._rest, 50 * _TRIAL_SECONDS)


_spare_core = _SpareCore()


def _clocks() -> Floats:
    return np.array([time.perf_counter(), time.thread_time(), time.process_time()])


def _help_when_useful(team: Team, dismissed: Event) -> None:
    _help(team, 0)  # Compiling is no part of a trial.
    while not dismissed.wait(_spare_core.resting_until - time.perf_counter()):
        with _spare_core.measuring():
            _help(team, _POLLS_AT_ONCE)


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
def _help(team: Team, polls: int) -> None:
    while polls > 0 and not atomic.read(team.counters, _DISMISSED):
        polls -= _POLLS_FOR_A_BLOCK if _take_a_block(team) else 1


@inline
def _take_a_block(team: Team) -> bool:
    """Do the next block, if one is ready and the other thread does not claim it first."""
    begun = atomic.read(team.counters, _BEGUN)
    if begun < atomic.read(team.counters, _READY) and atomic.claim(team.counters, _BEGUN, begun):
        block = team.blocks[begun % len(team.blocks)]
        weight, x, bias, out = team.products[block[0]]
        affine(weight, x, bias, out, block[1], block[2])
        atomic.add(team.counters, _FINISHED, 1)
        return True
    return False
