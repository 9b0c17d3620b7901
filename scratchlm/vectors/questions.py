"""Reading the two kinds of test for word vectors.

    : family                      analogies: a is to b as c is to d, under headings
    boy girl brother sister

    tiger cat 7.35                similarity: two words and a rating

A line that starts with # is a comment.
"""

import re
from typing import NamedTuple

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option
from scratchlm.text.documents import RecordFile
from scratchlm.text.fields import Fields, Record, find_field, listed, parse_number

_WORDS = (("word1", "w1", "1"), ("word2", "w2", "2"))
_RATING_NAME = re.compile(r"(?i)score|rating|sim|related|human|mean|gold")


class Analogy(NamedTuple):
    section: str
    words: tuple[str, ...]


class Pair(NamedTuple):
    words: tuple[str, ...]
    rating: float


def read_questions(
    path: PathLike, encoding: str, field: str | None = None, format: str | None = None
) -> list[Analogy] | list[Pair]:
    """The rows of a file: pairs if most of them have a rating, and otherwise analogies.

    `field` names the rating's column, or else three columns: the two words and the rating.
    """
    file, names = RecordFile(path, format, encoding), field.split(",") if field else []
    words = tuple((name,) for name in names[:2]) if len(names) == 3 else _WORDS
    rows = list(file.records(words, words=100, comment="#"))
    if field or 2 * sum(map(_has_rating, rows)) >= len(rows) > 0:
        return _pairs(rows, words, names[-1] if names else _rating_column(rows))
    section, analogies = "", []
    for row in rows:
        cells = [_word(cell) for cell in row.cells]
        if cells[0].startswith(":"):
            section = " ".join(cells).lstrip(": ")
        elif len(cells) == 4 and all(cells):
            analogies.append(Analogy(section, tuple(cells)))
        else:
            raise row.error(
                "this is not four words of an analogy, nor two words and a rating: "
                "correct it, or start it with #"
            )
    if not analogies:
        raise InputError(f"{file.name} is empty: it has no analogies and no rated pairs")
    return analogies


def _pairs(rows: list[Record], columns: tuple[tuple[str, ...], ...], column: str) -> list[Pair]:
    pairs = []
    for row in rows:
        words = tuple(_word(row.text(each, numbers=True)) for each in columns)
        cell = str(row.get(column, "") if column.isdecimal() else row.value(column))
        if (rating := _rating(cell)) is not None and all(words):
            pairs.append(Pair(words, rating))
        elif not (row is rows[0] and _RATING_NAME.search(cell)):  # That would be a header.
            raise row.error(
                f"{listed([*words, cell])} are not two words and a rating: "
                "correct the line, or start it with #"
            )
    if pairs and all(pair.words[0].isdecimal() for pair in pairs):
        cure = f"name the words and the rating, as in {option('field', '2,3,4')}"
        raise rows[-1].error(f"the first column holds numbers, not words: {cure}")
    return pairs


def _rating_column(rows: list[Record]) -> str:
    """Of the columns that have a digit, the first with a rating's name, or else the first."""
    names = list(_other_fields(max(rows, key=lambda row: len(row.fields))))
    numeric = [n for n in names if any(re.search(r"\d", str(row.fields.get(n))) for row in rows)]
    return next(filter(_RATING_NAME.search, numeric), (numeric or names)[0])


def _has_rating(row: Record) -> bool:
    if len(row.cells) > 3 and str(row.get(_WORDS[1])).isdecimal():
        return False  # It is an analogy such as "one 1 two 2".
    return any(_rating(str(cell)) is not None for cell in _other_fields(row).values())


def _other_fields(row: Record) -> Fields:
    """The fields besides the two words and pandas' index, which has no name."""
    words = [find_field(column, tuple(row.fields)) for column in _WORDS]
    return {name: value for name, value in row.fields.items() if name not in (*words, "column 1")}


def _rating(cell: str) -> float | None:
    return parse_number(_word(cell).replace(",", "."))  # No rating has thousands.


def _word(cell: str) -> str:
    return re.sub(r'^"(.+)"$', r"\1", cell.strip())
