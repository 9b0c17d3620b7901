"""Grading a whole class: a table of marks, each student's feedback, and the commonest mistakes."""

import csv
import io
import os
import re
import statistics
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from scratchlm._machine import usable_cores
from scratchlm.course.assignments.assignment import Assignment, load_assignment
from scratchlm.course.assignments.handout import make_folder
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.report import Report, printable
from scratchlm.course.grading.submission import find_submissions
from scratchlm.course.sandbox.sandbox import check_user
from scratchlm.errors import OutputError, ScratchlmError, SettingsError
from scratchlm.storage import PathLike, check_writable, write_file
from scratchlm.text.files import DEFAULT_ENCODING

_NOT_TEXT = re.compile(
    r"[\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d[\W\d]*$",
    re.IGNORECASE,
)
"""What a spreadsheet would run as a formula, or turn into a number, a truth value or a date."""


def grade_class(
    assignment: PathLike,
    folder: PathLike,
    output: PathLike,
    *,
    threads: int | None = None,
    user: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, Report]:
    """Check every submission in a folder, and return each student's report.

    The folder `output` gets `grades.csv`, `summary.txt`, `feedback/NAME.txt` and, if models are
    handed in, `leaderboard.csv`. Root can name a `user` for the students' code to run as.
    """
    if threads is not None and threads < 1:
        raise SettingsError(f"--threads must be at least 1, not {threads}")
    check_user(user)
    loaded, output = load_assignment(assignment, encoding), Path(output)
    if output.resolve() == Path(folder).resolve():
        raise OutputError(f"{output} holds the submissions: choose another output")
    submissions = find_submissions(Path(folder), [output.resolve(), Path(assignment).resolve()])
    make_folder(output / "feedback")
    check_writable(output / "grades.csv")

    def grade(name: str) -> Report:
        report = _check(loaded, submissions[name], user)
        _write(output / "feedback" / _file_name(name), f"{report}\n")
        return report

    # Most of the work is in the child processes. The rest is what limits the number of threads.
    pool = ThreadPoolExecutor(threads or min(usable_cores(), 8))
    try:
        graded = tqdm(pool.map(grade, submissions), total=len(submissions), disable=None)
        reports = dict(zip(submissions, list(graded), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    try:
        _write(output / "summary.txt", summarize(reports) + "\n")
        if loaded.model:
            _write_table(output / "leaderboard.csv", _leaderboard_rows(reports))
    finally:  # The marks are saved even if another file is not.
        _write_table(output / "grades.csv", _grade_rows(reports))
    return reports


def common_mistakes(reports: Mapping[str, Report]) -> list[dict[str, Any]]:
    """How many students made each mistake in each function, the commonest first."""
    counts: Counter[tuple[str, str]] = Counter()
    for report in reports.values():
        counts.update(sorted({(t.function, t.mistake) for t in report.tests if t.mistake}))
    return [
        {"students": count, "function": function, "mistake": mistake}
        for (function, mistake), count in counts.most_common()
    ]


def summarize(reports: Mapping[str, Report]) -> str:
    """The class's scores and mistakes, for the instructor."""
    scores = [report.score for report in reports.values()]
    most = next(iter(reports.values())).max_score
    lines = [
        f"Submissions: {len(scores)}. Out of {most:g}: mean {statistics.mean(scores):.2f}, "
        f"median {statistics.median(scores):.2f}, full marks for {scores.count(most)}."
    ]
    if rows := common_mistakes(reports):
        lines += ["", "Commonest mistakes, by the number of students:"]
        lines += [f"{row['students']:5}  {row['function']}: {row['mistake']}" for row in rows]
    return "\n".join(lines)


def _check(assignment: Assignment, files: list[Path], user: str | None) -> Report:
    checking = Checking(assignment, files, user)
    try:
        *_, report = checking.run()
    except ScratchlmError:
        raise
    except Exception as error:  # Whatever one student hands in, the others still get their marks.
        return checking.report(f"The grader failed ({type(error).__name__}): tell your instructor.")
    return report


def _grade_rows(reports: Mapping[str, Report]) -> Iterable[Sequence[Any]]:
    yield ["name", "score", "max_score", *(t.name for t in next(iter(reports.values())).tests)]
    for name, report in reports.items():
        points = [report.score, report.max_score, *(round(t.score, 4) for t in report.tests)]
        yield [_as_text(name), *(f"{value:.12g}" for value in points)]


def _leaderboard_rows(reports: Mapping[str, Report]) -> Iterable[Sequence[Any]]:
    yield ["rank", "name", "perplexity"]
    entries = sorted((round(r.perplexity, 4), name) for name, r in reports.items() if r.perplexity)
    perplexities = [perplexity for perplexity, _ in entries]
    for perplexity, name in entries:
        yield [perplexities.index(perplexity) + 1, _as_text(name), perplexity]


def _file_name(name: str) -> str:
    """A file's name may have 255 bytes, and a student's may have used them all."""
    encoded = os.fsencode(name)
    return f"{name}.txt" if len(encoded) <= 200 else f"{name[:48]}-{zlib.crc32(encoded):08x}.txt"


def _as_text(name: str) -> str:
    return printable(f"'{name}" if _NOT_TEXT.match(name) else name)


def _write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    _write(path, "\ufeff" + table.getvalue())  # Without the mark, Excel garbles accented names.


def _write(path: Path, text: str) -> None:
    write_file(path, lambda file: file.write(text.encode()))
