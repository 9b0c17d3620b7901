"""A CSV file whose cells can be changed while every other character stays as it was."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')


class Cell(NamedTuple):
    """A value, and where it is in the file's text."""

    value: str
    start: int
    end: int


def read_rows(text: str, delimiter: str) -> Iterator[list[Cell]]:
    """The rows of a CSV file. Unlike `csv.reader`, this tells where each cell is."""
    cell = re.compile(rf"( *{_QUOTED.pattern} *|[^{delimiter}\r\n]*)({delimiter}|\r\n|\r|\n|\Z)")
    row: list[Cell] = []
    for match in cell.finditer(text, int(text.startswith("\ufeff"))):
        value = match[1].strip()
        if _QUOTED.fullmatch(value):
            value = value[1:-1].replace('""', '"').strip()
        row.append(Cell(value, *match.span(1)))
        if match[2] != delimiter:
            yield row
            row = []


def edited(text: str, edits: Mapping[Cell, str]) -> str:
    """The text with a new value in each of these cells."""
    pieces, done = [], 0
    for cell in sorted(edits, key=lambda cell: cell.start):
        value = edits[cell]
        if re.search(r'[",;\t\r\n]', value):
            value = '"' + value.replace('"', '""') + '"'
        pieces += [text[done : cell.start], value]
        done = cell.end
    return "".join([*pieces, text[done:]])
