"""Finding a user's files, and reading their lines: plain, compressed, or standard input."""

import codecs
import io
import lzma
import os
import re
import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, TextIO, TypeAlias

from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix, opener as opener

Paths: TypeAlias = PathLike | Iterable[PathLike]
"""One file or folder, or several. `-` is standard input."""

DEFAULT_ENCODING = "utf-8-sig"
"""UTF-8, with or without the byte-order mark that Windows programs write."""

FORMATS = ("text", "jsonl", "json", "csv", "tsv", "parquet")

QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
"""A cell as a spreadsheet quotes it, with any quote inside it doubled."""

_HEAD_BYTES = 4096
# What often lies beside text files, and may start with no NUL byte.
_NOT_TEXT = re.compile(r".*\.(npz|zip|pdf|docx?|xlsx?|pptx?|png|jpe?g|gif|db)|desktop\.ini", re.I)


@dataclass
class Reading:
    """What a reader knows of a file besides its text. It is kept up to date as the file is read."""

    file: IO[bytes] | None = None
    ends_with_newline: bool = False

    def position(self) -> int:
        """How many bytes have been read from the disk. It is 0 for a pipe or a closed file."""
        if self.file is None or self.file.closed:
            return 0
        try:
            return os.lseek(self.file.fileno(), 0, os.SEEK_CUR)
        except OSError:
            return 0


def file_name(path: PathLike) -> str:
    """What messages call a file."""
    return "standard input" if path == "-" else os.fspath(path)


def list_files(paths: Paths, encoding: str = DEFAULT_ENCODING) -> list[PathLike]:
    """The paths in order, with each folder replaced by its files at any depth, sorted by name.

    In a folder, hidden files and links to folders are left out. So are binary files, with a
    warning. Parquet does not count as binary.
    """
    files: list[PathLike] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        is_folder = path != "-" and Path(path).is_dir()
        files += _text_files(Path(path), encoding) if is_folder else [path]
    return files


def read_lines(
    path: PathLike,
    encoding: str = DEFAULT_ENCODING,
    reading: Reading | None = None,
    *,
    errors: str = "strict",
) -> Iterator[str]:
    """Yield a file's lines without their ends. `-` is standard input.

    Lines end at LF or CRLF, as `wc -l` counts them, and a carriage return inside one becomes a
    space. In a file that this would leave as a single line, each carriage return ends a line.
    """
    name, has_warned, line = file_name(path), False, ""
    with open_text(path, encoding, reading, errors=errors) as file:
        for number, line in enumerate(_lines(file), 1):
            text = line.rstrip("\r\n")
            if "\0" in text:
                raise InputError(f"{name} is binary, not text: line {number} has a NUL")
            if "\r" in text and not has_warned:
                message = f"{name}, line {number}: a carriage return was read as a space"
                warnings.warn(message, ScratchlmWarning, stacklevel=2)
                has_warned = True
            # A byte-order mark also starts each part of files that were joined with `cat`.
            yield text.replace("\r", " ").removeprefix("\ufeff")
    if reading:
        reading.ends_with_newline = line.endswith("\n")


@contextmanager
def open_text(
    path: PathLike,
    encoding: str = DEFAULT_ENCODING,
    reading: Reading | None = None,
    *,
    errors: str = "strict",
    newline: str | None = "\n",
) -> Iterator[TextIO]:
    """Open, decompress and decode a file. Refuse one that is binary, or in another encoding."""
    with open_bytes(path, reading) as binary:
        try:
            _refuse_binary(_head(binary), file_name(path), encoding)
            with io.TextIOWrapper(binary, encoding, errors, newline) as file:
                yield file
        except UnicodeError as error:
            raise InputError(
                f"{file_name(path)} is not {encoding.removesuffix('-sig')} text: "
                "pass --encoding, such as cp1252 or utf-16"
            ) from error


def split_lines(text: str) -> list[str]:
    """Cut a string into lines just as `read_lines` cuts a file."""
    if "\r" not in text:
        return text.removesuffix("\n").split("\n") if text else []
    lines = _lines(io.StringIO(text, newline="\n"))
    return [line.rstrip("\r\n").replace("\r", " ") for line in lines]


@contextmanager
def open_bytes(path: PathLike, reading: Reading | None = None) -> Iterator[IO[bytes]]:
    """Open and decompress a file. Any failure to read it becomes an error that names it."""
    try:
        source = sys.stdin.fileno() if path == "-" else path
        options = {"closefd": False} if path == "-" else {}
        with opener(path)(source, "rb", **options) as file:
            if reading:
                reading.file = file
            yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {file_name(path)}: {reason}") from error


def _lines(lines: Iterator[str]) -> Iterator[str]:
    """The given lines or, if there is just one, its parts between carriage returns."""
    start = list(islice(lines, 1))
    if start and "\r" in start[0].rstrip("\r\n"):
        start += islice(lines, 1)
        if len(start) == 1:
            return io.StringIO(start[0], newline=None)
    return chain(start, lines)


def _head(file: IO[bytes]) -> bytes:
    """The first bytes, which stay to be read."""
    return file.peek(_HEAD_BYTES)[:_HEAD_BYTES]  # type: ignore[attr-defined]


def _is_binary(head: bytes, encoding: str) -> bool:
    """No text has a NUL byte, unless its encoding is UTF-16 or UTF-32."""
    try:
        is_wide = b"\0" in "a".encode(encoding)
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown: try utf-8, cp1252, utf-16") from error
    is_wide = is_wide or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return head.startswith(b"%PDF-") or (b"\0" in head and not is_wide)


def _refuse_binary(head: bytes, name: str, encoding: str) -> None:
    if head.startswith(b"mmap lm "):
        raise InputError(f"{name} is a KenLM binary: use the ARPA file that it was built from")
    if _is_binary(head, encoding):
        raise InputError(
            f"{name} is binary, not text: save it as plain text. If it is compressed, end its "
            "name in .gz, .bz2, .xz or .zst. If it is UTF-16 text, pass --encoding utf-16"
        )


def _text_files(folder: Path, encoding: str) -> list[Path]:
    files: list[Path] = []
    skipped: list[Path] = []
    for path in sorted(_visible_files(folder), key=Path.as_posix):
        (files if _holds_text(path, encoding) else skipped).append(path)
    if not files:
        raise InputError(f"{folder} has no text files: save the documents as plain text")
    if skipped:
        message = f"left out {len(skipped)} of the files as binary, not text, such as {skipped[0]}"
        warnings.warn(message, ScratchlmWarning, stacklevel=3)
    return files


def _holds_text(path: Path, encoding: str) -> bool:
    if _NOT_TEXT.fullmatch(path.name):
        return False
    with open_bytes(path) as file:
        return format_suffix(path) == ".parquet" or not _is_binary(_head(file), encoding)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, this fails on a folder that it may not read, and never enters `.git`."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _visible_files(path)
