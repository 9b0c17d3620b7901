"""How many threads there may be, a limit on BLAS's own, and a `map` that uses threads."""

import os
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


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on as many threads as BLAS may use, while this thread makes the next few items.

    BLAS is held to one thread meanwhile, so the results do not depend on how many there are.
    """
    threads = allowed_threads()
    pending: deque[Future[Result]] = deque()
    with blas_threads(1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads - 1:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
