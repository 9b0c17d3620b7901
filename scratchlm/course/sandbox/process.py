"""A child process that answers requests. It may hang, crash or reply with nonsense."""

import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from scratchlm.course.sandbox.inside import wire
from scratchlm.errors import ScratchlmError

_POLL, _GRACE = 0.1, 0.3
_PATIENCE = 20
"""A child limits its own CPU time. It is killed after this many times as long by the clock."""

_START_SECONDS = 30
_MOST_FILES, _MOST_FILE_BYTES = 1000, 100_000_000
_INHERITED = ("SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Stopped(Exception):
    """The child is gone. `reason` is time, sleep, memory, disk, output, crash or garbled."""

    def __init__(self, reason: str, where: str = "") -> None:
        super().__init__(reason)
        self.reason, self.where = reason, where


class DeadlinePassed(Exception):
    """The time for the whole submission is over."""


class Child:
    """A Python process, in an empty folder of its own and with an almost empty environment.

    After `deadline`, which is a value of `time.monotonic()`, any request raises DeadlinePassed.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        settings: Mapping[str, object],
        environment: Mapping[str, str] | None = None,
        deadline: float = math.inf,
    ) -> None:
        self._deadline = math.inf  # Starting has a limit of its own.
        self._folder = tempfile.TemporaryDirectory(prefix="course-", ignore_cleanup_errors=True)
        variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        variables |= dict.fromkeys(_ONE_THREAD, "1")
        variables |= dict.fromkeys(("HOME", "TMPDIR", "TEMP"), self._folder.name)
        started = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self._folder.name,
            env={**variables, "PYTHONHASHSEED": "0", **(environment or {})},
            start_new_session=True,
        )
        self._process = cast(Any, started)  # Its three pipes are not None.
        self._exchange: threading.Thread | None = None
        self.idled = 0.0
        """The seconds that it slept during the last request, less a grace for our own delays."""
        try:
            self.ask(settings, _START_SECONDS)
        except Stopped as stopped:
            said = self._process.stderr.read().decode(errors="replace").splitlines()
            self.close()
            cause = said[-1] if said else stopped.reason
            raise ScratchlmError(f"the grader could not start a process: {cause}") from stopped
        self._deadline = deadline

    def ask(self, request: Mapping[str, object], seconds: float) -> dict[str, Any]:
        """Send a request that may take this much CPU time. Return the reply, or raise Stopped."""
        self._check_deadline()
        lines: list[bytes] = []
        message = wire.dumps(request)

        def exchange() -> None:  # In a thread, since only POSIX can wait on a pipe with a timeout.
            with suppress(OSError, ValueError):
                self._process.stdin.write(message)
                self._process.stdin.flush()
                lines.append(self._process.stdout.readline(wire.MAX_BYTES))

        self._exchange = threading.Thread(target=exchange, daemon=True)
        self._exchange.start()
        try:
            self._wait(self._exchange, seconds)
            self._check_folder()
            return self._parse(lines[0] if lines else b"")
        except BaseException:
            self._kill()
            raise

    def close(self) -> None:
        """End the process and whatever it started, and remove its folder."""
        self._kill()
        if self._exchange:
            self._exchange.join(1)
        if not (self._exchange and self._exchange.is_alive()):  # Closing would wait for it.
            for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
                with suppress(OSError):
                    pipe.close()
        with suppress(RecursionError):  # The code may have nested thousands of folders.
            self._folder.cleanup()

    def _wait(self, exchange: threading.Thread, seconds: float) -> None:
        latest, asleep = time.monotonic() + _PATIENCE * max(seconds, 1), 0.0
        exchange.join(_POLL)
        while exchange.is_alive():
            self._check_deadline()
            self._check_folder()
            asleep += _POLL * self._is_asleep()
            if asleep > seconds + _GRACE:
                raise Stopped("sleep")
            if time.monotonic() > latest:
                raise Stopped("time")
            exchange.join(_POLL)
        self.idled = max(asleep - _GRACE, 0)

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise DeadlinePassed

    def _check_folder(self) -> None:
        """Stop a child that is filling the disk, or that hides a folder from this count."""
        folders, files, size = [self._folder.name], 0, 0
        while folders:
            try:
                with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        files, size = files + 1, size + entry.stat(follow_symlinks=False).st_size
                        if files > _MOST_FILES or size > _MOST_FILE_BYTES:
                            raise Stopped("disk")
                        folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
            except OSError:
                raise Stopped("disk") from None

    def _is_asleep(self) -> bool:
        """Whether it is sleeping, rather than waiting for a free core. Only Linux tells."""
        try:
            threads = Path(f"/proc/{self._process.pid}/task").glob("*/stat")
            states = {stat.read_bytes().rpartition(b")")[2][1:2] for stat in threads}
        except OSError:
            return False
        return bool(states) and states <= {b"S", b"T"}

    def _parse(self, line: bytes) -> dict[str, Any]:
        if not line:
            self._kill()
            out_of_time = sys.platform != "win32" and self._process.returncode == -signal.SIGXCPU
            raise Stopped("time" if out_of_time else "crash")
        try:
            reply = wire.loads(line)
        except ValueError:
            raise Stopped("garbled") from None
        if not isinstance(reply, dict):
            raise Stopped("garbled")
        if "stopped" in reply:
            raise Stopped(str(reply["stopped"]), str(reply.get("where", ""))[:200])
        return reply

    def _kill(self) -> None:
        if self._process.returncode is None:
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
