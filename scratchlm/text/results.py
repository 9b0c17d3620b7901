"""Writing results, a record at a time, as JSON Lines or CSV."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from scratchlm._support.writing import PathLike, check_writable, replacing
from scratchlm.errors import OutputError
from scratchlm.text.compression import compress, format_suffix, opener
from scratchlm.text.fields import parse_number
from scratchlm.text.files import named_format
from scratchlm.text.json_lines import to_json

_FORMULA = re.compile(r"(?s)\s*[-=+@].*\w")


def check_results_name(output: PathLike) -> None:
    """Fail before the work if the writing would fail after it."""
    if format_suffix(output) and named_format(output) not in ("json", "jsonl", "csv"):
        raise OutputError(
            f"results are written as JSON Lines or CSV, which the name {output} does not say: "
            "end it in .jsonl or .csv, and then in .gz, .bz2, .xz or .zst if you wish"
        )
    check_writable(output)
    compress(b"", output)  # Its library may be missing.


def packed(lines: str, output: PathLike | None) -> bytes:
    """Lines of JSON, ready for `writing_results`. Any thread may compress them."""
    # A file's name may have a lone surrogate. That has no UTF-8, but its escape is valid JSON.
    data = lines.encode(errors="backslashreplace")
    return data if output is None or named_format(output) == "csv" else compress(data, output)


@contextmanager
def writing_results(output: PathLike) -> Iterator[Callable[[bytes], object]]:
    """A function that takes `packed` lines. The output is replaced only when it is complete."""
    with replacing(output) as file:
        if named_format(output) != "csv":
            yield file.write
            return
        with tempfile.TemporaryFile() as lines:  # The header needs every record's names.
            yield lines.write
            is_plain = opener(output) is open
            _write_csv(lines, file if is_plain else (stream := opener(output)(file, "wb")))
            if not is_plain:
                stream.close()


def _write_csv(lines: IO[bytes], file: IO[bytes]) -> None:
    lines.seek(0)
    names = list({name: None for line in lines for name in json.loads(line)})
    lines.seek(0)
    # Without the byte-order mark, Excel garbles accents.
    text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, map(json.loads(line).get, names)) for line in lines)
    text.detach()


def _cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if not isinstance(value, str):
        return "" if value is None else to_json(value)
    return f"'{value}" if _FORMULA.match(value) and parse_number(value) is None else value
