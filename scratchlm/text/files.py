"""Finding a user's files, and reading their lines: plain, compressed, or standard input."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, TextIO, TypeAlias, cast

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option, warn
from scratchlm.text.compression import COMPRESSED, decompressed, format_suffix

Paths: TypeAlias = PathLike | Iterable[PathLike]
"""One file or folder, or several. `-` is standard input."""

DEFAULT_ENCODING = "utf-8-sig"
"""UTF-8, with or without the byte-order mark that Windows programs write."""

FORMATS = ("text", "jsonl", "json", "csv", "tsv", "parquet")

MAX_LINE = 128_000_000
"""In characters. The corpus text8 is one line of 100 million."""

_RECORD_SUFFIX = re.compile(rf"\.(jsonl?|ndjson|csv|tsv|parquet)({'|'.join(COMPRESSED)})?$")
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e)(\.(md|txt|rst))?|(dataset_infos?|state)\.json|desktop\.ini", re.I
)
_NOT_TEXT = re.compile(
    r"\.(np[yz]|arpa|vec|safetensors|gguf|py[cd]|db|zip|tar|pdf|docx?|xlsx?|pptx?|od[tsp]|epub"
    r"|png|jpe?g|gif|webp|heic|ico|mp[34]|wav|mov|crc|md5|sha256)"
)


@dataclass
class Reading:
    """What a reader knows of a file besides its text. It is kept up to date as the file is read."""

    file: IO[bytes] | None = None
    ends_with_newline: bool = False

    def position(self) -> int:
        """How many bytes have been read from the disk. It is 0 for a pipe or a closed file."""
        file = self.file
        return file.tell() if file and not file.closed and file.seekable() else 0


def file_name(path: PathLike) -> str:
    """What messages call a file."""
    return "standard input" if path == "-" else os.fspath(path)


def named_format(path: PathLike) -> str | None:
    """The format of records that a file's suffix names, if it names one."""
    named = _RECORD_SUFFIX.search(Path(path).name.lower())
    return named[1].replace("ndjson", "jsonl") if named else None


def list_files(paths: Paths) -> list[PathLike]:
    """The paths in order, with each folder replaced by its data at any depth, sorted by name."""
    files: list[PathLike] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        files += _data_files(Path(path)) if path != "-" and Path(path).is_dir() else [path]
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
    return map(without_end, lines_with_ends(path, encoding, reading, errors=errors))


def lines_with_ends(
    path: PathLike,
    encoding: str,
    reading: Reading | None = None,
    *,
    errors: str = "strict",
    newline: str = "\n",
) -> Iterator[str]:
    """A file's lines as they are. No more than `MAX_LINE` characters of one are ever read."""
    name, line = file_name(path), ""
    with open_text(path, encoding, reading, errors=errors, newline=newline) as file:
        for number, line in enumerate(_lines(iter(partial(file.readline, MAX_LINE + 1), "")), 1):
            if len(line) > MAX_LINE:
                raise InputError(
                    f"{name}, line {number}: a line may have {MAX_LINE:,} characters at most: "
                    "break it into shorter lines"
                )
            if "\0" in line:
                raise InputError(f"{name} is binary, not text: line {number} has a NUL")
            # A byte-order mark also starts each part of files that were joined with `cat`.
            yield line.removeprefix("\ufeff")
    if reading:
        reading.ends_with_newline = line.endswith(("\n", "\r"))


def without_end(line: str) -> str:
    """A line's text, in which a carriage return counts as a space."""
    return line.rstrip("\r\n").replace("\r", " ")


def split_lines(text: str) -> list[str]:
    """Cut a string into lines just as `read_lines` cuts a file."""
    if "\r" not in text:
        return text.removesuffix("\n").split("\n") if text else []
    return list(map(without_end, _lines(io.StringIO(text, newline="\n"))))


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
            _refuse_binary(binary.peek(4096), file_name(path), encoding)
            with io.TextIOWrapper(binary, encoding, errors, newline) as file:
                yield file
        except UnicodeError as error:
            raise InputError(
                f"{file_name(path)} is not {encoding.removesuffix('-sig')} text: "
                f"pass {option('encoding')}, such as cp1252 or utf-16"
            ) from error


@contextmanager
def open_bytes(path: PathLike, reading: Reading | None = None) -> Iterator[io.BufferedReader]:
    """Open and decompress a file. Any failure to read it becomes an error that names it."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            if reading:
                reading.file = file
            is_compressed = Path(path).suffix.lower() in COMPRESSED
            yield cast(io.BufferedReader, decompressed(file, path) if is_compressed else file)
    except (OSError, EOFError, zlib.error) as error:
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


def _refuse_binary(head: bytes, name: str, encoding: str) -> None:
    try:
        allows_nul = b"\0" in "a".encode(encoding)
    except LookupError as error:
        cure = "try utf-8, cp1252 or utf-16"
        raise InputError(f"{option('encoding', encoding)} is unknown: {cure}") from error
    if head.startswith(b"mmap lm "):
        raise InputError(f"{name} is a KenLM binary: use the ARPA file that it was built from")
    if head.startswith(b"%PDF-") or (b"\0" in head and not allows_nul):
        raise InputError(
            f"{name} is binary, not text: save it as plain text. If it is compressed, end its name "
            f"in .gz, .bz2, .xz or .zst. If it is UTF-16 text, pass {option('encoding', 'utf-16')}"
        )


def _data_files(folder: Path) -> list[Path]:
    """A folder's files, without those that describe its data or were made from it."""
    found = sorted(_visible_files(folder), key=Path.as_posix)
    data = [path for path in found if not _ABOUT_THE_DATA.fullmatch(path.name)]
    if not any(path.suffix in (".md", ".rst") for path in data) or any(map(named_format, data)):
        found = data  # Otherwise, a README is one page among others.
    texts = [path for path in found if not _NOT_TEXT.fullmatch(format_suffix(path))]
    files = [path for path in texts if not _holds_scores(path)] or texts
    if not files:
        raise InputError(f"{folder} has no text files: save the documents as plain text")
    if others := sorted({*found} - {*files}):
        message = f"left out {len(others)} of the files as not text or as earlier output"
        warn(f"{message}, such as {others[0]}")
    return files


def _holds_scores(path: Path) -> bool:
    """Whether `score` wrote this file, or the shell has just made it empty for `score` to write."""
    if named_format(path) in (None, "parquet"):
        return False
    with open_bytes(path) as file:
        first = file.readline(1 << 25)
    return not first or all(name in first for name in (b"log_prob", b"oov", b"bits_per_byte"))


def _visible_files(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, this fails on a folder that it may not read, and never enters `.git`."""
    for path in folder.iterdir():
        if path.name.startswith((".", "_")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _visible_files(path)
