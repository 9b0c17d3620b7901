"""Filling one column of Canvas's exported gradebook, or of Moodle's grading worksheet.

The file is never written again from its values. New marks are put in place of their own cells,
so every other character stays as it was.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scratchlm.course.grading.report import Report, printable
from scratchlm.course.platforms.downloads import Submission
from scratchlm.errors import InputError, option
from scratchlm.text.files import DEFAULT_ENCODING, open_bytes

_HEADERS = (("student", "id"), ("lastname", "id"), ("identifier", "grade"))
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_ID = re.compile(r" \((\d+)\)$")
_OTHER_IDS = ("sis user id", "sis login id", "id number", "email address", "username")
_NOT_TO_BE_MARKED = {"EX": "excused", "N/A": "not given this assignment"}


class Cell(NamedTuple):
    """A value, and where it is in the file's text."""

    value: str
    start: int
    end: int


@dataclass
class Filled:
    """What was done to a gradebook. Each list describes students."""

    column: str
    marks: int = 0
    replaced: int = 0
    not_in_gradebook: list[str] = field(default_factory=list)
    no_submission: list[str] = field(default_factory=list)
    left_unchanged: list[str] = field(default_factory=list)


class Gradebook:
    """`column` names the column to fill. Without it, that is the only one, or the assignment's."""

    def __init__(self, path: Path, column: str | None, assignment: str, encoding: str) -> None:
        self._path = path
        # As plain UTF-8, a byte-order mark is kept if it is there, and is not added if it is not.
        self._encoding = "utf-8" if encoding == DEFAULT_ENCODING else encoding
        self._text = self._read()
        self._delimiter, self._header, rows = self._table()
        self._is_moodle = "identifier" in self._header
        id_column = "identifier" if self._is_moodle else "id"
        self._rows = [row for row in rows if self._get(row, id_column)]
        # Moodle writes "Participant 11", and a spreadsheet may have made 11.0 of Canvas's 11.
        self._ids = [re.sub(r"^.*\s|[.,]0+$", "", self._get(row, id_column)) for row in self._rows]
        if self._is_moodle:
            self._column, self._title = self._header.index("grade"), "Grade"
            most = [self._get(row, "maximum grade") for row in self._rows]
        else:
            possible = self._points_possible(rows)
            self._column = self._choose(possible, column, assignment)
            self._title = self._titles[self._column]
            most = [possible[self._column]] * len(self._rows)
        self._most = [self._points(text) for text in most]
        self._decimal_comma = any("," in text for text in most) or (
            self._delimiter == ";" and not any("." in text for text in most)
        )

    def fill(
        self, submissions: Mapping[str, Submission], reports: Mapping[str, Report]
    ) -> tuple[bytes, Filled]:
        """The file with each student's mark, scaled to the column's points."""
        filled, edits = Filled(self._title), []
        rows = {key: self._row_of(submission) for key, submission in submissions.items()}
        claims = Counter(rows.values())
        for key, at in rows.items():
            student, report = describe(submissions[key]), reports[key]
            if at is None:
                filled.not_in_gradebook.append(student)
                continue
            row = self._rows[at]
            if reason := self._reason_to_leave(row, report, claims[at]):
                filled.left_unchanged.append(f"{student}: {reason}")
                continue
            mark = f"{round(self._most[at] * report.score / (report.max_score or 1), 2):.12g}"
            edits.append(
                (row[self._column], mark.replace(".", ",") if self._decimal_comma else mark)
            )
            filled.marks += 1
            filled.replaced += bool(row[self._column].value)
            if self._is_moodle and "feedback comments" in self._header[: len(row)]:
                comments = row[self._header.index("feedback comments")]
                edits += [] if comments.value else [(comments, _comment(report))]
        filled.no_submission = [
            f"{self._name(row)} ({self._ids[at]})"
            for at, row in enumerate(self._rows)
            if at not in claims
        ]
        return self._edited(edits).encode(self._encoding), filled

    def is_late(self, submission: Submission) -> bool | None:
        """What Moodle's worksheet says, since its download does not."""
        at = self._row_of(submission)
        if at is None or not self._is_moodle or "status" not in self._header:
            return None
        return bool(re.search(r"\blate\b", self._get(self._rows[at], "status")))

    def _row_of(self, submission: Submission) -> int | None:
        """A platform's own id is looked up in its own column alone. Names never match."""
        if submission.platform == ("moodle" if self._is_moodle else "canvas"):
            found = [at for at, number in enumerate(self._ids) if number == submission.id]
            if self._is_moodle:  # A team's folder has the team's number, which a student may have.
                found = [at for at in found if _may_be(submission.name, self._name(self._rows[at]))]
        elif submission.platform in ("canvas", "moodle"):
            found = []
        else:
            own = {text.casefold() for text in (submission.id or submission.name, submission.email)}
            columns = _OTHER_IDS if submission.platform else (*_OTHER_IDS, "id")
            found = [
                at
                for at, row in enumerate(self._rows)
                if (own - {""}) & {self._get(row, column).casefold() for column in columns}
            ]
        return found[0] if len(found) == 1 else None

    def _reason_to_leave(self, row: list[Cell], report: Report, claims: int) -> str:
        if claims > 1:
            return "several submissions match this student"
        if report.status == "grader failed":
            return "the grader failed"
        if len(row) <= self._column:
            return "the row is too short to have this column"
        if self._get(row, "grade can be changed").casefold() == "no":
            return "the grade is locked"
        return _NOT_TO_BE_MARKED.get(row[self._column].value, "")

    def _edited(self, edits: list[tuple[Cell, str]]) -> str:
        pieces, done = [], 0
        for cell, value in sorted(edits, key=lambda edit: edit[0].start):
            pieces += [self._text[done : cell.start], f'"{value}"' if "," in value else value]
            done = cell.end
        return "".join([*pieces, self._text[done:]])

    def _get(self, row: list[Cell], column: str) -> str:
        return row[self._header.index(column)].value if column in self._header[: len(row)] else ""

    def _name(self, row: list[Cell]) -> str:
        columns = ("student", "full name", "firstname", "lastname")
        return " ".join(filter(None, (self._get(row, column) for column in columns)))

    def _read(self) -> str:
        with open_bytes(self._path) as file:
            content = file.read()
        try:
            return content.decode(self._encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self._path} is not {self._encoding} text: export it again as CSV, "
                f"or pass {option('encoding')}, such as cp1252"
            ) from error

    def _table(self) -> tuple[str, list[str], list[list[Cell]]]:
        """The delimiter, which depends on the platform's language, the header, and the rest."""
        for delimiter in ",;\t":
            rows = _rows(self._text, delimiter)
            for row in rows:
                self._titles = [cell.value for cell in row]
                header = [title.casefold() for title in self._titles]
                if any(set(header) >= {*pair} for pair in _HEADERS):
                    return delimiter, header, list(rows)
        raise InputError(
            f"{self._path} has neither Canvas's columns Student and ID, nor Moodle's Identifier "
            "and Grade: export the gradebook or the grading worksheet again, as CSV and in English"
        )

    def _points_possible(self, rows: list[list[Cell]]) -> dict[int, str]:
        """The points of each column that is an assignment, even if they are missing."""
        for row in rows:
            if any(cell.value.casefold() == "points possible" for cell in row):
                cells = enumerate(row[: len(self._header)])
                return {
                    at: cell.value
                    for at, cell in cells
                    if cell.value[:1].isdigit() or (_ID.search(self._header[at]) and not cell.value)
                }
        raise InputError(f"{self._path} has no Points Possible row: export it again from Canvas")

    def _choose(self, possible: Mapping[int, str], column: str | None, assignment: str) -> int:
        """Canvas heads a column `Title (ID)`. It may be named by the whole, the title or the id."""
        if column is None and len(possible) == 1:
            return next(iter(possible))
        wanted = (column or assignment).strip().casefold()
        found = [
            at for at in possible if wanted in (self._header[at], *_ID.split(self._header[at])[:2])
        ]
        if len(found) == 1:
            return found[0]
        if not possible:
            raise InputError(
                f"{self._path} has no assignment with points: make one in Canvas first"
            )
        cause = f"no column named {column}" if column and not found else "several assignments"
        titles = "; ".join(self._titles[at] for at in found or possible)
        raise InputError(
            f"{self._path} has {cause}: name one with {option('column')}, from among: {titles}"
        )

    def _points(self, text: str) -> float:
        is_plain = re.fullmatch(r"\d+(\.\d+|,\d\d?|,\d{4,})?", text)  # 1,000 could be either.
        points = float(text.replace(",", ".")) if is_plain else math.nan
        if not points > 0:
            raise InputError(
                f"the column {self._title} of {self._path} must be out of a number of points, "
                f"such as 10 or 10.00, not {text!r}"
            )
        return points


