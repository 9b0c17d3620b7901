"""Putting marks into a gradebook, without losing one that somebody else put there."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scratchlm.course.grading.report import Report
from scratchlm.course.platforms.downloads import Submission
from scratchlm.course.platforms.gradebook import Gradebook, Row, read_number, value
from scratchlm.course.platforms.sheet import Cell, edited
from scratchlm.errors import option

_COMMENTS = "feedback comments"
_NOT_TO_BE_MARKED = {"EX": "excused", "N/A": "not given this assignment"}
_OUR_COMMENT = re.compile(
    r"Autograder: (?P<score>[\d.]+) of (?P<most>[\d.]*\d)\.(?: Marks were lost on [\w, ]+\."
    r"| The submission could not be read\.| Late: [\d.]+% was taken off\.)*"
)


class Change(NamedTuple):
    """A cell, and our value for it. If there is a reason, the old value was kept."""

    name: str
    id: str
    column: str
    old: str
    new: str
    reason_to_keep: str


@dataclass
class Filled:
    """What was done to a gradebook. Each list but `changes` describes students."""

    column: str
    marks: int = 0
    replaced: int = 0
    not_in_gradebook: list[str] = field(default_factory=list)
    no_submission: list[str] = field(default_factory=list)
    left_unchanged: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


def fill(
    book: Gradebook,
    students: Mapping[str, Submission],
    reports: Mapping[str, Report],
    ours: dict[str, list[float]],
    replace: Collection[str] = (),
) -> tuple[bytes, Filled]:
    """The file with each student's mark, scaled to the column's points.

    `ours` has, for each cell, the marks that we may have put there. It is updated. Any other mark
    is kept, unless the student's source is among `replace`.
    """
    filled, names = Filled(book.titles[book.column]), book.names
    numbers = {f"{book.platform} {number}": number for number in book.rows}
    claims = Counter(student.row for student in students.values())
    edits: dict[Cell, str] = {}

    def put(number: str, heading: str, new: str, reason_to_keep: str) -> None:
        old = value(book.rows[number], heading)
        title = book.titles[heading]
        filled.changes.append(Change(names[number], number, title, old, new, reason_to_keep))
        if not reason_to_keep:
            edits[book.rows[number][heading]] = new

    for key, student in students.items():
        if (number := numbers.get(student.row)) is None:
            filled.not_in_gradebook.append(f"{student}{student.doubt and ': '}{student.doubt}")
            continue
        row, report, cell = book.rows[number], reports[key], f"{book.column} {student.row}"
        mark = round(book.points[number] * report.score / (report.max_score or 1), 2)
        written, comment = value(row, book.column), value(row, _COMMENTS)
        old = read_number(written)
        is_ours = _is_among(old, ours.get(cell, []) + _marks_in(comment, book.points[number]))
        reason = _reason_to_keep(row, book.column, report, claims[student.row])
        if written and not (reason or is_ours or old == mark or student.source in replace):
            reason = f"it has another mark, which {option('replace', True)} would replace"
        if reason or old != mark:
            text = f"{mark:.12g}".replace(".", "," if book.decimal_comma else ".")
            put(number, book.column, text, reason)
        if reason:
            filled.left_unchanged.append(f"{student}: {reason}")
            continue
        filled.marks += 1
        filled.replaced += bool(written) and old != mark
        if is_ours or old != mark:
            ours[cell] = [mark] if old is None else [old, mark]
        if _COMMENTS in row:
            line = _comment(report, student.penalty)
            updated, found = _OUR_COMMENT.subn(line, comment)
            if not found:
                put(number, _COMMENTS, line, comment and "it has another comment")
            elif updated != comment:
                put(number, _COMMENTS, updated, "")
    filled.no_submission = [f"{names[n]} ({n})" for row, n in numbers.items() if row not in claims]
    return edited(book.text, edits).encode(book.encoding), filled


def _reason_to_keep(row: Row, column: str, report: Report, claims: int) -> str:
    if claims > 1:
        return "several submissions match this student"
    if report.status == "grader failed":
        return "the grader failed"
    if report.status == "ambiguous":
        return "several files could be the submission"
    if column not in row:
        return "the row is too short to have this column"
    if value(row, "grade can be changed").casefold() == "no":
        return "the grade is locked"
    return _NOT_TO_BE_MARKED.get(row[column].value.upper(), "")


def _is_among(mark: float | None, marks: list[float]) -> bool:
    """To the two decimals that a gradebook keeps."""
    return mark is not None and any(abs(mark - other) < 0.006 for other in marks)


def _marks_in(comment: str, points: float) -> list[float]:
    """The mark that our comment says we gave, out of the column's points."""
    scores = (map(read_number, found) for found in _OUR_COMMENT.findall(comment))
    return [points * score / most for score, most in scores if score is not None and most]


def _comment(report: Report, penalty: float) -> str:
    """Only our own words and the functions' names, since Moodle shows a comment as HTML."""
    lost = dict.fromkeys(test.function for test in report.tests if not test.passed)
    details = f" Marks were lost on {', '.join(lost)}." if lost else ""
    if report.status == "unreadable":
        details = " The submission could not be read."
    late = f" Late: {100 * penalty:g}% was taken off." if penalty else ""
    return f"Autograder: {report.score:g} of {report.max_score:g}.{details}{late}"
