"""A loop over rows, shared between a leading thread and a helper without returning to Python.

Generating is bound by how fast a core can fetch the weights, and a second core fetches as much
again. But one product takes microseconds, which is less than it takes to wake a thread. So the
helper stays awake, and both take blocks of rows from one queue. The leader waits only for a block
that has been begun, so the helper may come and go. The result is the same either way.
"""

import sys
import threading
import time
from contextlib import suppress

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm._support.threads import allowed_threads
from scratchlm.fused.kernels import atomic, jobs

WEIGHTS_FOR_A_HELPER = 250_000
"""With fewer, the weights stay in one core's cache, and a helper would not save time."""

_BYTES_IN_A_BLOCK = 524_288
"""At most. Each block passes the counters between the cores, so smaller ones are slower."""

# The places in a queue. Three count the blocks that are ready, begun and finished, each in its own
# cache line. The others describe the current job.
_READY, _FUNCTION, _ARGUMENTS, _FIRST_BLOCK, _BLOCK_ROWS, _ROWS = range(6)
_BEGUN, _FINISHED = 24, 40
# The helper reads the clocks every few milliseconds. A kernel has no clock, so it counts its polls.
_POLLS_AT_ONCE, _POLLS_FOR_A_BLOCK = 4_000_000, 10_000
_IDLE_SECONDS = 0.01
_TRIAL_SECONDS = 0.15 if sys.platform == "win32" else 0.03  # Windows counts CPU time in 16 ms.
_SHARE_OF_A_CORE = 0.75


@kernel
def share(queue: Ids, job: tuple[int, int], rows: int, size: int) -> None:
    """For the leader: run a job from `jobs.bind` on all its rows, which read `size` bytes."""
    # An even number of equal blocks suits two threads.
    pairs = max(-(-size // (2 * _BYTES_IN_A_BLOCK)), 1)
    block_rows = max(-(-rows // (2 * pairs)), 1)
    first, blocks = queue[_READY], -(-rows // block_rows)
    queue[_FUNCTION], queue[_ARGUMENTS] = job
    queue[_FIRST_BLOCK], queue[_BLOCK_ROWS], queue[_ROWS] = first, block_rows, rows
    atomic.add(queue, _READY, blocks)
    while atomic.read(queue, _FINISHED) < first + blocks:
        _take_a_block(queue)


@kernel
def _help(queue: Ids, polls: int) -> bool:
    """For the helper: take blocks for a while. Return whether there were any."""
    before = atomic.read(queue, _READY)
    while polls > 0:
        polls -= _POLLS_FOR_A_BLOCK if _take_a_block(queue) else 1
    return atomic.read(queue, _READY) > before


@inline
def _take_a_block(queue: Ids) -> bool:
    """Do the next block, if one is ready and the other thread does not claim it first."""
    begun = atomic.read(queue, _BEGUN)
    if begun < atomic.read(queue, _READY) and atomic.claim(queue, _BEGUN, begun):
        start = (begun - queue[_FIRST_BLOCK]) * queue[_BLOCK_ROWS]
        end = min(start + queue[_BLOCK_ROWS], queue[_ROWS])
        jobs.run((queue[_FUNCTION], queue[_ARGUMENTS]), start, end)
        atomic.add(queue, _FINISHED, 1)
        return True
    return False


class _Team(threading.local):
    """Each thread that leads has a queue of its own, and at most one helper."""

    def __init__(self) -> None:
        self.queue = np.zeros(_FINISHED + 16, np.int64)
        self.helper = threading.Thread()


def work_queue(weights: int) -> Ids:
    """This thread's queue, for `share`. If that many weights are worth it, a helper watches it.

    The helper ends by itself, soon after the last job.
    """
    if weights >= WEIGHTS_FOR_A_HELPER and not _team.helper.is_alive() and _spare_core.may_try():
        _help(_team.queue, 0)  # Compiling is no part of a trial.
        _team.helper = threading.Thread(target=_help_while_useful, args=[_team.queue], daemon=False)
        with suppress(RuntimeError):  # If the system will start no thread, the leader works alone.
            _team.helper.start()
    return _team.queue


def _help_while_useful(queue: Ids) -> None:
    busy_at = time.perf_counter()
    while _spare_core.resting_until <= time.perf_counter() < busy_at + _IDLE_SECONDS:
        start = _clocks()
        if _help(queue, _POLLS_AT_ONCE):
            _spare_core.count(_clocks() - start)
            busy_at = time.perf_counter()


class _SpareCore:
    """Whether each of the two threads has had a core to itself, judged by their CPU time.

    If not, the helper only takes time from the leader, or is interrupted in the middle of a block.
    So it rests, for longer after each failed trial. One object serves the whole process, because
    a single call may be too short to judge.
    """

    def __init__(self) -> None:
        self.resting_until, self._rest, self._spent = 0.0, _TRIAL_SECONDS, np.zeros(3)

    def may_try(self) -> bool:
        """Whether a helper may start now."""
        if time.perf_counter() >= self.resting_until and allowed_threads() == 1:
            self.resting_until = time.perf_counter() + _TRIAL_SECONDS  # Asking takes time too.
        return time.perf_counter() >= self.resting_until

    def count(self, spent: Floats) -> None:
        """Add a difference of `_clocks` to the current trial."""
        elapsed, helper, process = self._spent = self._spent + spent
        if elapsed >= _TRIAL_SECONDS:
            self._spent = np.zeros(3)
            if min(helper, process - helper) >= _SHARE_OF_A_CORE * elapsed:
                self._rest = max(self._rest / 2, _TRIAL_SECONDS)
            else:
                self.resting_until = time.perf_counter() + self._rest
                self._rest = min(4 * self._rest, 50 * _TRIAL_SECONDS)


def _clocks() -> Floats:
    return np.array([time.perf_counter(), time.thread_time(), time.process_time()])


_team, _spare_core = _Team(), _SpareCore()
