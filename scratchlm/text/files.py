"""Reading a user's text file: plain, compressed, or standard input."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from scratchlm.errors import InputError
from scratchlm.storage import PathLike

DEFAULT_ENCODING = "utf-8-sig"
"""UTF-8, with or without the byte-order mark that Windows programs write."""

QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
"""A cell as a spreadsheet quotes it, with any quote inside it doubled."""

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def opener(path: PathLike) -> Callable[..., IO[Any]]:
    """The `open` that suits a path's suffix, for reading or for writing."""
    return _OPENERS.get(Path(path).suffix.lower(), open)


def read_lines(path: PathLike, encoding: str = DEFAULT_ENCODING) -> Iterator[str]:
    """Yield a file's lines without their ends (LF, CRLF or CR). `-` is standard input."""
    name = "standard input" if path == "-" else path
    try:
        source = sys.stdin.fileno() if path == "-" else path
        options = {"closefd": False} if path == "-" else {}
        with opener(path)(source, "rt", encoding=encoding, **options) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise InputError(
                        f"{name} is binary, not text (line {number} has a NUL byte): "
                        "if it is UTF-16 text, pass --encoding utf-16"
                    )
                # A byte-order mark also starts each part of files that were joined with `cat`.
                yield line.removesuffix("\n").removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding.removesuffix('-sig')} text: if it is text, name its "
            "encoding with --encoding, such as cp1252 or utf-16"
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown: try utf-8, cp1252, utf-16") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


def split_lines(text: str) -> list[str]:
    """Cut a string into lines just as `read_lines` cuts a file."""
    return [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