def describe(submission: Submission) -> str:
    """A student's name, and their id if it is known."""
    return printable(f"{submission.name} ({submission.id})" if submission.id else submission.name)


def _rows(text: str, delimiter: str) -> Iterator[list[Cell]]:
    """The rows of a CSV file. Unlike `csv.reader`, this tells where each cell is."""
    cell = re.compile(
        rf"( *{_QUOTED_CELL.pattern} *|[^{delimiter}\r\n]*)({delimiter}|\r\n|\r|\n|\Z)"
    )
    row: list[Cell] = []
    for match in cell.finditer(text, int(text.startswith("\ufeff"))):
        value = match[1].strip()
        if _QUOTED_CELL.fullmatch(value):
            value = value[1:-1].replace('""', '"').strip()
        row.append(Cell(value, *match.span(1)))
        if match[2] != delimiter:
            yield row
            row = []


def _may_be(folder: str, full_name: str) -> bool:
    """Whether two names share a word, but for accents. Blind marking leaves one of them out."""
    plain = (
        unicodedata.normalize("NFKD", name).encode("ascii", "ignore")
        for name in (folder, full_name)
    )
    first, second = ({*re.findall(rb"[a-z]+", name.lower())} - {b"participant"} for name in plain)
    return not first or not second or bool(first & second)


def _comment(report: Report) -> str:
    """Only our own words and the functions' names, since Moodle shows a comment as HTML."""
    lost = dict.fromkeys(test.function for test in report.tests if not test.passed)
    details = f" Marks were lost on {', '.join(lost)}." if lost else ""
    if report.status == "unreadable":
        details = " The submission could not be read."
    return f"Autograder: {report.score:g} of {report.max_score:g}.{details}"
