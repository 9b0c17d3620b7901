"""`parallel_map` in forked processes, for work that spends most of its time in Python."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from scratchlm._support.machine import Item, Result, allowed_threads

_function: Callable[[Any], Any]
"""In a worker, what it calls. Forking hands it over with no copy, and the model with it."""


def can_fork() -> bool:
    """Forking is safe only on Linux, and only while no other thread can be holding a lock."""
    others = {type(thread).__name__ for thread in threading.enumerate()} - {"_MainThread"}
    is_alone = others <= {"TMonitor"} and not multiprocessing.parent_process()  # That is tqdm's.
    return sys.platform == "linux" and is_alone and allowed_threads() > 1


def forked_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in a process for each allowed thread, while this one makes the next few items."""
    pending: deque[Future[Result]] = deque()
    workers = allowed_threads()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (function,))
    try:
        with warnings.catch_warnings():  # Python 3.12 warns of any other thread, even tqdm's.
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            pool.submit(int)  # The first job starts all the workers.
        for item in items:
            pending.append(pool.submit(_call, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    except BrokenProcessPool:
        raise OSError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    """A worker leaves Ctrl-C to its parent, and never outlives it."""
    global _function
    _function = function
    gc.freeze()  # A collection would write to the parent's objects, and so copy their memory.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: parent.join() or os._exit(1), daemon=True).start()


def _call(item: object) -> Any:
    return _function(item)
