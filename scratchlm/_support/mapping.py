"""Arrays that stay in their file. The system reads pages on demand, and processes share them.

The file is a model's `.npz`, or a temporary one for work that does not fit in memory. The system
deletes a temporary file when it is closed, so it takes back the room however the process ends.
"""

import io
import math
import mmap
import pickle
import shutil
import struct
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import IO, Any, TypeAlias, TypeVar
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from scratchlm._support.arrays import Ids
from scratchlm._support.writing import PathLike
from scratchlm.errors import OutputError, TooLargeError, option

Item = TypeVar("Item")

_MOST_BYTES_IN_MEMORY = 1 << 24
_ALIGNMENT = 64
"""NumPy pads the header of an `.npy` to a multiple of this."""
_BLOCK = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")
"""What precedes a zip member's name and extra fields. It ends with their two lengths."""
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = 0xD935


class MappedFile(mmap.mmap):
    """A whole file, read-only. It stays mapped for as long as any array uses it."""

    @classmethod
    def of(cls, file: IO[bytes]) -> "MappedFile":
        """Map an open file, which may then be closed."""
        return cls(file.fileno(), 0, access=mmap.ACCESS_READ)


def release_pages(array: object) -> None:
    """If an array is mapped, stop counting its file's pages as this process's memory.

    They stay in the system's cache, and come back when they are next used.
    """
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, MappedFile) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


class Ranges:
    """Parts of a vector, end to end, with no copy. Part i is `vector[starts[i] : stops[i]]`."""

    def __init__(self, vector: "Vector", starts: ArrayLike, stops: ArrayLike) -> None:
        self.vector = vector
        self.dtype: np.dtype[Any] = vector.dtype
        self._ends = np.cumsum(np.subtract(stops, starts))
        self._shifts = stops - self._ends

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, positions: Ids | slice) -> NDArray[Any]:
        if isinstance(positions, slice):
            positions = np.arange(*positions.indices(len(self)))
        parts = self._ends.searchsorted(positions, side="right")
        return gather(self.vector, positions + self._shifts[parts])


Vector: TypeAlias = NDArray[Any] | Ranges


def gather(vector: Vector, positions: Ids | slice) -> NDArray[Any]:
    """A copy of `vector[positions]`. None of a mapped vector stays in this process's memory."""
    values = np.array(vector[positions])
    release_pages(vector)
    return values


def blocks_of(array: Vector, overlap: int = 0) -> Iterator[NDArray[Any]]:
    """Yield a vector in blocks, so that a pass over a mapped one takes little memory."""
    for start in range(0, len(array), _BLOCK):
        yield array[start : start + _BLOCK + overlap]
        release_pages(array)


# An `.npz` is a zip archive. If a member is not compressed, its array lies in the file as it would
# in memory, so it can be mapped, provided that it starts at a multiple of its item size.


def write_aligned(archive: ZipFile, position: int, info: ZipInfo, array: NDArray[Any]) -> None:
    """Add an array to an archive that is `position` bytes long, so that it can be mapped."""
    start = position + _LOCAL_HEADER.size + len(info.filename.encode()) + _ZIP64_FIELD_BYTES + 4
    padding = -start % _ALIGNMENT
    info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    array = np.asarray(array, order="C")
    with archive.open(info, "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(
            member, np.lib.format.header_data_from_array_1_0(array)
        )
        for block in blocks_of(array.reshape(-1)):
            member.write(block.view(np.uint8).data)


def map_member(archive: ZipFile, name: str, mapped: MappedFile) -> NDArray[Any] | None:
    """The array in a member, once its checksum is right, or None if it has to be read instead."""
    info = archive.getinfo(name)
    with archive.open(info) as member:
        if info.compress_type != ZIP_STORED or np.lib.format.read_magic(member) != (1, 0):
            return None
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        header_bytes = member.tell()
    lengths = _LOCAL_HEADER.unpack_from(mapped, info.header_offset)
    start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
    if is_fortran or dtype.kind not in "iuf" or (start + header_bytes) % dtype.itemsize:
        return None
    checksum = 0
    for block in blocks_of(np.ndarray(info.file_size, np.uint8, mapped, start)):
        checksum = zlib.crc32(block.data, checksum)
    if checksum != info.CRC or header_bytes + math.prod(shape) * dtype.itemsize != info.file_size:
        raise BadZipFile(f"Bad CRC-32 or length for file {name!r}")
    return np.ndarray(shape, dtype, mapped, start + header_bytes)


