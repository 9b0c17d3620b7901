"""Compressed files, whose format is named by their suffix."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from scratchlm._support.writing import PathLike
from scratchlm.errors import import_extra

_FEWEST_BYTES_AT_ONCE, _MOST_BYTES_AT_ONCE = 64, 1 << 14


def opener(path: PathLike) -> Callable[..., IO[Any]]:
    """The `open` that suits a path's suffix, for writing bytes."""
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


def decompressed(file: io.BufferedReader, path: PathLike) -> io.BufferedReader | gzip.GzipFile:
    """A reader of every stream in a compressed file. Damage anywhere is an OSError or EOFError.

    `lzma.open` and `bz2.open` stop in silence at a damaged or padded stream, and `zstandard.open`
    takes a truncated file for a whole one. So these three are read one stream after another.
    """
    match Path(path).suffix.lower():
        case ".gz":
            return gzip.GzipFile(fileobj=file)
        case ".bz2":
            pieces = _pieces(file, bz2.BZ2Decompressor, OSError)
        case ".xz":
            pieces = _pieces(file, lzma.LZMADecompressor, lzma.LZMAError)
        case _:
            zstandard = import_extra("zstandard", "data")
            decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)  # As in long mode.
            pieces = _pieces(file, decompressor.decompressobj, zstandard.ZstdError)
    return io.BufferedReader(_JoinedPieces(pieces))


def _pieces(
    file: IO[bytes], new_stream: Callable[[], Any], damage: type[Exception]
) -> Iterator[bytes]:
    stream, data, size = new_stream(), b"", _FEWEST_BYTES_AT_ONCE
    try:
        while data := data or file.read(size):
            if stream.eof:
                if not (data := data.lstrip(b"\0")):  # Zeros may pad a stream.
                    continue
                stream = new_stream()
            yield (piece := stream.decompress(data))
            data = stream.unused_data
            # Where a few bytes grow to megabytes, few are read, so that memory stays small.
            size = size // 2 if len(piece) > 1 << 20 else size * 2
            size = min(max(size, _FEWEST_BYTES_AT_ONCE), _MOST_BYTES_AT_ONCE)
    except damage as error:
        raise OSError(f"the compressed data is damaged ({error})") from error
    if not stream.eof:
        raise EOFError("the compressed file ends too early")


class _JoinedPieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size


def _open_zstandard(file: PathLike | IO[bytes], mode: str) -> IO[Any]:
    return import_extra("zstandard", "data").open(file, mode, closefd=False)


_OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
COMPRESSED = tuple(_OPENERS)
