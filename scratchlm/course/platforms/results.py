"""A class's results: the summary, the tables and the feedback, as the bytes of their files."""

import csv
import io
import os
import re
import statistics
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from scratchlm.course.grading.report import Report, printable
from scratchlm.course.platforms.downloads import Submission
from scratchlm.course.platforms.filling import Filled
from scratchlm.course.platforms.similarity import Pair

_NOT_TEXT = re.compile(
    r"[\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d[\W\d]*$",
    re.IGNORECASE,
)
"""What a spreadsheet would run as a formula, or turn into a number, a truth value or a date."""

_EXACT_NUMBER = re.compile(r"(0|[1-9][0-9]{0,10})([.,][0-9]+)?")
"""An id or a mark that a spreadsheet keeps."""

_UNSAFE_IN_A_NAME = re.compile(
    r'[/\\:*?"<>|\x00-\x1f]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)


class Mistake(NamedTuple):
    """How many students made one mistake in one function."""

    students: int
    function: str
    mistake: str


class Grades(dict[str, Report]):
    """Each student's report, by name. Print it for the summary.

    `submissions` has each student's id and lateness, and `gradebook` says what was filled in.
    `kept` of the students are from an earlier run, whose files may be in `earlier_files`.
    """

    def __init__(
        self, reports: Mapping[str, Report], submissions: Mapping[str, Submission], kept: int
    ) -> None:
        super().__init__(reports)
        self.submissions, self.kept = submissions, kept
        self.gradebook: Filled | None = None
        self.unused_extensions: list[str] = []
        self.earlier_files: Path | None = None

    def common_mistakes(self) -> list[Mistake]:
        """The commonest first."""
        counts: Counter[tuple[str, str]] = Counter()
        for report in self.values():
            if report.status != "unreadable":
                counts.update(sorted({(t.function, t.mistake) for t in report.tests if t.mistake}))
        return [Mistake(count, *names) for names, count in counts.most_common()]

    def to_json(self) -> dict[str, object]:
        """What `course grade --json` prints."""
        book = self.gradebook
        return {
            "scores": {printable(name): report.score for name, report in self.items()},
            "mistakes": [mistake._asdict() for mistake in self.common_mistakes()],
            "problems": {
                printable(name): [*map(printable, report.problems)]
                for name, report in self.items()
                if report.problems
            },
            "gradebook": book and asdict(book) | {"changes": [c._asdict() for c in book.changes]},
            "unused_extensions": self.unused_extensions,
            "earlier_files": self.earlier_files and str(self.earlier_files),
        }

    def __str__(self) -> str:
        scores = [report.score for report in self.values()]
        most = next(iter(self.values())).max_score
        late = sum(bool(submission.late) for submission in self.submissions.values())
        penalties = sum(bool(submission.penalty) for submission in self.submissions.values())
        lines = [
            f"Submissions: {len(scores)}. Out of {most:g}: mean {statistics.mean(scores):.2f}, "
            f"median {statistics.median(scores):.2f}, full marks for {scores.count(most)}."
            + (f" Late: {late}, of which {penalties} with a penalty." if late else "")
            + (f" Kept from an earlier run: {self.kept}." if self.kept else "")
        ]
        if self.earlier_files:
            lines.append(f"Files that were out of date or edited are in {self.earlier_files}.")
        lines += _section("Extensions that match no submission", self.unused_extensions)
        for status, heading in (
            ("unreadable", "Could not be read, and scored 0"),
            ("partly read", "Marked, but with a file that could not be read"),
            ("ambiguous", "Marked, but another file could be the submission"),
            ("grader failed", "Not finished, because the grader failed"),
        ):
            found = {name: r.problems for name, r in self.items() if r.status == status}
            reasons = [f"{self.submissions[name]}: {'; '.join(why)}" for name, why in found.items()]
            lines += _section(heading, reasons)
        if book := self.gradebook:
            replaced = f", {book.replaced} of them over earlier ones" if book.replaced else ""
            lines += ["", f"Gradebook: {book.marks} marks in the column {book.column}{replaced}."]
            lines += _section("Handed in, but not found in the gradebook", book.not_in_gradebook)
            lines += _section(
                "In the gradebook with no submission, and unchanged", book.no_submission
            )
            lines += _section("Marked, but unchanged in the gradebook", book.left_unchanged)
        if mistakes := self.common_mistakes():
            lines += ["", "Commonest mistakes, by the number of students:"]
            lines += [f"{students:5}  {function}: {name}" for students, function, name in mistakes]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<Grades of {len(self)} students>"


def grades_csv(grades: Grades) -> bytes:
    """A row for each student: the name, the total, each test, and then id, late and status.

    If anyone has a late penalty, the last column is the share of the points that it took.
    """
    tests = [test.name for test in next(iter(grades.values())).tests]
    rows = [["name", "score", "max_score", *tests, "id", "late", "status", "penalty"]]
    for key, report in grades.items():
        student = grades.submissions[key]
        points = [report.score, report.max_score, *(round(t.score, 4) for t in report.tests)]
        late = {True: "yes", False: "no", None: ""}[student.late]
        numbers = [f"{value:.12g}" for value in points]
        details = [_as_number(student.id), late, report.status, f"{student.penalty:g}"]
        rows.append([_as_text(student.name), *numbers, *details])
    has_penalties = any(student.penalty for student in grades.submissions.values())
    return _table(row if has_penalties else row[:-1] for row in rows)


def changes_csv(filled: Filled) -> bytes:
    """A row for each cell of the gradebook that was changed, or that was kept in place of ours."""
    rows = [["name", "id", "column", "old", "new", "action", "reason"]]
    for name, *values, reason in filled.changes:
        action = "kept" if reason else "changed"
        rows.append([_as_text(name), *map(_as_number, values), action, reason])
    return _table(rows)


def similarity_csv(pairs: Iterable[Pair]) -> bytes:
    """The pairs, from the most similar down."""
    rows = [
        [rank, _as_text(first), _as_text(second), similarity, _as_text(" ".join(functions))]
        for rank, (first, second, similarity, functions) in enumerate(pairs, 1)
    ]
    return _table([["rank", "first", "second", "similarity", "functions"], *rows])


def leaderboard_csv(grades: Grades) -> bytes:
    """The models, from the lowest perplexity up."""
    entries = sorted((round(r.perplexity, 4), name) for name, r in grades.items() if r.perplexity)
    perplexities = [perplexity for perplexity, _ in entries]
    rows = [[perplexities.index(value) + 1, _as_text(name), value] for value, name in entries]
    return _table([["rank", "name", "perplexity"], *rows])


def feedback_files(grades: Grades) -> Iterator[tuple[str, Submission, bytes]]:
    """Each student's feedback, under a name that is a file's own on any system."""
    taken = set()
    for key, report in grades.items():
        name, encoded = _UNSAFE_IN_A_NAME.sub("_", key), os.fsencode(key)
        if len(encoded) > 200 or name.casefold() in taken:  # A file's name may have 255 bytes.
            name = f"{name[:48]}-{zlib.crc32(encoded):08x}"
        taken.add(name.casefold())
        yield f"{name}.txt", grades.submissions[key], f"{report}\n".encode()


def feedback_zip(grades: Grades) -> bytes:
    """All the feedback, with each file named as the student's platform names their files."""
    content = io.BytesIO()
    files = {student.feedback_name or name: text for name, student, text in feedback_files(grades)}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(printable(name), text)
    return content.getvalue()


def _section(heading: str, students: list[str]) -> list[str]:
    lines = [f"  {' '.join(student.split())}" for student in students]
    return ["", f"{heading} ({len(lines)}):", *lines] if lines else []


def _as_text(name: str) -> str:
    return printable(f"'{name}" if _NOT_TEXT.match(name) else name)


def _as_number(text: str) -> str:
    return text if _EXACT_NUMBER.fullmatch(text) else _as_text(text)


def _table(rows: Iterable[Sequence[object]]) -> bytes:
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    return table.getvalue().encode("utf-8-sig")  # Without the mark, Excel garbles accented names.
