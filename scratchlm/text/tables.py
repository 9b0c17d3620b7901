"""Tables as people and spreadsheets save them: the separator, the header, and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain, islice, takewhile, tee
from typing import NamedTuple

from scratchlm.errors import InputError, option
from scratchlm.text.fields import (
    MAX_RECORD,
    Column,
    Record,
    find_field,
    listed,
    names_of,
    no_such_field,
    without_blank_end,
)

MAX_COLUMNS = 20_000
"""Excel has 16,384."""

FIRST_ROWS = 30
"""How many rows are searched for the header. Blank ones do not count."""

_TOTALS = re.compile(r"\s*((Grand |Sub)?[Tt]otals?|(GRAND )?TOTALS?|Sum|SUM|Average|Mean):?\s*")
_ONE_WORD = re.compile(r"[^\W\d]{2,}")
_USUAL_NAME = re.compile(
    r"(?i)(\w+[ _])?(id|text|title|label|word|count|score|source|target|src|tgt|trg|input|output"
    r"|sentence|translation|question|answer|english|german|french|spanish"
    r"|en|de|fr|es|it|pt|nl|ru|zh|ja|ar|cs)[ _]?\d?"
)


class Row(NamedTuple):
    """A table's row: the number of the line on which it starts, and its cells."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not blank, without the spaces around them."""
        return list(filter(None, map(str.strip, self.cells)))


def split_rows(lines: Iterable[str], separator: str, name: str, words: int = 0) -> Iterator[Row]:
    """Cut lines, which have their ends, into rows. A space makes at most `words` cells."""
    csv.field_size_limit(MAX_RECORD)
    rows = _tsv_rows(iter(lines)) if separator == "\t" else _csv_rows(lines, separator, name)
    if separator == " ":
        rows = (Row(n, line.strip().split(None, words - 1)) for n, line in enumerate(lines, 1))
    for row in rows:
        if len(row.cells) > MAX_COLUMNS:
            limit = f"a table may have {MAX_COLUMNS:,} columns at most"
            raise InputError(f"{name}, line {row.line}: {limit}: delete those that are not needed")
        yield row


def first_rows(lines: Sequence[str], separator: str, words: int = 0) -> list[Row]:
    """The rows of a file's first lines, as far as this separator makes sense of them."""
    rows = []
    with suppress(InputError):
        for row in split_rows(lines, separator, "", words):
            rows.append(row)
    return rows


def choose_separator(
    lines: Sequence[str], separators: str, columns: Sequence[Column], words: int
) -> str:
    """The separator that shows the header, or else gives the most rows one width.

    With `words`, spaces are the separator if no other one fits half of the rows.
    """

    def fit(separator: str) -> tuple[int, int]:
        rows = first_rows(lines, separator)
        widths = Counter(len(row.cells) for row in rows if row.filled)
        if header := find_header(rows, columns):
            return len(header.cells), widths[len(header.cells)]
        if words and separator != "\t":  # A comma after the first word may be part of a text.
            widths = Counter(len(c) for _, c in rows if c and len(c[0].split()) == 1)
        return 0, max((count for width, count in widths.items() if width > 1), default=0)

    best = max(separators, key=fit)
    return " " if words and fit(best) < (0, sum(map(bool, map(str.strip, lines))) / 2) else best


def find_header(rows: Sequence[Row], columns: Sequence[Column]) -> Row | None:
    """The first row that names every column, if the rows above it can be a title.

    They can if they are narrower or are set off by an empty row, or if this row has nothing but
    usual names. So a cell that happens to say "text" cannot turn the data above it into a title.
    """
    names = [tuple(n for n in names_of(column) if not n.isdecimal()) for column in columns]
    if not all(names):  # A number is a position, unless the header is 0, 1, … as pandas writes it.
        is_pandas = rows and rows[0].filled == list(map(str, range(max(len(rows[0].filled), 2))))
        return rows[0] if is_pandas else None
    widest = 0
    for row in rows:
        filled = row.filled
        is_title_above = widest < max(len(filled), 2 * needs_header(columns))
        is_usual = len(filled) > 1 and all(map(_USUAL_NAME.fullmatch, filled))
        if (is_title_above or is_usual) and all(find_field(n, tuple(filled)) for n in names):
            return row
        widest = max(widest, len(filled) * (not filled[0].startswith("#"))) if filled else 0
    return None


def needs_header(columns: Sequence[Column]) -> bool:
    """Whether a column can be found only by name."""
    return not all(names_of(column)[-1].isdecimal() for column in columns)


