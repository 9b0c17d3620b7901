"""One team of threads, which shares a loop without returning to Python.

One product of a single token takes microseconds, which is less than it takes to wake a thread. So
the helpers stay awake while there is work, and they and the leader take blocks of the loop from one
queue. The leader waits only for a block that has been begun, so helpers may come and go. No sum
crosses from one block to another, so the result does not depend on the number of threads.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.jit import inline, kernel
from scratchlm._support.machine import allowed_threads, chosen_threads
from scratchlm.fused.kernels import atomic, jobs

WEIGHTS_FOR_A_TEAM = 250_000
"""With fewer, the weights stay in one core's cache, and helpers would not save time."""

WORK_OF_AN_ENTRY = 64
"""In a `shared` loop, one entry of a large array takes about as long as this much work."""

# Work is counted in bytes of weights that are multiplied. Each block passes the counters between
# the cores, so smaller blocks are slower.
_LEAST_WORK, WORK_IN_A_BLOCK, _MOST_BLOCKS_EACH = 32_768, 524_288, 16

# The places in the queue. Three count the blocks that are ready, begun and finished, each in its
# own cache line. The others describe the current job, and the team.
_READY, _FUNCTION, _ARGUMENTS, _FIRST_BLOCK, _BLOCKS, _ITEMS = range(6)
_BEGUN, _FINISHED, _HAS_LEADER, _THREADS = 24, 40, 56, 57
# A helper reads the clocks every few milliseconds. A kernel has no clock, so it counts its polls.
_POLLS_AT_ONCE, _POLLS_FOR_A_BLOCK = 200_000, 500
# A trial gives the system time to move a new thread to a core of its own.
_IDLE_SECONDS, _TRIAL_SECONDS, _SHARE_OF_A_CORE = 0.01, 0.12, 0.65
_IDLE_SECONDS_IN_TRAINING = 0.1
"""Another step will follow, and a new thread would be slow for its first 30 ms."""


