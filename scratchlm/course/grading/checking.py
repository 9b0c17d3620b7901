"""Checking one submission against an assignment."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from scratchlm.course.assignments.assignment import Assignment, load_assignment
from scratchlm.course.assignments.exercise import signatures
from scratchlm.course.grading.judge import Judge
from scratchlm.course.grading.marking import Verdict
from scratchlm.course.grading.model_entry import MODEL_TEST, mark_model
from scratchlm.course.grading.report import Mark, Report
from scratchlm.course.grading.submission import (
    CODE_SUFFIXES,
    MODEL_SUFFIXES,
    choose_code,
    files_in,
    having,
)
from scratchlm.course.sandbox.sandbox import Sandbox
from scratchlm.errors import InputError, with_flags
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING


def check_submission(
    assignment: PathLike, *files: PathLike, encoding: str = DEFAULT_ENCODING
) -> Report:
    """Mark a `.py` or `.ipynb`, a model file, or a folder that holds them.

    `assignment` is a built-in name or a settings file. `encoding` is that of the settings.
    """
    loaded = load_assignment(assignment, encoding)
    suffixes = (CODE_SUFFIXES if loaded.tasks else ()) + (MODEL_SUFFIXES if loaded.model else ())
    found = []
    for path in map(Path, files):
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file")
        if not path.is_dir() and not having(suffixes, [path]):
            raise InputError(f"cannot check {path}: this assignment takes {', '.join(suffixes)}")
        found += files_in(path) if path.is_dir() else [path]
    *_, report = Checking(loaded, found).run()
    return report


class Checking:
    """One submission's marks, which start at zero and are filled in one exercise at a time."""

    def __init__(self, assignment: Assignment, files: list[Path], user: str | None = None) -> None:
        self._assignment, self._files, self._user = assignment, files, user
        self._started = time.monotonic()
        self._notes: list[str] = []
        self._perplexity: float | None = None
        self._marks: dict[str, Mark] = {}
        waiting = Verdict(0, "Not run: the grader was stopped before it got this far.")
        self._set_all(waiting)
        if assignment.model:
            points = assignment.model.rules.points
            self._marks[MODEL_TEST] = Mark(MODEL_TEST, 0, points, False, waiting.feedback)

    def run(self) -> Iterator[Report]:
        """Yield the whole report so far: at the start, and after each exercise."""
        yield self.report()
        if self._assignment.tasks:
            yield from self._check_code()
        if self._assignment.model:
            models = having(MODEL_SUFFIXES, self._files)
            self._marks[MODEL_TEST], self._perplexity = mark_model(self._assignment.model, models)
        yield self.report()

    def report(self, *notes: str) -> Report:
        """The marks as they stand, with any further notes."""
        seconds = time.monotonic() - self._started
        return Report(list(self._marks.values()), [*self._notes, *notes], self._perplexity, seconds)

    def _check_code(self) -> Iterator[Report]:
        tasks, rules = self._assignment.tasks, self._assignment.rules
        functions = [signature.name for task in tasks for signature in signatures(task.exercise)]
        try:
            file, cells = choose_code(self._files, functions)
        except InputError as error:
            self._notes.append(f"Nothing could be run: {with_flags(error)}")
            self._set_all(Verdict(0, "Not run: there is no code to run.", "not written"))
            return
        if len(having(CODE_SUFFIXES, self._files)) > 1:
            self._notes.append(f"There are several files of code. Only {file.name} was run.")
        # Hidden tests come last, in a process and a folder of their own. Otherwise a function
        # could save their inputs, and show them in the feedback on a visible test.
        for hidden, seed in ((False, rules.seed), (True, rules.hidden_seed or 0)):
            with closing(Sandbox(cells, functions, rules, self._user)) as sandbox:
                if not hidden:  # Even if every test is hidden, a syntax error is not.
                    sandbox.load()
                    self._notes += sandbox.notes
                for index, task in enumerate(tasks):
                    if task.share(hidden):
                        self._set(index, hidden, Judge(task.exercise, seed, sandbox).verdicts())
                        yield self.report()

    def _set_all(self, verdict: Verdict) -> None:
        for hidden in (False, True):
            for index, task in enumerate(self._assignment.tasks):
                if task.share(hidden):
                    self._set(index, hidden, [verdict] * len(task.tests))

    def _set(self, index: int, hidden: bool, verdicts: list[Verdict]) -> None:
        task = self._assignment.tasks[index]
        points = task.points * task.share(hidden) / len(task.tests)
        visibility = self._assignment.rules.visibility if hidden else "visible"
        for test, verdict in zip(task.tests, verdicts, strict=True):
            name, feedback = (f"{test} (hidden)", "") if hidden else (test, verdict.feedback)
            score, passed = points * verdict.credit, verdict.credit == 1
            self._marks[name] = Mark(
                name, score, points, passed, feedback, verdict.mistake, visibility
            )
