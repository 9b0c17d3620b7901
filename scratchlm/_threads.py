"""Threads outside training: how many there may be, and a `map` that uses them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def allowed_threads() -> int:
    """As many threads as BLAS may use now, which OMP_NUM_THREADS sets."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


def parallel_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, on as many threads as BLAS may use, while this thread makes the next few items.

    BLAS is held to one thread meanwhile, so the results do not depend on how many there are.
    """
    threads = allowed_threads()
    pending: deque[Future[Any]] = deque()
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads - 1:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
