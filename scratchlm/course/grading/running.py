"""Training and sampling a small model with a student's own functions, in the sandbox."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from scratchlm._support.writing import PathLike
from scratchlm.course.assignments import projects
from scratchlm.course.assignments.assignment import BUILT_IN, Assignment, built_in, model_solution
from scratchlm.course.assignments.exercise import signatures
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.grading.checking import Checking, given_files
from scratchlm.course.grading.files import with_zips_opened
from scratchlm.course.grading.report import NOT_WRITTEN, printable
from scratchlm.course.grading.submission import choose_code
from scratchlm.course.sandbox.sandbox import Code, Disqualified, Sandbox
from scratchlm.errors import InputError, SettingsError, option, warn
from scratchlm.text.files import DEFAULT_ENCODING, read_lines
from scratchlm.text.sample import sample_text

_STEPS, _SECONDS_A_STEP = 300, 1.0
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 1000, 200_000
_DRIVER = """
def course_start(names, text, steps, seed):
    global course_results
    import sys, types, numpy
    from course_project import main, solution
    own = {name: vars(sys.modules["submission"])[name] for name in names}
    yours = types.SimpleNamespace(**{**vars(solution), **own})
    course_results = main.main(yours, text, steps, numpy.random.default_rng(seed))

def course_next():
    return next(course_results, None)
"""


def run_submission(
    assignment: PathLike,
    file: PathLike,
    *,
    text: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    encoding: str = DEFAULT_ENCODING,
) -> Iterator[dict[str, str | float]]:
    """Train a small model with the functions in `file`. Yield its losses, and then its samples.

    It trains for 300 `steps` on the first 200,000 characters of `text`, which by default is
    Python's language reference. If the settings leave an exercise out, the model solution fills in.
    """
    steps = _STEPS if steps is None else steps
    if not 1 <= steps <= 100_000 or seed < 0:
        raise SettingsError(
            f"{option('steps')} must be from 1 to 100,000, and {option('seed')} at least 0"
        )
    project, loaded = _project_of(load_assignment(assignment, encoding).without_extras())
    corpus = _read_text(text, encoding)
    with ExitStack() as stack:
        files, unopened = with_zips_opened(given_files([file], loaded), stack)
        code, _, problems, doubt = choose_code(files, loaded.functions, loaded.name, True)
    if code is None:
        raise InputError([*unopened, *problems][0])
    if doubt:
        warn(doubt)
    _check_first(loaded, code)
    return _run(loaded, project, code, corpus, steps, seed)


def _project_of(assignment: Assignment) -> tuple[str, Assignment]:
    """The built-in assignment that has most of these exercises, and only those exercises."""
    tasks = {
        name: [
            t for t in assignment.tasks if signatures(t.exercise) in map(signatures, built_in(name))
        ]
        for name in BUILT_IN
    }
    best = max(tasks, key=lambda name: len(tasks[name]))
    if not tasks[best]:
        raise InputError(f"{assignment.name} has no built-in exercise, so there is no model to run")
    visible = [task._replace(hidden=0) for task in tasks[best]]
    return best, replace(assignment, tasks=visible, model=None)


def _read_text(path: PathLike | None, encoding: str) -> str:
    lines, size = [], 0
    for line in sample_text()["train"] if path is None else read_lines(path, encoding):
        lines += [line] if line.strip() else []
        if (size := size + len(line)) > _MOST_CHARACTERS:
            break
    text = "\n".join(lines)[:_MOST_CHARACTERS] + "\n"
    if len(text) < _FEWEST_CHARACTERS or len(lines) < 10 or len(set(text.split())) < 10:
        raise InputError(
            f"{path} is too short to train on: use at least {_FEWEST_CHARACTERS:,} characters, "
            "10 lines and 10 different words"
        )
    return text


def _check_first(assignment: Assignment, code: Code) -> None:
    """A wrong function is run anyway, since what it does to training is worth seeing."""
    *_, report = Checking(assignment, []).check_code(code)
    if unwritten := dict.fromkeys(t.function for t in report.tests if t.mistake == NOT_WRITTEN):
        raise InputError(f"write these functions first: {', '.join(unwritten)}")
    if wrong := dict.fromkeys(test.function for test in report.tests if not test.passed):
        warn(f"{', '.join(wrong)} failed scratchlm course check, so the model may not learn")


def _run(
    assignment: Assignment, project: str, code: Code, text: str, steps: int, seed: int
) -> Iterator[dict[str, str | float]]:
    folder = Path(projects.__file__).parent
    modules = {
        "course_project/main.py": (folder / f"{project}.py").read_text("utf-8"),
        "course_project/common.py": (folder / "common.py").read_text("utf-8"),
        "course_project/solution.py": model_solution(project),
    }
    code = Code({**code.cells, "course run": _DRIVER}, {**code.helpers, **modules})
    rules = replace(assignment.rules, seconds=min(60 + _SECONDS_A_STEP * steps, 3600))
    with closing(
        Sandbox(code, [*assignment.functions, "course_start", "course_next"], rules)
    ) as box:
        try:
            reply = box.call("course_start", [assignment.functions, text, steps, seed])
            while not reply.error and isinstance(
                (reply := box.call("course_next", [])).value, dict
            ):
                yield {_plain(name): _shown(value) for name, value in reply.value.items()}
            problem = reply.error
        except Disqualified as reason:
            problem = str(reason)
    if problem:
        raise InputError(f"the run stopped: {_plain(problem)}")


def _shown(value: object) -> str | float:
    return value if isinstance(value, int | float) else _plain(value)


def _plain(value: object) -> str:
    return printable(" ".join(str(value).split()))
