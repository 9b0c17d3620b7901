"""Overlapping work that must go in order with work that need not."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController


def map_meanwhile(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, on as many threads as BLAS may use, while this thread makes the next few items.

    BLAS is held to one thread meanwhile, so the results do not depend on how many there are.
    """
    blas = ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)
    pending: deque[Future[Any]] = deque()
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * threads - 1:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
