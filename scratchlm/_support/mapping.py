"""Arrays that stay in their file. The system reads pages on demand, and processes share them.

An `.npz` is a zip archive. If a member is not compressed, its array lies in the file as it would in
memory, so it can be mapped, provided that it starts at a multiple of its item size.
"""

import math
import mmap
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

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


def release_pages(array: NDArray[Any]) -> None:
    """If an array is mapped, stop counting its file's pages as this process's memory.

    They stay in the system's cache, and come back when they are next used.
    """
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, MappedFile) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def blocks_of(array: NDArray[Any], overlap: int = 0) -> Iterator[NDArray[Any]]:
    """Yield a vector in blocks, so that a pass over a mapped one takes little memory."""
    for start in range(0, len(array), _BLOCK):
        yield array[start : start + _BLOCK + overlap]
        release_pages(array)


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