def table_records(
    rows: Iterator[Row], name: str, columns: Sequence[Column], *, starts_with_data: bool
) -> Iterator[Record]:
    """The rows below the header, without empty ones and without a row of totals.

    If no header has the columns, they are numbered. A first row that looks like a header is then an
    error, unless the caller says that the table `starts_with_data`.
    """
    start = [row for _ in range(FIRST_ROWS) for row in _up_to_a_filled_row(rows)]
    if header := find_header(start, columns):
        names, start = _column_names(header, name), start[start.index(header) + 1 :]
    else:
        names, start = [], _without_title(start)
        if filled := [row for row in start if row.filled]:
            _check_numbered(filled, name, columns, starts_with_data)
    for line, cells in _data_rows(chain(start, rows), keeps_blank_cells=len(names) == 1):
        if header and (len(cells) < len(names) or any(map(str.strip, cells[len(names) :]))):
            raise InputError(
                f"{name}, line {line}: the row has {len(cells)} cells, and the header has "
                f"{len(names)}: look for a separator or a line break inside a cell"
            )
        keys = names or map(str, range(1, len(cells) + 1))
        yield Record(dict(zip(keys, cells, strict=False)), name, line)


def _up_to_a_filled_row(rows: Iterator[Row]) -> list[Row]:
    """The next row that is not blank, after one that stands for any blank ones before it."""
    blank: list[Row] = []
    for row in rows:
        if row.filled or row.cells == [""]:
            return [*blank, row]
        blank = [row]
    return []


def _column_names(header: Row, name: str) -> list[str]:
    names = [cell.strip() for cell in without_blank_end(header.cells)]
    if repeated := [key for key, count in Counter(names).items() if key and count > 1]:
        raise InputError(f"{name}, line {header.line}: two columns are named {repeated[0]!r}")
    return [key or f"column {number}" for number, key in enumerate(names, 1)]


def _without_title(rows: list[Row]) -> list[Row]:
    """Above wider rows, a title is comments, or one cell of several words and an empty row."""
    narrow = list(takewhile(lambda row: len(row.filled) < 2, rows))
    titles = "".join(row.filled[0] for row in narrow if row.filled)
    is_set_off = narrow and (not narrow[-1].filled or narrow[-1].filled[0].startswith("#"))
    return rows[len(narrow) :] if is_set_off and " " in titles and narrow != rows else rows


def _check_numbered(
    rows: list[Row], name: str, columns: Sequence[Column], starts_with_data: bool
) -> None:
    """A header has the usual names of columns, or is the only row of words or without an id."""
    first = next((row for row in rows if len(row.filled) > 1), rows[0])
    if needs_header(columns):
        missing = [each for each in columns if not find_field(each, tuple(first.filled))]
        wanted = max(missing or columns, key=lambda column: needs_header([column]))
        problem = f"{no_such_field(wanted, first.filled)}, by name or by number"
        cure = f"or read whole lines with {option('format', 'text')}"
        raise InputError(f"{name}, line {first.line}: {problem}, {cure}")
    of_words = [row for row in rows if all(map(_ONE_WORD.fullmatch, row.filled))]
    without_id = [row for row in rows if not re.search(r"\d", row.filled[0])]
    is_odd = len(rows) > 2 and len(first.filled) > 1 and [first] in (of_words[-1:], without_id)
    if not starts_with_data and (is_odd or all(map(_USUAL_NAME.fullmatch, first.filled))):
        raise InputError(
            f"{name}, line {first.line}: {listed(first.filled)} looks like a header: name the "
            f"columns with {option('field')}, or give their numbers if that row is data"
        )


def _data_rows(rows: Iterable[Row], keeps_blank_cells: bool) -> Iterator[Row]:
    """A row like "Total, 12.5" holds totals if it is the last, or if it has an empty cell."""
    held: list[Row] = []
    for row in rows:
        first = next(filter(str.strip, row.cells), "")
        if _TOTALS.fullmatch(first) and len(row.cells) > 1 and _is_numeric(row.filled[1:]):
            held += [row] * (len(row.filled) == len(row.cells))
        elif first or (keeps_blank_cells and row.cells):
            yield from held
            held.clear()
            yield row


def _is_numeric(cells: list[str]) -> bool:
    return not any(map(str.isalpha, "".join(cells))) and all(map(re.compile(r"\d").search, cells))


def _csv_rows(lines: Iterable[str], separator: str, name: str) -> Iterator[Row]:
    reader, number = csv.reader(lines, delimiter=separator, strict=True), 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: malformed CSV ({error}): "
            "a quoted cell must end with a quote, and have each quote inside it doubled"
        ) from None


def _tsv_rows(lines: Iterator[str]) -> Iterator[Row]:
    """Rows as Python's `csv` reads them. In a row that it could not have written, quotes are text.

    Corpora have such rows: `"Who?" he said`, or a quote that opens in one row and closes in a
    later one.
    """
    lines, number = tee(lines, 1)[0], 1
    while line := next(lines, ""):
        cells, height = line.rstrip("\r\n").split("\t"), 1
        if '"' in line:
            reader = csv.reader(chain([line], copy(lines)), delimiter="\t", strict=True)
            with suppress(csv.Error):
                quoted = next(reader)
                tabs = {more.count("\t") for more in islice(copy(lines), reader.line_num - 1)}
                if not (tabs == {len(cells) - 1} and "\t" in "".join(quoted)):
                    cells, height = quoted, reader.line_num
                    list(islice(lines, height - 1))
            del reader  # Its copy of the lines would keep all the later ones in memory.
        yield Row(number, cells if cells != [""] or '"' in line else [])
        number += height
