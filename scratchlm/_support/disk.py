"""Arrays in temporary files, for work that does not fit in memory.

The system deletes the files when they are closed, so it takes back their room however the process
ends.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scratchlm._support.mapping import MappedFile
from scratchlm._support.writing import PathLike
from scratchlm.errors import OutputError, TooLargeError

_CURE = "free some room, or choose another folder with --temp-dir"


class DiskArray:
    """A vector that grows at its end, and is read a part at a time. Threads may share it."""

    def __init__(self, dtype: DTypeLike, folder: PathLike | None) -> None:
        self.dtype, self.folder, self._length = np.dtype(dtype), folder, 0
        self._lock = threading.Lock()
        with self._reporting():
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    def __len__(self) -> int:
        return self._length

    def append(self, values: NDArray[Any]) -> int:
        """Add values at the end, and return where they start."""
        values = np.ascontiguousarray(values, self.dtype)
        with self._lock, self._reporting():
            start, self._length = self._length, self._length + len(values)
            self._file.seek(start * self.dtype.itemsize)
            self._file.write(values.data)
            self._file.flush()
        return start

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """A copy of `[start:stop]`."""
        return self.gather([start], [min(stop, len(self))])

    def gather(self, starts: Sequence[int], stops: Sequence[int]) -> NDArray[Any]:
        """Several ranges, end to end."""
        values, filled = np.empty(sum(stops) - sum(starts), self.dtype), 0
        with self._lock, self._reporting():
            for start, stop in zip(starts, stops, strict=True):
                part, filled = values[filled : filled + stop - start], filled + stop - start
                self._file.seek(start * self.dtype.itemsize)
                if self._file.readinto(part.data) != part.nbytes:
                    raise OSError("a file is shorter than what was written to it")
        return values

    def mapped(self) -> NDArray[Any]:
        """The whole vector, read-only. It stays on disk, and outlives this object."""
        try:
            return np.ndarray(len(self), self.dtype, MappedFile.of(self._file))
        except OSError as error:
            raise TooLargeError(
                f"cannot map the result into memory ({error.strerror}): "
                "raise ulimit -v, or choose another folder with --temp-dir"
            ) from error

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where, cause = self.folder or tempfile.gettempdir(), error.strerror or error
            raise OutputError(f"cannot use temporary files in {where}: {cause}; {_CURE}") from error


def require_disk(needed: float, folder: PathLike | None, what: str) -> None:
    """Refuse a job now, which would otherwise fill the disk much later."""
    folder = folder or tempfile.gettempdir()
    if needed > (free := shutil.disk_usage(folder).free):
        raise OutputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of temporary files, "
            f"and {folder} has {free / 1e9:,.1f} GB: {_CURE}"
        )


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails to flush what nobody needs.
        file.close()
