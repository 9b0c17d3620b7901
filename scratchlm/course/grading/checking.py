"""Checking one submission against an assignment."""

import difflib
import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from scratchlm._support.writing import PathLike
from scratchlm.course.assignments.assignment import Assignment, result_names
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.exercise import signatures
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.assignments.secret_seed import with_secret_seed
from scratchlm.course.grading.files import File, files_in, having, with_zips_opened
from scratchlm.course.grading.judge import Judge
from scratchlm.course.grading.marking import Verdict
from scratchlm.course.grading.model_entry import MODEL_TEST, mark_model
from scratchlm.course.grading.report import NO_CODE, NOT_WRITTEN, Mark, Report
from scratchlm.course.grading.submission import CODE_SUFFIXES, MODEL_SUFFIXES, choose_code
from scratchlm.course.sandbox.process import DeadlinePassed
from scratchlm.course.sandbox.sandbox import Code, Sandbox
from scratchlm.errors import InputError
from scratchlm.text.files import DEFAULT_ENCODING

_GRADESCOPES_PYTHON = "3.10"
_THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_NOT_RUN = Verdict(0, "Not run: the grader was stopped before it got this far.")
_FAILS_IN_SECRET = (
    "It loses marks on the grader's secret inputs, which are of the same kinds as the visible "
    "ones. Write it for every input that its docstring allows."
)


def check_submission(
    assignment: PathLike,
    *files: PathLike,
    only: str | Iterable[str] = (),
    encoding: str = DEFAULT_ENCODING,
) -> Report:
    """Mark a `.py` or `.ipynb`, a model file, or a folder or zip that holds them.

    `assignment` is a built-in name, a settings file or a self-check. `only` names the functions
    or exercises to mark. `encoding` is that of the settings.

    The report has `score`, `max_score`, `notes`, `status`, `problems`, `perplexity`, `tests`,
    `brief()` and `to_json()`, which is Gradescope's format. Each test has `name`, `score`,
    `max_score`, `passed`, `feedback` and `mistake`.
    """
    loaded = load_assignment(assignment, encoding)
    found = given_files(files, loaded)
    if any(task.hidden for task in loaded.tasks):
        loaded = with_secret_seed(loaded, Path())
    wanted = _functions_named([only] if isinstance(only, str) else only, loaded)
    if wanted:
        tasks = [t for t in loaded.tasks if wanted & {s.name for s in signatures(t.exercise)}]
        loaded = replace(loaded, tasks=tasks, model=None)
    *_, report = Checking(loaded, found, look_beside=True).run()
    wanted = wanted or {test.function for test in report.tests} - _untouched_extras(loaded, report)
    version = loaded.rules.python or f"{_GRADESCOPES_PYTHON} on Gradescope"
    return replace(
        report,
        tests=[test for test in report.tests if test.function in wanted],
        environment=f"{report.environment} The grader has Python {version}.",
    )


def _untouched_extras(assignment: Assignment, report: Report) -> set[str]:
    """The functions of each exercise that earns no points, and that the student has not begun."""
    begun = {test.function for test in report.tests if test.mistake not in (NOT_WRITTEN, NO_CODE)}
    extras = ({s.name for s in signatures(t.exercise)} for t in assignment.tasks if not t.points)
    return {name for functions in extras if not functions & begun for name in functions}


def given_files(paths: Iterable[PathLike], assignment: Assignment) -> list[File]:
    """The files and folders that a student names at home."""
    suffixes = (CODE_SUFFIXES * bool(assignment.tasks)) + MODEL_SUFFIXES * bool(assignment.model)
    found = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file")
        if not path.is_dir() and not path.name.lower().endswith((*suffixes, ".zip")):
            usual = ", ".join(s for s in suffixes if not s.endswith((".txt", ".json")))
            raise InputError(f"cannot check {path}: this assignment takes {usual} or .zip")
        found += files_in(path) if path.is_dir() else [File.at(path, path.name)]
    return found


def _functions_named(names: Iterable[str], assignment: Assignment) -> set[str]:
    known = {t.exercise.name: [s.name for s in signatures(t.exercise)] for t in assignment.tasks}
    known = {function: [function] for function in assignment.functions} | known
    functions = set()
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            cure = f"did you mean {close[0]}?" if close else f"it has {', '.join(known) or 'none'}"
            raise InputError(f"{assignment.name} has no function named {name}: {cure}")
        functions.update(known[name])
    return functions


