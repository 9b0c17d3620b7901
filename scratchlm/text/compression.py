"""Compressed files, whose format is named by their suffix."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from scratchlm.errors import import_extra
from scratchlm.storage import PathLike


def opener(path: PathLike) -> Callable[..., IO[Any]]:
    """The `open` that suits a path's suffix, for reading or for writing bytes."""
    return _OPENERS.get(Path(path).suffix.lower(), open)


def format_suffix(path: PathLike) -> str:
    """The suffix under any compression, in lower case: `.csv` for `a.CSV.gz`."""
    return (Path(path) if opener(path) is open else Path(Path(path).stem)).suffix.lower()


def compress(data: bytes, path: PathLike) -> bytes:
    """Compress as a path's suffix says. Such pieces, joined end to end, are one valid file."""
    if opener(path) is gzip.open:  # Level 1 is several times faster than the usual 6.
        return gzip.compress(data, compresslevel=1, mtime=0)
    if opener(path) is open:
        return data
    piece = io.BytesIO()
    with opener(path)(piece, "wb") as file:
        file.write(data)
    return piece.getvalue()


def _open_zstandard(file: PathLike | IO[bytes], mode: str = "rb") -> IO[Any]:
    zstandard = import_extra("zstandard", "data")
    if mode == "rb" and not isinstance(file, IO | io.IOBase):
        return io.BufferedReader(_ZstandardReader(Path(file).open("rb")))
    return zstandard.open(file, mode, closefd=False)


class _ZstandardReader(io.RawIOBase):
    """`zstandard.open` takes a truncated file for a whole one. This raises an error instead."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._pieces, self._piece = file, _zstandard_pieces(file), memoryview(b"")

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(next(filter(None, self._pieces), b""))
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


def _zstandard_pieces(file: IO[bytes]) -> Iterator[bytes]:
    zstandard = import_extra("zstandard", "data")
    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)  # As `zstd --long=31`.
    frame = decompressor.decompressobj()
    data = b""
    try:
        while data := data or file.read(1 << 14):
            frame = decompressor.decompressobj() if frame.eof else frame
            yield frame.decompress(data)
            data = frame.unused_data
    except zstandard.ZstdError as error:
        raise OSError(str(error)) from error
    if not frame.eof:
        raise EOFError("the compressed file ends too early")


_OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
