"""How many threads there may be, a limit on BLAS's own, and the one pool of threads."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy  # noqa: F401  (Importing it loads its BLAS.)
from threadpoolctl import ThreadpoolController

from scratchlm._support.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.RLock()  # Garbage collection may close a `parallel_map` while this is held.
_limits: dict[object, int] = {}
"""The limit of each `blas_threads` block that is open, in any thread, from oldest to newest."""
_originals = ExitStack()


def allowed_threads() -> int:
    """As many threads as BLAS may use now, which OMP_NUM_THREADS sets, but at most one a core."""
    with _lock:
        counts = [*_limits.values()][-1:] or [found["num_threads"] for found in _blas().info()]
    if not counts:  # threadpoolctl cannot see Apple's Accelerate.
        asked = os.environ.get("OMP_NUM_THREADS", "")
        counts = [int(asked) if asked.isdecimal() and int(asked) else usable_cores()]
    return min(max(counts), usable_cores())


def chosen_threads() -> int | None:
    """The limit that `blas_threads` has set, if any, even where it is more than the cores."""
    with _lock:
        return next(reversed(_limits.values()), None)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Limit BLAS's threads within this block.

    The limit belongs to the whole process, and blocks in different threads may end in any order.
    So the newest open block sets it, and the last one to end restores the original.
    """
    block = object()
    with _lock:
        _limits[block] = limit
        limiter = _blas().limit(limits=limit)
        if len(_limits) == 1:
            _originals.enter_context(limiter)
    try:
        yield
    finally:
        with _lock:
            del _limits[block]
            if _limits:
                _blas().limit(limits=[*_limits.values()][-1])
            else:
                _originals.close()


class ThreadPool(ThreadPoolExecutor):
    """A pool that can also share a short job with the thread that asks for it."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self.threads = threads

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map`, where each thread takes the next item when it is free.

        This thread works too, since to wake a sleeping one takes as long as a small item.
        """
        waiting, results = iter(list(enumerate(items))), {}

        def work() -> None:
            for place, item in waiting:
                results[place] = function(item)

        helpers = [self.submit(work) for _ in range(self.threads - 1)]
        work()
        for helper in helpers:
            helper.result()
        return [results[place] for place in range(len(results))]


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 0
) -> Iterator[Result]:
    """`map`, on as many threads as BLAS may use, while this thread makes the next few items.

    BLAS is held to one thread meanwhile, so the results do not depend on how many there are.
    `ahead` lets that many items wait, so that a slow one holds up no others.
    """
    pending: deque[Future[Result]] = deque()
    pool = ThreadPool(allowed_threads())
    with blas_threads(1):
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) >= max(ahead, 2 * pool.threads - 1):
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back until the block ends, so that no step is ever half taken."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    usual = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:
        signal.raise_signal(received[0])


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
