"""Reading n-best lists and their references."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import InputError, quote
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix
from scratchlm.text.documents import (
    JSON_SUFFIXES,
    Document,
    Source,
    find_field,
    first_line,
    iter_documents,
    json_entries,
    json_keys,
)
from scratchlm.text.files import DEFAULT_ENCODING, Paths, file_name, list_files, read_lines
from scratchlm.text.tables import Row, csv_rows, tsv_rows

_MOSES = "|||"
_LAYOUTS = "write id, score and text with tabs between them, or id ||| text ||| features ||| score"
_FIRST_SEPARATOR = re.compile(r'(?:"[^"]*"|[^\s,;]*) *([,;]?)')


class Entry(NamedTuple):
    """One hypothesis of the list `id`. A higher score is better."""

    id: str
    score: float
    text: str


@suggests_keywords
def read_nbest(
    path: Paths, *, field: str | None = None, encoding: str = DEFAULT_ENCODING
) -> list[Entry]:
    """Read (id, score, text) from one file or folder, or several.

    A file has the three in that order, separated by tabs, spaces, commas or semicolons, or is in
    Moses' format. A first row of headings is skipped, and if it has "id", "score" and the `field`,
    "text" by default, it says which columns they are. JSON Lines and Parquet use the same names.
    """
    files = list_files(path, encoding)
    return [entry for file in files for entry in _read_file(file, field or "text", encoding)]


def _read_file(path: PathLike, field: str, encoding: str) -> list[Entry]:
    name, names = file_name(path), ("id", "score", field.lower())
    entries, columns, width = [], [0, 1, 2], 3
    for row, (number, fields) in enumerate(_open(path, names, encoding)[1]):
        headings = [heading.lower() for heading in fields] if row == 0 else []
        if set(names) <= set(headings):
            columns, width = list(map(headings.index, names)), len(headings)
            continue
        if headings and field != "text":
            raise InputError(f"{name} has no columns id, score and {quote(field)}: check --field")
        if "score" in "".join(headings[1:2]):
            continue
        key, score, text = (fields[i] if i < len(fields) else "" for i in columns)
        if not key or not score:
            problem = "lacks an id or a score"
        elif not math.isfinite(value := _number(score)):
            problem = f"has {quote(score)} for a score, not a number such as -12.5"
        elif len(fields) > width:
            problem = f"has {len(fields)} columns, not {width}"
        else:
            entries.append(Entry(key, value, text))
            continue
        raise InputError(f"line {number} of {name} {problem}: {_LAYOUTS}")
    if not any(entry.text for entry in entries):
        raise InputError(f"{name} has no hypothesis with any text: {_LAYOUTS}")
    return entries


def read_references(
    path: PathLike, ids: Collection[str], encoding: str = DEFAULT_ENCODING, field: str | None = None
) -> dict[str, str]:
    """The right text for each id. Each line is an id and its text, or just the next list's text."""
    lines, numbered = _open(path, ("id", field or "text"), encoding)
    rows = dict(numbered)
    named = {number: row for number, row in rows.items() if row[0] in ids}
    # A few sentences may begin with a number that happens to be an id.
    has_tabs = not lines or any("\t" in line.strip() for line in lines)
    if has_tabs or 2 * len(named) > min(len(rows), len(ids)):
        references: dict[str, str] = {}
        for number, (key, *text) in named.items():
            if key in references or len(text) > 1:
                raise InputError(
                    f"line {number} of {path} gives {quote(key)} a second reference: keep one, "
                    "with a tab between the id and the text"
                )
            references[key] = "".join(text)
        return references
    if len(lines) != len(ids):  # A blank line is a reference only if one is needed.
        lines = [line for line in lines if line.strip()]
    if len(lines) != len(ids):
        raise InputError(
            f"{path} has {len(lines)} references for {len(ids)} lists: "
            "give one a line in the lists' order, or start each with its id"
        )
    return dict(zip(ids, lines, strict=True))


def _open(path: PathLike, names: Sequence[str], encoding: str) -> tuple[list[str], Iterator[Row]]:
    """A file's lines and its rows. Records have no lines, and give a row of headings first."""
    if format_suffix(path) in (*JSON_SUFFIXES, ".parquet"):
        return [], _record_rows(iter_documents(path, names[-1], encoding), names)
    lines = list(read_lines(path, encoding))
    first, name = first_line(iter(lines))[0], file_name(path)
    if json_keys(first):
        entries = json_entries(first, iter(lines), name)
        return [], _record_rows(starmap(Source(name, names[-1]).document, entries), names)
    return lines, _trimmed(_split(lines, first.strip(), len(names), name))


def _record_rows(documents: Iterable[Document], names: Sequence[str]) -> Iterator[Row]:
    yield Row(0, list(names))
    for text, fields, _, line in documents:
        record = fields or {}
        values = [record.get(find_field([name, f"_{name}"], record) or name) for name in names[:-1]]
        yield Row(line, [*("" if value is None else str(value) for value in values), text])


def _split(lines: list[str], first: str, columns: int, name: str) -> Iterator[Row]:
    """The first line decides the separator."""
    if _MOSES in first:
        for number, line in enumerate(lines, 1):
            fields = line.split(_MOSES)
            yield Row(number, [fields[0], fields[3], fields[1]] if len(fields) > 3 else [line])
    elif "\t" in first:
        yield from tsv_rows(lines)
    elif format_suffix(name) == ".csv":
        yield from csv_rows(lines, name)
    elif separator := _FIRST_SEPARATOR.findall(first)[0]:
        for number, line in enumerate(lines, 1):
            try:  # Line by line, because a recogniser's text may have a quote that never closes.
                yield Row(
                    number, next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                )
            except csv.Error as error:
                raise InputError(f"line {number} of {name} is not valid CSV ({error})") from None
    else:
        yield from (Row(n, line.split(None, columns - 1)) for n, line in enumerate(lines, 1))


def _trimmed(rows: Iterable[Row]) -> Iterator[Row]:
    """Leave out empty rows, the empty cells at a row's end, and the spaces around each cell."""
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if any(cell.strip(",;") for cell in cells):
            yield Row(number, cells)


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return math.nan
