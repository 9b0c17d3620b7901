"""Reading n-best lists and their references."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from scratchlm.errors import InputError
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, QUOTED_CELL, read_lines

_MOSES = "|||"
_HEADINGS = ("id", "score", "text")
_LAYOUTS = "write id, score and text with tabs between them, or id ||| text ||| features ||| score"
_FIRST_SEPARATOR = re.compile(r'(?:"[^"]*"|[^\s,;]*) *([,;]?)')


class Entry(NamedTuple):
    """One hypothesis of the list `id`. A higher score is better."""

    id: str
    score: float
    text: str


def read_nbest(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> list[Entry]:
    """Read (id, score, text) from a file that has them in that order, or in Moses' format.

    Tabs, spaces, commas or semicolons separate the three. A first row of headings is skipped,
    and if it has "id", "score" and "text", it says which columns they are.
    """
    name = "standard input" if path == "-" else path
    entries, columns, width = [], [0, 1, 2], 3
    for row, (number, fields) in enumerate(_rows(read_lines(path, encoding), 3)):
        headings = [field.lower() for field in fields] if row == 0 else []
        if set(_HEADINGS) <= set(headings):
            columns, width = list(map(headings.index, _HEADINGS)), len(headings)
            continue
        if "score" in "".join(headings[1:2]):
            continue
        key, score, text = (fields[i] if i < len(fields) else "" for i in columns)
        if not key or not score:
            problem = "lacks an id or a score"
        elif not math.isfinite(value := _number(score)):
            problem = f"has {score[:40]!r} for a score, not a number such as -12.5"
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
    path: PathLike, ids: Collection[str], encoding: str = DEFAULT_ENCODING
) -> dict[str, str]:
    """The right text for each id. Each line is an id and its text, or just the next list's text."""
    lines = list(read_lines(path, encoding))
    rows = dict(_rows(lines, 2))
    named = {number: row for number, row in rows.items() if row[0] in ids}
    # A few sentences may begin with a number that happens to be an id.
    has_tabs = any("\t" in line.strip() for line in lines)
    if has_tabs or 2 * len(named) > min(len(rows), len(ids)):
        references: dict[str, str] = {}
        for number, (key, *text) in named.items():
            if key in references or len(text) > 1:
                raise InputError(
                    f"line {number} of {path} gives {key!r} a second reference: keep one, "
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


def _rows(lines: Iterable[str], columns: int) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields. The first line decides the separator."""
    separator = None
    for number, line in enumerate(lines, 1):
        if line.replace(",", "").replace(";", "").strip():
            separator = separator or _separator(line.strip())
            fields = [field.strip() for field in _split(line, separator, columns)] or [""]
            while len(fields) > 1 and not fields[-1]:
                fields.pop()
            yield number, fields


def _separator(line: str) -> str:
    if _MOSES in line:
        return _MOSES
    return "\t" if "\t" in line else _FIRST_SEPARATOR.findall(line)[0] or " "


def _split(line: str, separator: str, columns: int) -> list[str]:
    if separator == _MOSES:
        fields = line.split(_MOSES)
        return [fields[0], fields[3], fields[1]] if len(fields) > 3 else []
    if separator == " ":
        return line.split(None, columns - 1)
    if separator == "\t":
        # A recogniser's quotation marks are text. A spreadsheet doubles those, or quotes ids too.
        is_quoted = '""' in line or line.startswith('"')
        return [
            field[1:-1].replace('""', '"') if is_quoted and QUOTED_CELL.fullmatch(field) else field
            for field in line.split("\t")
        ]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A field of over 131,072 characters.
        return []


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return math.nan