class DiskArray:
    """A vector that grows at its end, and is read a part at a time. Threads may share it.

    It is in a temporary file in `folder`. With `once_long`, it starts in memory.
    """

    def __init__(self, dtype: DTypeLike, folder: PathLike | None, once_long: bool = False) -> None:
        self.dtype, self.folder, self._length = np.dtype(dtype), folder, 0
        self._room = _MOST_BYTES_IN_MEMORY if once_long else 0
        self._file: io.BytesIO | io.BufferedRandom = io.BytesIO()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._length

    def append(self, values: ArrayLike) -> int:
        """Add values at the end, and return where they start."""
        values = np.ascontiguousarray(values, self.dtype)
        with self._lock, reporting_disk_errors(self.folder):
            start, self._length = self._length, self._length + len(values)
            is_long = self._length * self.dtype.itemsize > self._room
            if is_long and isinstance(memory := self._file, io.BytesIO):
                self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
                self._file.write(memory.getvalue())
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
        with self._lock, reporting_disk_errors(self.folder):
            for start, stop in zip(starts, stops, strict=True):
                part, filled = values[filled : filled + stop - start], filled + stop - start
                self._file.seek(start * self.dtype.itemsize)
                if self._file.readinto(part.data) != part.nbytes:
                    raise OSError("a file is shorter than what was written to it")
        return values

    def finished(self) -> NDArray[Any]:
        """The whole vector, which outlives this object. A file is mapped read-only."""
        if isinstance(self._file, io.BytesIO):
            return self.read(0, len(self))
        try:
            return np.ndarray(len(self), self.dtype, MappedFile.of(self._file))
        except OSError as error:
            raise TooLargeError(
                f"cannot map the result into memory ({error.strerror}): "
                f"raise ulimit -v, or choose another folder with {option('temp_dir')}"
            ) from error


def joined(blocks: Iterable[ArrayLike], dtype: DTypeLike, folder: PathLike | None) -> NDArray[Any]:
    """`np.concatenate`, with a long result mapped from a temporary file."""
    vector = DiskArray(dtype, folder, once_long=True)
    for block in blocks:
        vector.append(block)
    return vector.finished()


def read_twice(items: Iterator[Item], folder: PathLike | None) -> tuple[Iterator[Item], ...]:
    """`itertools.tee` for two passes in turn. What the first has read waits in a temporary file."""
    kept, edges = DiskArray(np.uint8, folder, once_long=True), [0]

    def first_pass() -> Iterator[Item]:
        for item in items:
            kept.append(np.frombuffer(pickle.dumps(item), np.uint8))
            edges.append(len(kept))
            yield item

    def second_pass() -> Iterator[Item]:
        yield from (pickle.loads(kept.read(start, stop).data) for start, stop in pairwise(edges))
        yield from items

    return first_pass(), second_pass()


@contextmanager
def reporting_disk_errors(folder: PathLike | None) -> Iterator[None]:
    """A block in which a failure to use a temporary file becomes an error that names the folder."""
    try:
        yield
    except OSError as error:
        where, cause = folder or tempfile.gettempdir(), error.strerror or error
        raise OutputError(f"cannot use temporary files in {where}: {cause}; {_cure()}") from error


def require_disk(needed: float, folder: PathLike | None, what: str) -> None:
    """Refuse a job now, which would otherwise fill the disk much later."""
    folder = folder or tempfile.gettempdir()
    if needed > (free := shutil.disk_usage(folder).free):
        raise OutputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of temporary files, "
            f"and {folder} has {free / 1e9:,.1f} GB: {_cure()}"
        )


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails to flush what nobody needs.
        file.close()


def _cure() -> str:
    return f"free some room, or choose another folder with {option('temp_dir')}"
