"""The late policy: who is late, and what share of their points that costs."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from scratchlm.course.grading.report import Report
from scratchlm.course.platforms.canvas import letters
from scratchlm.course.platforms.downloads import Submission
from scratchlm.course.settings import LateRules, read_time
from scratchlm.errors import SettingsError


def extension_holders(name: str, students: Collection[Submission]) -> list[Submission]:
    """The students with this id, login or email address, or with this name in any order."""

    def is_meant(alias: str) -> bool:
        words = (sorted(map(letters, text.replace(",", " ").split())) for text in (name, alias))
        return next(words) == next(words) or letters(name) == letters(alias) != ""

    return [s for s in students if any(map(is_meant, [s.name, s.id, s.email, *s.aliases]))]


def with_penalties(
    students: Mapping[str, Submission], rules: LateRules, extensions: Mapping[str, str | None]
) -> dict[str, Submission]:
    """Each student, with `late` and `penalty` as the policy has them."""
    until: dict[int, str | None] = {}
    for name, time in extensions.items():
        holders = extension_holders(name, students.values())
        if len(holders) > 1:
            several = " or ".join(map(str, holders))
            raise SettingsError(f"under [extensions], {name} could be {several}: write the id")
        until |= {id(student): time for student in holders}
    judged = {}
    for key, student in students.items():
        due = until.get(id(student), rules.due)
        # An extension cannot make late what the platform says was on time.
        if id(student) in until and (not due or student.late is False):
            days = 0
        elif due:
            days = _days_late(student, due)
        elif student.late is None and rules.penalty:
            raise SettingsError(f"nothing says whether {student} is late: {_cure(student)}")
        else:
            days = int(bool(student.late))
        penalty = min(rules.penalty + rules.per_day * days, 1) if days else 0
        late = None if student.late is None and not due else days > 0
        judged[key] = replace(student, late=late, penalty=round(penalty, 6))
    return judged


def penalized(report: Report, penalty: float) -> Report:
    """Every test loses the same share, so the penalty tells nothing of the hidden ones."""
    if not penalty:
        return report
    tests = [replace(test, score=test.score * (1 - penalty)) for test in report.tests]
    note = f"Handed in late: {100 * penalty:g}% is taken off each mark."
    return replace(report, tests=tests, notes=[note, *report.notes])


def _days_late(student: Submission, due_time: str) -> int:
    """Each day begun counts. An extension that the platform knows of counts too."""
    if not student.submitted:
        raise SettingsError(f"nothing says when {student} handed in: {_cure(student)}")
    submitted = datetime.fromisoformat(student.submitted)
    due = read_time(due_time, f"the due time of {student}", bool(submitted.tzinfo))
    if submitted.tzinfo is None:  # Moodle's times are in the zone of whoever exports them.
        due = due.replace(tzinfo=None)
    if student.extended:
        due = max(due, datetime.fromisoformat(student.extended))
    return max(math.ceil((submitted - due) / timedelta(days=1)), 0)


def _cure(student: Submission) -> str:
    return {
        "canvas": "Canvas only marks a file as LATE, so give no time under [late] or [extensions]",
        "moodle": "pass a grading worksheet that has their row",
        "gradescope": "set due under [late], and keep submission_metadata.yml in the download",
    }.get(student.platform, "grade the platform's own download, or name them under [extensions]")