class Checking:
    """One submission's marks, which start at zero and are filled in one exercise at a time.

    `deadline` is a value of `time.monotonic()`. The marks reached by then are kept.
    """

    def __init__(
        self,
        assignment: Assignment,
        files: list[File],
        user: str | None = None,
        *,
        deadline: float = math.inf,
        look_beside: bool = False,
    ) -> None:
        self._assignment, self._files, self._user = assignment, files, user
        self._deadline, self._look_beside = deadline, look_beside
        self._started = time.monotonic()
        self._notes: list[str] = []
        self._problems: list[str] = []
        self._anything_read = self._is_ambiguous = False
        self._perplexity: float | None = None
        self._marks: dict[str, Mark] = {}
        self._set_all(_NOT_RUN)
        if assignment.model:
            points = assignment.model.rules.points
            self._marks[MODEL_TEST] = Mark(MODEL_TEST, 0, points, False, _NOT_RUN.feedback)

    def run(self) -> Iterator[Report]:
        """Yield the whole report so far: at the start, and after each exercise."""
        yield self.report()
        with ExitStack() as stack:
            files, problems = with_zips_opened(self._files, stack)
            self._add_problems(problems)
            if self._assignment.tasks:
                yield from self._check_code(files)
            with self._stopping_in_time():
                self._check_model(having(MODEL_SUFFIXES, files))
        yield self.report()

    def report(self) -> Report:
        """The marks as they stand."""
        packages = ", ".join(["numpy", *self._assignment.rules.package_names])
        status = "ambiguous" if self._is_ambiguous else "partly read"
        status = status if self._problems else "graded"
        return Report(
            list(self._marks.values()),
            list(self._notes),
            self._perplexity,
            time.monotonic() - self._started,
            status=status if self._anything_read else "unreadable",
            problems=list(self._problems),
            environment=f"Checked with Python {_THIS_PYTHON} and {packages}.",
        )

    def _check_code(self, files: list[File]) -> Iterator[Report]:
        functions, handout = self._assignment.functions, self._assignment.name
        code, notes, problems, doubt = choose_code(files, functions, handout, self._look_beside)
        self._notes += notes
        self._add_problems(problems)
        if doubt:
            self._is_ambiguous = True
            self._problems.append(doubt)
        if code is None:
            self._set_all(Verdict(0, "Not run: there is no code to run.", NO_CODE))
        else:
            yield from self.check_code(code)

    def check_code(self, code: Code) -> Iterator[Report]:
        """Mark this code, and yield the report after each exercise.

        If the rules have a `hidden_seed`, a result earns nothing until it is also right on the
        secret inputs. These come last, in a process and a folder of their own. Otherwise a function
        could save them, and show them in the feedback on a visible test.
        """
        seed, now = self._assignment.rules.hidden_seed, time.monotonic()
        visible: dict[int, list[Verdict]] = {}
        deadline = self._deadline if seed is None else (now + self._deadline) / 2
        with self._stopping_in_time(), closing(self._sandbox(code, deadline)) as box:
            box.load()  # Even if every test is hidden, a syntax error is not.
            self._notes += box.notes
            self._add_problems([box.unreadable] if box.unreadable else [])
            self._anything_read = not box.unreadable
            for index, task in enumerate(self._assignment.tasks):
                if task.share(hidden=False):
                    visible[index] = verdicts = Judge(task.exercise, task.cases, box).verdicts()
                    if seed is not None:
                        verdicts = [_NOT_RUN if v.credit else v for v in verdicts]
                    self._set(index, False, verdicts)
                    yield self.report()
        if seed is not None:
            yield from self._check_on_secret_inputs(code, seed, visible)

    def _check_on_secret_inputs(
        self, code: Code, seed: int, visible: dict[int, list[Verdict]]
    ) -> Iterator[Report]:
        with self._stopping_in_time(), closing(self._sandbox(code, self._deadline)) as box:
            for index, task in enumerate(self._assignment.tasks):
                earned = [verdict.credit > 0 for verdict in visible.get(index, [])]
                if not task.hidden and not any(earned):
                    continue
                gradients = earned[len(signatures(task.exercise)[0].returns) :]
                judge = Judge(task.exercise, draw_cases(task.exercise, seed), box)
                secret = judge.verdicts(with_backward=bool(task.hidden) or any(gradients))
                if index in visible:
                    self._set(index, False, [*map(_lower, visible[index], secret)])
                if task.hidden:
                    self._set(index, True, secret)
                yield self.report()

    def _sandbox(self, code: Code, deadline: float) -> Sandbox:
        rules = replace(self._assignment.rules, hidden_seed=None)
        return Sandbox(code, self._assignment.functions, rules, self._user, deadline)

    @contextmanager
    def _stopping_in_time(self) -> Iterator[None]:
        try:
            yield
        except DeadlinePassed:
            note = (
                f"The grader stopped at its deadline of {self._assignment.rules.deadline:g} s. "
                "The marks up to then count. Look for a function or a model that is very slow."
            )
            self._notes += [note] if note not in self._notes else []

    def _check_model(self, files: list[File]) -> None:
        if self._assignment.model:
            mark, self._perplexity = mark_model(self._assignment.model, files, self._deadline)
            self._marks[MODEL_TEST] = mark
            self._anything_read |= self._perplexity is not None
            self._problems += [mark.feedback] if self._perplexity is None else []

    def _add_problems(self, problems: list[str]) -> None:
        self._problems += problems
        self._notes += [f"Not read: {problem}" for problem in problems]

    def _set_all(self, verdict: Verdict) -> None:
        for hidden in (False, True):
            for index, task in enumerate(self._assignment.tasks):
                if task.share(hidden):
                    self._set(index, hidden, [verdict] * len(result_names(task.exercise)))

    def _set(self, index: int, hidden: bool, verdicts: list[Verdict]) -> None:
        """Mark the first results of a task, one for each verdict."""
        task = self._assignment.tasks[index]
        names = result_names(task.exercise)
        points = task.points * task.share(hidden) / len(names)
        visibility = self._assignment.rules.visibility if hidden else "visible"
        for test, verdict in zip(names, verdicts, strict=False):
            name, feedback = (f"{test} (hidden)", "") if hidden else (test, verdict.feedback)
            score, passed = points * verdict.credit, verdict.credit == 1
            self._marks[name] = Mark(
                name, score, points, passed, feedback, verdict.mistake, visibility
            )


def _lower(visible: Verdict, secret: Verdict) -> Verdict:
    """The lower mark of the two. The secret verdict's words may quote an input, so are dropped."""
    if secret.credit >= visible.credit:
        return visible
    return Verdict(secret.credit, _FAILS_IN_SECRET, "fails only on secret inputs")
