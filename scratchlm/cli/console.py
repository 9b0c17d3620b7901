"""The standard streams, and the one place where an error becomes a line of text."""

import errno
import io
import logging
import os
import signal
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import NoReturn, TextIO, cast

from scratchlm.cli.parser import flag
from scratchlm.errors import ScratchlmError, spelling_options


class Terminated(KeyboardInterrupt):
    """SIGTERM, which `kill`, `timeout` and job schedulers send. It cleans up as Ctrl-C does."""


def run_and_report(command: Callable[[], int | None]) -> int:
    """Run a command, print its warnings and any error that a user can cause, return its status."""
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):  # What we print, we must be able to read back.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    stderr = cast(TextIO, _NeverFails(sys.stderr))
    with redirect_stderr(stderr), warnings.catch_warnings(), spelling_options(flag):
        log = logging.getLogger("scratchlm")
        log.handlers = [logging.StreamHandler()]
        log.setLevel(logging.INFO)
        warnings.showwarning = _show_warning
        try:
            return _run(command)
        finally:
            try:
                sys.stdout.flush()
            except OSError:
                _discard(sys.stdout)


def _run(command: Callable[[], int | None]) -> int:
    try:
        with _catching_sigterm():
            status = command()
        sys.stdout.flush()
        return status or 0
    except Terminated:
        return _fail("terminated", 143)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (ScratchlmError, OSError) as error:
        if _is_closed_pipe(error):  # The reader, such as `head`, has had enough.
            return 0
        return _fail(f"error: {error}")
    except MemoryError:
        return _fail("error: out of memory: use a smaller model, batch or text")
    except RuntimeError as error:
        if "can't start new thread" not in str(error):  # Python has no type for this.
            raise
        return _fail(
            "error: the system will not start so many threads: "
            "pass a smaller --threads, or set OMP_NUM_THREADS=1"
        )


@contextmanager
def _catching_sigterm() -> Iterator[None]:
    def terminate(number: int, frame: object) -> NoReturn:
        raise Terminated

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _NeverFails:
    """Standard error, for a job that must go on when nobody is reading about its progress."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _discard(self._stream)
        return len(text)

    def flush(self) -> None:
        """Each write has been flushed already."""

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def _open_closed_streams() -> None:
    """After `>&-`, a stream is None, and the next file to be opened would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115


def _discard(stream: TextIO) -> None:
    """Send a broken stream to the null device, or Python would complain of it again on exit."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and type(error) is OSError and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)


def _show_warning(message: Warning | str, *where: object, **_: object) -> None:
    logging.getLogger("scratchlm").warning("warning: %s", message)


def _fail(message: str, status: int = 1) -> int:
    print("scratchlm:", " ".join(message.splitlines()), file=sys.stderr)
    return status
