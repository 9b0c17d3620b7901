"""What this machine can offer: cores and memory."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from scratchlm.errors import TooLargeError

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # From malloc.h.


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> float:
    """Bytes that this process may use: the least of the RAM, a container's cap and `ulimit -v`.

    Windows refuses an allocation instead of killing the process later, so it needs no estimate.
    """
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for cap in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", cap).read_text()))
    return min(limit for limit in limits if limit > 0)


def keep_freed_memory() -> None:
    """Have glibc keep up to 64 MB of freed memory in each heap, for the rest of the process.

    It would otherwise hand a step's arrays back to the system, and fault them in again at the next.
    """
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The most that it allows to come from a heap.
        mallopt(_M_TOP_PAD, 64 << 20)


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a job now, which the system would otherwise kill later without a word."""
    limit = memory_limit()
    if needed > limit:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and there is {limit / 1e9:,.1f} GB: {advice}"
        )