@kernel
def share(queue: Ids, job: tuple[int, int], items: int, work: int) -> None:
    """Run a job from `jobs.bind` on all its items. If the team is in use, this thread is alone."""
    threads = queue[_THREADS]
    if min(threads, items) < 2 or work < _LEAST_WORK or not atomic.claim(queue, _HAS_LEADER, 0):
        jobs.run(job, 0, items)
        return
    each = min(-(-work // (threads * WORK_IN_A_BLOCK)), _MOST_BLOCKS_EACH)
    first, blocks = queue[_READY], min(threads * each, items)
    queue[_FUNCTION], queue[_ARGUMENTS] = job
    queue[_FIRST_BLOCK], queue[_BLOCKS], queue[_ITEMS] = first, blocks, items
    atomic.add(queue, _READY, blocks)
    while atomic.read(queue, _FINISHED) < first + blocks:
        _take_a_block(queue)
    atomic.add(queue, _HAS_LEADER, -1)


def shared(loop: Callable[..., None]) -> Callable[..., None]:
    """Compile `loop(*arguments, start, end)`, which does the items from start to end, for the team.

    Python calls the result as `loop(items, entries, *arguments)`, where `entries` is the number of
    array entries that the whole loop computes. The loop must not raise.
    """
    # A copy of `_launch` with its own globals. A closure could not be found again in the cache.
    launch = FunctionType(_launch.__code__, {**globals(), "_loop": inline(loop)})
    launch.__module__, launch.__name__ = loop.__module__, loop.__name__
    launch.__qualname__ = f"shared_{loop.__name__}"
    compiled = kernel(launch)

    def run(items: int, entries: int, *arguments: object) -> None:
        work = WORK_OF_AN_ENTRY * entries
        compiled(work_queue(entries), items, work, arguments)

    run.__doc__ = loop.__doc__
    return run


def _launch(queue: Ids, items: int, work: int, arguments: tuple[Any, ...]) -> None:
    share(queue, jobs.bind(_loop, arguments), items, work)


@kernel
def _help(queue: Ids, polls: int) -> None:
    while polls > 0:
        polls -= _POLLS_FOR_A_BLOCK if _take_a_block(queue) else 1


@inline
def _take_a_block(queue: Ids) -> bool:
    """Do the next block, if one is ready and no other thread claims it first."""
    begun = atomic.read(queue, _BEGUN)
    if begun < atomic.read(queue, _READY) and atomic.claim(queue, _BEGUN, begun):
        block, blocks, items = begun - queue[_FIRST_BLOCK], queue[_BLOCKS], queue[_ITEMS]
        start, end = block * items // blocks, (block + 1) * items // blocks
        jobs.run((queue[_FUNCTION], queue[_ARGUMENTS]), start, end)
        atomic.add(queue, _FINISHED, 1)
        return True
    atomic.pause()
    return False


class _Helper:
    """One member of the team. Its thread ends by itself, soon after the last job.

    A helper that has no core to itself is interrupted in the middle of a block, and everyone waits
    for it. So it compares its CPU time with the clock, and rests for longer after each bad trial.
    """

    def __init__(self, number: int) -> None:
        self.number, self.thread = number, threading.Thread()
        self.resting_until, self.rest, self.spent = 0.0, _TRIAL_SECONDS, np.zeros(2)

    def start(self, patience: float) -> None:
        self.patience = patience
        if not self.thread.is_alive():
            self.thread = threading.Thread(target=self._run, name="scratchlm-helper", daemon=False)
            with suppress(RuntimeError):  # If the system will start no thread, the rest do more.
                self.thread.start()

    def _run(self) -> None:
        ready, busy_at = _queue[_READY], time.perf_counter()
        while self.number < _queue[_THREADS] and time.perf_counter() < busy_at + self.patience:
            if time.perf_counter() < self.resting_until:
                time.sleep(0.01)
            else:
                start, used = time.perf_counter(), time.thread_time()
                _help(_queue, _POLLS_AT_ONCE)
                self.spent += time.perf_counter() - start, time.thread_time() - used
                self._judge()
            if _queue[_READY] > ready:
                ready, busy_at = _queue[_READY], time.perf_counter()

    def _judge(self) -> None:
        elapsed, used = self.spent
        if elapsed >= _TRIAL_SECONDS:
            self.spent[:] = 0
            if used >= _SHARE_OF_A_CORE * elapsed:
                self.rest = max(self.rest / 2, _TRIAL_SECONDS)
            else:
                self.resting_until = time.perf_counter() + self.rest
                self.rest = min(4 * self.rest, 20 * _TRIAL_SECONDS)


_queue, _lock = np.zeros(_THREADS + 8, np.int64), threading.Lock()
_helpers: list[_Helper] = []
_loop: Any = None
_size: ContextVar[int | None] = ContextVar("size", default=None)
_gathered: tuple[float, int | None] = (0.0, None)
"""When the helpers were last started, and the size that was chosen then."""
_ALONE = np.zeros_like(_queue)


@contextmanager
def team_of(threads: int) -> Iterator[None]:
    """Within this block, this thread leads a team of this size, however many BLAS may use."""
    token = _size.set(threads)
    try:
        yield
    finally:
        _size.reset(token)


def team_size(queue: Ids) -> int:
    """How many threads take blocks from this queue."""
    return int(queue[_THREADS]) or 1


def work_queue(weights: int) -> Ids:
    """The queue for `share`. If that many weights are worth it, the helpers are watching it.

    Its size is what `team_of` or else `blas_threads` has set, or else as many as BLAS may use.
    """
    global _gathered
    chosen, now = _size.get() or chosen_threads(), time.perf_counter()
    if chosen == 1:
        return _ALONE
    is_due = now > _gathered[0] + _IDLE_SECONDS / 2 or chosen != _gathered[1]
    if weights >= WEIGHTS_FOR_A_TEAM and is_due and _lock.acquire(blocking=False):
        try:
            _help(_queue, 0)  # Compiling is no part of a trial.
            _queue[_THREADS] = threads = chosen or allowed_threads()
            _helpers.extend(map(_Helper, range(len(_helpers) + 1, threads)))
            for helper in _helpers[: threads - 1]:
                helper.start(_IDLE_SECONDS_IN_TRAINING if _size.get() else _IDLE_SECONDS)
            _gathered = now, chosen
        finally:
            _lock.release()
    return _queue
