"""Grading a whole class, from its download to its gradebook."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from scratchlm._support.machine import blas_threads, parallel_map
from scratchlm._support.progress import progress_bar
from scratchlm._support.writing import PathLike, check_writable
from scratchlm.course.assignments.assignment import Assignment
from scratchlm.course.assignments.handout import make_folder
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.assignments.secret_seed import with_secret_seed
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.files import File, with_zips_opened
from scratchlm.course.grading.rehearsal import rehearse, unreadable_python
from scratchlm.course.grading.report import Report
from scratchlm.course.grading.submission import choose_code
from scratchlm.course.platforms import results
from scratchlm.course.platforms.downloads import Submission, by_name, find_submissions
from scratchlm.course.platforms.filling import fill
from scratchlm.course.platforms.gradebook import Gradebook
from scratchlm.course.platforms.late import extension_holders, penalized, with_penalties
from scratchlm.course.platforms.record import Record
from scratchlm.course.platforms.results import Grades
from scratchlm.course.platforms.similarity import Comparison
from scratchlm.course.sandbox.confinement import require_confinement
from scratchlm.course.sandbox.sandbox import check_user
from scratchlm.errors import OutputError, ScratchlmError, SettingsError, option
from scratchlm.text.files import DEFAULT_ENCODING


def grade_class(
    assignment: PathLike,
    folder: PathLike,
    output: PathLike,
    *,
    gradebook: PathLike | None = None,
    column: str | None = None,
    replace: bool = False,
    threads: int | None = None,
    user: str | None = None,
    unconfined: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> Grades:
    """Check every submission in a folder or a zip, and return each student's report.

    The folder `output` gets `grades.csv`, `summary.txt`, `similarity.csv` and the feedback. It
    keeps the other students who were graded into it. With `gradebook`, which is Canvas's or
    Moodle's export, it also gets that file with the marks in `column`, and `changes.csv`. A mark
    that somebody else put there is kept, unless `replace` is true.

    Root can name a `user` for the students' code to run as. `unconfined` goes on even where the
    system cannot confine that code.
    """
    if threads is not None and threads < 1:
        raise SettingsError(f"{option('threads')} must be at least 1, not {threads}")
    if (column is not None or replace) and gradebook is None:
        given = option("replace", True) if replace else option("column")
        raise SettingsError(f"{given} is for a gradebook: also pass {option('gradebook')}")
    check_user(user)
    loaded, output = load_assignment(assignment, encoding).without_extras(), Path(output)
    if loaded.tasks and not unconfined:
        require_confinement()
    if output.resolve() == Path(folder).resolve():
        raise OutputError(f"{output} holds the submissions: choose another output")
    record, book = Record(output, loaded.name, Checking(loaded, []).report().tests), None
    if gradebook is not None:
        book = Gradebook(Path(gradebook), column or loaded.rules.column, loaded.name, encoding)
    ours = [Path(path).resolve() for path in (output, assignment, gradebook, loaded.key) if path]
    with ExitStack() as stack:
        roster = book.names if book and book.platform == "canvas" else {}
        new = find_submissions(Path(folder), stack, ours, roster)
        new, record.students = _merged(new, record.students, book)
        students = with_penalties(by_name(record.students), loaded.late, loaded.extensions)
        if problem := loaded.tasks and unreadable_python(user):
            raise SettingsError(problem)
        rehearse(loaded, user)
        make_folder(output / "feedback")
        loaded = with_secret_seed(loaded, output)
        check_writable(output / "grades.csv")
        _check_all(loaded, {s.source: s.files for s in new}, record, user, threads)
    reports = {key: penalized(record.reports[s.source], s.penalty) for key, s in students.items()}
    grades, files = Grades(reports, students, len(students) - len(new)), {}
    grades.unused_extensions = [
        name for name in loaded.extensions if not extension_holders(name, record.students)
    ]
    if book:
        record.use_gradebook(book.text)
        regraded = {student.source for student in new if replace}
        files["gradebook.csv"], filled = fill(book, students, grades, record.marks, regraded)
        grades.gradebook, files["changes.csv"] = filled, results.changes_csv(filled)
    if loaded.tasks:
        comparison = Comparison(loaded, _code_by_team(students, record))
        files["similarity.csv"] = results.similarity_csv(comparison.pairs)
        files["similarity.html"] = comparison.page()
    if loaded.model:
        files["leaderboard.csv"] = results.leaderboard_csv(grades)
    files["grades.csv"], files["summary.txt"] = results.grades_csv(grades), f"{grades}\n".encode()
    files["feedback.zip"] = results.feedback_zip(grades)
    files |= {f"feedback/{name}": text for name, _, text in results.feedback_files(grades)}
    grades.earlier_files = record.write(files)
    return grades


def _merged(
    found: list[Submission], earlier: list[Submission], book: Gradebook | None
) -> tuple[list[Submission], list[Submission]]:
    """The students to grade, and the whole class, in which each takes their earlier place."""
    new, known = [], [(key, s) for key, s in by_name(earlier).items() if not s.doubt]
    for submission in found:
        # A file that the instructor has named for an earlier student is that student's, or team's.
        meant = {s.source for key, s in known if submission.name in (key, s.id)}
        if not submission.platform and len(meant) == 1:
            new += [replace(s, files=submission.files) for s in earlier if s.source in meant]
        else:
            new.append(submission)
    if book:
        new, earlier = ([s for one in some for s in book.identify(one)] for some in (new, earlier))
    regraded = {key for student in new for key in student.identities()}
    everyone = [s for s in earlier if regraded.isdisjoint(s.identities())] + new
    places = {key: at for at, student in enumerate(earlier) for key in student.identities()}
    everyone.sort(key=lambda s: min(places.get(key, len(earlier)) for key in s.identities()))
    return new, everyone


def _check_all(
    assignment: Assignment,
    submissions: Mapping[str, list[File]],
    record: Record,
    user: str | None,
    threads: int | None,
) -> None:
    """Put each submission's report and code into the record."""

    def check(files: list[File]) -> tuple[Report, list[str]]:
        checking = Checking(assignment, files, user)
        try:
            *_, report = checking.run()
            with ExitStack() as stack:
                opened, _ = with_zips_opened(files, stack)
                code = choose_code(opened, assignment.functions, assignment.name).code
        except ScratchlmError:
            raise
        except Exception as error:  # Whatever one student hands in, the others get their marks.
            report, cause = checking.report(), type(error).__name__
            notes = [*report.notes, f"The grader failed ({cause}): tell your instructor."]
            return replace(report, notes=notes, status="grader failed", problems=[cause]), []
        if code is None or report.status == "unreadable":  # It may be too slow even to parse.
            return report, []
        return report, [*code.helpers.values(), *code.cells.values()]

    # Most of the work is in the child processes. The rest is what limits the number of threads.
    with blas_threads(threads or 8):
        checked = parallel_map(check, submissions.values(), ahead=len(submissions))
        shown = progress_bar("grading", len(submissions), "submission", iterable=checked)
        for source, (report, code) in zip(submissions, shown, strict=True):
            record.reports[source], record.code[source] = report, code


def _code_by_team(students: Mapping[str, Submission], record: Record) -> dict[str, Collection[str]]:
    """The members of a team are compared as one, and not with each other."""
    teams: dict[str, list[str]] = {}
    for key, student in students.items():
        teams.setdefault(student.source, []).append(key)
    return {" + ".join(keys): record.code[source] for source, keys in teams.items()}
