"""The child's channel to its parent, and the limits that it puts on itself.

Time is CPU time, so that a busy machine fails nobody. The parent has a clock of its own for a
child that sleeps, or that escapes these limits.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from . import wire

if sys.platform != "win32":
    import resource

_TICK = 0.05
_FILE_BYTES = 16_000_000


class Channel:
    """Requests and replies, on private copies of the pipes, where no `print` can garble them."""

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        self._lock = threading.RLock()

    def open(self) -> None:
        """Tell the parent that all went well so far. Until now, errors go to its pipe."""
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        self.send(wire.dumps({}))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(wire.loads, self._requests)

    def send(self, line: bytes) -> None:
        """Send one line from `wire.dumps`."""
        with self._lock:
            self._replies.write(line)
            self._replies.flush()

    def stop(self, reason: str, where: str = "") -> NoReturn:
        """Say why, and end the process. No `except` in a student's code can catch this."""
        with self._lock:
            self.send(wire.dumps({"stopped": reason, "where": where}))
            os._exit(0)


class Watchdog:
    """Stops the process when a piece of work has used its time or memory.

    `locate` describes what the main thread is doing. `confine` is called just before the
    watchdog's own thread starts, which inherits whatever restrictions it sets.
    """

    def __init__(
        self,
        channel: Channel,
        megabytes: int,
        locate: Callable[[], str] = str,
        confine: Callable[[], None] = lambda: None,
    ) -> None:
        self._channel, self._locate = channel, locate
        self._deadline = math.inf
        self._parent = os.getppid()
        self._most_bytes = _peak_bytes() + megabytes * 1e6
        # The size is read last, to count the thread's memory. By then, /proc may be out of reach.
        with Path("/proc/self/statm" if sys.platform == "linux" else os.devnull).open() as sizes:
            confine()
            threading.Thread(target=self._watch, daemon=True).start()
            if sys.platform == "linux":
                in_use = int(sizes.read().split()[0]) * resource.getpagesize()
                set_limit("RLIMIT_AS", in_use + megabytes * 10**6)
        set_limit("RLIMIT_CORE", 0)
        set_limit("RLIMIT_FSIZE", _FILE_BYTES)

    @contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        """Give the block this much CPU time."""
        self._deadline = time.process_time() + seconds
        # A loop inside C, such as 9**9**9, never lets the thread run. The system ends that one.
        set_limit("RLIMIT_CPU", math.ceil(self._deadline) + 1, final=False)
        try:
            yield
        finally:
            self._deadline = math.inf

    def _watch(self) -> None:
        while os.getppid() == self._parent:
            time.sleep(_TICK)
            with suppress(MemoryError):
                if time.process_time() > self._deadline:
                    self._channel.stop("time", self._locate())
                if _peak_bytes() > self._most_bytes:
                    self._channel.stop("memory", self._locate())
        os._exit(0)


def set_limit(name: str, value: int, *, final: bool = True) -> None:
    """Set one of POSIX's limits, where there is such a thing. A final one cannot be raised."""
    if sys.platform != "win32":
        with suppress(ValueError, OSError):  # There is a tighter one already.
            kind = getattr(resource, name)
            resource.setrlimit(kind, (value, value if final else resource.getrlimit(kind)[1]))


def _peak_bytes() -> int:
    """For macOS, which accepts a limit on address space and then ignores it."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
