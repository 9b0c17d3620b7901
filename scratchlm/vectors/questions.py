"""Reading the two kinds of test for word vectors.

    : family                      analogies: a is to b as c is to d, under headings
    boy girl brother sister

    tiger cat 7.35                similarity: two words and a rating

Tabs, commas, semicolons or spaces separate the columns. A line that starts with # is a comment.
"""

import csv
import re
from typing import NamedTuple

from scratchlm.errors import InputError
from scratchlm.storage import PathLike
from scratchlm.text.files import read_lines

_RATING = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")


class Analogy(NamedTuple):
    section: str
    words: tuple[str, ...]


class Pair(NamedTuple):
    words: tuple[str, ...]
    rating: float


def read_questions(path: PathLike, encoding: str) -> list[Analogy] | list[Pair]:
    """The rows of a file: pairs if most of them have a rating, and otherwise analogies."""
    lines = {number: line.strip() for number, line in enumerate(read_lines(path, encoding), 1)}
    rows = {n: _cells(line) for n, line in lines.items() if not line.startswith("#")}
    rows = {number: cells for number, cells in rows.items() if cells}
    if 2 * sum(_rating(cells) is not None for cells in rows.values()) >= len(rows) > 0:
        return _pairs(rows, path)
    section, analogies = "", []
    for number, cells in rows.items():
        if cells[0].startswith(":"):
            section = " ".join(cells).lstrip(": ")
        elif len(cells) == 4:
            analogies.append(Analogy(section, tuple(cells)))
        else:
            raise InputError(
                f"line {number} of {path} is not four words of an analogy, nor two words and a "
                "rating: correct it, or start it with #"
            )
    if not analogies:
        raise InputError(f"{path} is empty: it has no analogies and no rated pairs")
    return analogies


def _pairs(rows: dict[int, list[str]], path: PathLike) -> list[Pair]:
    pairs = []
    for place, (number, cells) in enumerate(rows.items()):
        if (rating := _rating(cells)) is not None:
            pairs.append(Pair(tuple(cells[:2]), rating))
        elif place or len(cells) < 3:  # Only the first row may name the columns.
            raise InputError(
                f"line {number} of {path} is not two words and a rating: "
                "correct it, or start it with #"
            )
    if all(pair.words[0].isdecimal() for pair in pairs):
        raise InputError(f"the first column of {path} holds numbers, not words: delete it")
    return pairs


def _cells(line: str) -> list[str]:
    # A row has at least two separators. A single comma is inside a number.
    delimiter = next((mark for mark in "\t;," if line.count(mark) >= 2), None)
    if delimiter is None:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells if cell.strip()]


def _rating(cells: list[str]) -> float | None:
    """The first number after the words: SimLex-999 has other columns on both sides of it."""
    if len(cells) > 3 and cells[1].isdecimal():
        return None  # An analogy, "one 1 two 2", or a header, "Word 1 Word 2 Rating".
    number = next(filter(_RATING.fullmatch, cells[2:]), None)
    return None if number is None else float(number.replace(",", "."))
