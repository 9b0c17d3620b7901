"""What this machine can offer: cores, threads and memory."""

import math
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy  # noqa: F401  (Importing it loads its BLAS.)
from threadpoolctl import ThreadpoolController

from scratchlm.errors import TooLargeError

FALSE_MATMUL_WARNING = ".* encountered in (matmul|dot)"
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# From malloc.h.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -3, -4, -8


def usable_cores() -> int:
    """The number of cores that this process may run on, and that its CPU quota keeps busy."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _cores_in_quota())
    return os.cpu_count() or 1


def memory_limit() -> float:
    """Bytes that this process may use: the least of the RAM, its cgroups' caps and `ulimit -v`."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX: its own size, then the RAM's.
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for folder in _cgroups("memory"):
        limits += _numbers(folder, "memory.max") + _numbers(folder, "memory.limit_in_bytes")
    return min(limit for limit in limits if limit > 0)


@cache
def _cores_in_quota() -> int:
    """`docker --cpus 1.5` allows 150 ms of CPU time in each 100 ms, which counts as two cores."""
    cores = sys.maxsize
    for folder in _cgroups("cpu"):
        version_1 = _numbers(folder, "cpu.cfs_quota_us") + _numbers(folder, "cpu.cfs_period_us")
        match _numbers(folder, "cpu.max") or version_1:
            case [quota, period] if quota > 0 and period > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and of those above it. Each has limits.

    A container may show only the top folder, and Slurm sets its limits a few levels down.
    """
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # Version 2 names none.
                top, own = _CGROUP_ROOT / (controllers and controller), Path(path.lstrip("/"))
                yield from (top / group for group in (own, *own.parents))


def _numbers(folder: Path, name: str) -> list[int]:
    """The numbers in a file, or none if it is missing or says "max"."""
    try:
        return [int(word) for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []


def hide_false_matmul_warnings() -> None:
    """On an Apple M4, NumPy's `@` warns of overflow and division by zero where there is none.

    See https://github.com/numpy/numpy/issues/28687. This hides only the warnings from our code.
    """
    if sys.platform == "darwin":
        warnings.filterwarnings("ignore", FALSE_MATMUL_WARNING, RuntimeWarning, r"scratchlm\.")


def keep_freed_memory() -> None:
    """Have glibc keep up to 64 MB of freed memory in each heap, for the rest of the process.

    It would otherwise hand a step's arrays back to the system, and fault them in again at the next.
    """
    _tune_allocator(_M_MMAP_THRESHOLD, 32 << 20)  # The most that it allows to come from a heap.
    _tune_allocator(_M_TOP_PAD, 64 << 20)


@contextmanager
def keeping_large_arrays() -> Iterator[None]:
    """The same for arrays of any size, but only within this block, since they may be gigabytes."""
    keep_freed_memory()
    _tune_allocator(_M_ARENA_MAX, 1)  # A new thread's own heap could hold no array over 64 MB.
    _tune_allocator(_M_MMAP_MAX, 0)
    _tune_allocator(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:  # Back to glibc's defaults.
        _tune_allocator(_M_MMAP_MAX, 65536)
        _tune_allocator(_M_TRIM_THRESHOLD, 128 << 10)


def _tune_allocator(option: int, value: int) -> None:
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job now, which the system would otherwise kill later without a word."""
    limit = memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and there is {limit / 1e9:,.1f} GB: {advice}"
        )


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
