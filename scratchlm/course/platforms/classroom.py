"""Grading a whole class, from its download to its gradebook."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from operator import methodcaller
from pathlib import Path

from scratchlm._support.progress import progress_bar
from scratchlm._support.threads import blas_threads, parallel_map
from scratchlm.course.assignments.assignment import Assignment
from scratchlm.course.assignments.handout import make_folder
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.rehearsal import rehearse, unreadable_python
from scratchlm.course.grading.report import Report
from scratchlm.course.platforms import results
from scratchlm.course.platforms.downloads import Submission, find_submissions
from scratchlm.course.platforms.gradebook import Gradebook
from scratchlm.course.platforms.results import Grades
from scratchlm.course.sandbox.sandbox import check_user
from scratchlm.errors import OutputError, ScratchlmError, SettingsError, option
from scratchlm.storage import PathLike, check_writable, write_file
from scratchlm.text.files import DEFAULT_ENCODING


def grade_class(
    assignment: PathLike,
    folder: PathLike,
    output: PathLike,
    *,
    gradebook: PathLike | None = None,
    column: str | None = None,
    threads: int | None = None,
    user: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> Grades:
    """Check every submission in a folder or a zip, and return each student's report.

    The folder `output` gets `grades.csv`, `summary.txt`, `feedback/NAME.txt`, `feedback.zip` and,
    if models are handed in, `leaderboard.csv`. With `gradebook`, which is Canvas's or Moodle's
    export, it also gets `gradebook.csv`: that file with the marks in `column`.

    Root can name a `user` for the students' code to run as.
    """
    if threads is not None and threads < 1:
        raise SettingsError(f"{option('threads')} must be at least 1, not {threads}")
    if column is not None and gradebook is None:
        raise SettingsError(
            f"{option('column')} needs a gradebook: also pass {option('gradebook')}"
        )
    check_user(user)
    loaded, output = load_assignment(assignment, encoding), Path(output)
    if output.resolve() == Path(folder).resolve():
        raise OutputError(f"{output} holds the submissions: choose another output")
    book = None
    if gradebook is not None:
        book = Gradebook(Path(gradebook), column or loaded.rules.column, loaded.name, encoding)
    ours = [Path(path).resolve() for path in (output, assignment, gradebook, loaded.key) if path]
    with ExitStack() as stack:
        submissions = find_submissions(Path(folder), stack, ours)
        if problem := loaded.tasks and unreadable_python(user):
            raise SettingsError(problem)
        rehearse(loaded, user)
        make_folder(output / "feedback")
        check_writable(output / "grades.csv")
        grades = Grades(_check_all(loaded, submissions, user, threads), submissions)
    files = {}
    if book:
        files["gradebook.csv"], grades.gradebook = book.fill(submissions, grades)
        for submission in submissions.values():
            submission.late = (
                book.is_late(submission) if submission.late is None else submission.late
            )
    files["grades.csv"], files["summary.txt"] = results.grades_csv(grades), f"{grades}\n".encode()
    if loaded.model:
        files["leaderboard.csv"] = results.leaderboard_csv(grades)
    files["feedback.zip"] = results.feedback_zip(grades)
    files |= {f"feedback/{name}": text for name, _, text in results.feedback_files(grades)}
    _write_all(output, files)
    return grades


def _check_all(
    assignment: Assignment,
    submissions: Mapping[str, Submission],
    user: str | None,
    threads: int | None,
) -> dict[str, Report]:
    def check(submission: Submission) -> Report:
        checking = Checking(assignment, submission.files, user)
        try:
            *_, report = checking.run()
        except ScratchlmError:
            raise
        except Exception as error:  # Whatever one student hands in, the others get their marks.
            report, cause = checking.report(), type(error).__name__
            notes = [*report.notes, f"The grader failed ({cause}): tell your instructor."]
            return replace(report, notes=notes, status="grader failed", problems=[cause])
        return report

    # Most of the work is in the child processes. The rest is what limits the number of threads.
    with blas_threads(threads or 8):
        reports = parallel_map(check, submissions.values())
        shown = progress_bar("grading", len(submissions), "submission", iterable=reports)
        return dict(zip(submissions, shown, strict=True))


def _write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file that cannot be replaced, as when Excel has it open, does not cost the others."""
    errors = []
    for name, content in files.items():
        try:
            write_file(folder / name, methodcaller("write", content))
        except OutputError as error:
            errors.append(str(error))
    if errors:
        raise OutputError(". ".join(errors[:3]))
