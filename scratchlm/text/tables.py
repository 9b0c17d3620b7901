"""The rows of CSV, TSV and Parquet files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from scratchlm.errors import InputError, import_extra
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix
from scratchlm.text.files import (
    DEFAULT_ENCODING,
    QUOTED_CELL,
    Reading,
    file_name,
    open_bytes,
    read_lines,
)

Fields: TypeAlias = dict[str, object]
"""One record: a JSON object, or a table's row under the names of its columns."""

_INSIDE_QUOTES = r'[^"\t]*(?:""[^"\t]*)*'
_OPENS_CELL = re.compile(rf'(?:^|\t)"{_INSIDE_QUOTES}$')
_CONTINUES_CELL = re.compile(_INSIDE_QUOTES)
_CLOSES_CELL = re.compile(rf'{_INSIDE_QUOTES}"(?:\t|$)')
_ROWS_AT_ONCE = 1000


class Row(NamedTuple):
    """A table's row: the number of the line on which it starts, and its cells."""

    line: int
    cells: list[str]


def read_rows(path: PathLike, encoding: str = DEFAULT_ENCODING) -> Iterator[Row]:
    """Every row of a `.csv` file, or of any other file as tab-separated, header included."""
    lines = read_lines(path, encoding)
    return csv_rows(lines, file_name(path)) if format_suffix(path) == ".csv" else tsv_rows(lines)


def csv_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    """Rows whose cells are separated by commas, semicolons or tabs, as the first row's are."""
    lines = iter(lines)
    start = list(islice(lines, _ROWS_AT_ONCE))
    first = QUOTED_CELL.sub("", next(filter(str.strip, start), ""))
    if first.startswith("sep="):  # Excel's way to name the separator.
        start[0] = ""
    csv.field_size_limit(2**31 - 1)
    ended = (f"{line}\n" for line in chain(start, lines))
    reader = csv.reader(
        ended, delimiter=max(",;\t", key=first.count), skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: malformed CSV ({error}): "
            "a quoted cell must end with a quote, and have each quote inside it doubled"
        ) from None


def tsv_rows(lines: Iterable[str]) -> Iterator[Row]:
    """Tab-separated rows. The quotes that a spreadsheet added are undone; other quotes are text.

    A cell in quotes is a spreadsheet's if it holds a doubled quote or a line break, or if the
    file's first rows are all quoted by a spreadsheet's rule.
    """
    rows = (Row(number, text.split("\t")) for number, text in _whole_rows(iter(lines)))
    start = list(islice(rows, _ROWS_AT_ONCE))
    follows_rule = _quoted_by_rule([cell for row in start for cell in row.cells if cell.strip()])
    for row in chain(start, rows):
        for i, cell in enumerate(row.cells):
            if QUOTED_CELL.fullmatch(cell) and (follows_rule or '""' in cell or "\n" in cell):
                row.cells[i] = cell[1:-1].replace('""', '"')
        yield row


def named_rows(header: Row, rows: Iterable[Row], name: str) -> Iterator[tuple[int, Fields]]:
    """The rows below a header, each with its line number. Blank lines are not rows."""
    names = [cell.strip() for cell in header.cells]
    while names and not names[-1]:  # Spreadsheets save the empty columns that were once used.
        names.pop()
    if repeated := [key for key in names if key and names.count(key) > 1]:
        raise InputError(f"{name}, line {header.line}: two columns are named {repeated[0]!r}")
    names = [key or f"column {number}" for number, key in enumerate(names, 1)]
    for line, cells in rows:
        if not any(map(str.strip, cells)) and (len(names) > 1 or not cells):
            continue
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{name}, line {line}: the row has {len(cells)} cells, and the header has "
                f"{len(names)}: look for a separator or a line break inside a cell"
            )
        yield line, dict(zip(names, cells, strict=False))


def parquet_rows(path: PathLike, reading: Reading | None = None) -> Iterator[tuple[int, Fields]]:
    """The rows of a Parquet file, each with its number, counting from 1."""
    parquet = import_extra("pyarrow.parquet", "data")
    with open_bytes(path, reading) as file:
        try:
            table = parquet.ParquetFile(
                file if file.seekable() else io.BytesIO(file.read()),
                buffer_size=1 << 20,
                pre_buffer=False,
            )
            batches = table.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
        except (ValueError, import_extra("pyarrow", "data").ArrowException) as error:
            raise InputError(f"cannot read {path} as Parquet: {error}") from error


def _quoted_by_rule(cells: list[str]) -> bool:
    """Either every cell but the numbers is quoted, or just those with a comma, quote or newline."""
    plain = [cell for cell in cells if not QUOTED_CELL.fullmatch(cell)]
    if all(re.fullmatch(r"[-+.\deE]+", cell) for cell in plain):
        return True
    quoted = [cell[1:-1] for cell in cells if QUOTED_CELL.fullmatch(cell)]
    needs_quotes = re.compile(r'[,"\n]').search
    return all(map(needs_quotes, quoted)) and not any(map(needs_quotes, plain))


def _whole_rows(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Join the lines of a quoted cell. A quote that is not closed before the next tab is text."""
    ahead: deque[str] = deque()
    number = 1
    while (row := ahead.popleft() if ahead else next(lines, None)) is not None:
        last = row
        while '"' in last and _OPENS_CELL.search(last):
            if not ahead:
                for line in islice(lines, _ROWS_AT_ONCE):
                    ahead.append(line)
                    if not _CONTINUES_CELL.fullmatch(line):
                        break
            if not (ahead and (closed := _CLOSES_CELL.match(ahead[-1]))):
                break
            row, last = "\n".join([row, *ahead]), ahead[-1][closed.end() :]
            ahead.clear()
        yield number, row
        number += row.count("\n") + 1
