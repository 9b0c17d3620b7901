"""An assignment: a built-in one, or what an instructor's settings file picks."""

import configparser
import importlib
import math
import runpy
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from scratchlm._settings import flag, value_type
from scratchlm.course.assignments.exercise import Exercise, draw_cases, signatures
from scratchlm.course.grading.model_entry import ModelTask
from scratchlm.course.settings import ModelRules, Rules
from scratchlm.errors import InputError, SettingsError, with_flags
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, read_lines

BUILT_IN = ("ngram", "backprop", "training", "vectors")
_SECTIONS = ("assignment", "points", "hidden", "model")


class Task(NamedTuple):
    """An exercise, its points, and the share of them that is on hidden tests."""

    exercise: Exercise
    points: float
    hidden: float

    @property
    def tests(self) -> list[str]:
        """A name for each result of each function."""
        return _tests(self.exercise)

    def share(self, hidden: bool) -> float:
        """The share of the points on the hidden tests, or on the visible ones."""
        return self.hidden if hidden else 1 - self.hidden


@dataclass(frozen=True)
class Assignment:
    """All that the grader needs to know."""

    name: str
    tasks: list[Task]
    rules: Rules
    model: ModelTask | None = None


def list_assignments() -> dict[str, list[str]]:
    """Each built-in assignment's name, with the names of its exercises."""
    return {name: [exercise.name for exercise in built_in(name)] for name in BUILT_IN}


def built_in(name: str) -> list[Exercise]:
    """The exercises of a built-in assignment."""
    return importlib.import_module(f"scratchlm.course.assignments.{name}").EXERCISES


def load_assignment(source: PathLike, encoding: str = DEFAULT_ENCODING) -> Assignment:
    """A built-in assignment by its name, or a settings file by its path."""
    if source in BUILT_IN:
        tasks = [Task(exercise, len(_tests(exercise)), 0) for exercise in built_in(str(source))]
        return Assignment(str(source), tasks, Rules())
    settings, path = read_settings(source, encoding), Path(source)
    try:
        rules = _section(settings["assignment"], Rules)
        own = _own_exercises(path.parent / rules.exercises) if rules.exercises else []
        tasks = _tasks(settings, own, rules)
        model = None
        if settings["model"]:
            model = ModelTask.read(_section(settings["model"], ModelRules), path.parent, encoding)
        if not tasks and not model:
            raise SettingsError("there is nothing to grade: list exercises under [points]")
        if any(task.hidden for task in tasks) and rules.hidden_seed in (None, 0, rules.seed):
            raise SettingsError(
                "hidden tests need a secret: under [assignment], set hidden_seed to a long number "
                "that is not the seed"
            )
    except SettingsError as error:
        raise SettingsError(f"{path}: {with_flags(error)}") from error
    for task in tasks:
        draw_cases(
            task.exercise, rules.seed
        )  # A fault of the instructor's must not cost a student.
        if task.hidden:
            draw_cases(task.exercise, rules.hidden_seed)
    return Assignment(path.stem, tasks, rules, model)


def read_settings(path: PathLike, encoding: str) -> configparser.ConfigParser:
    """A settings file as it is written, with every section present."""
    if not Path(path).is_file():
        raise InputError(
            f"{path} is neither an assignment nor a settings file: "
            f"the assignments are {', '.join(BUILT_IN)}"
        )
    settings = configparser.ConfigParser(
        allow_no_value=True, inline_comment_prefixes=("#", ";"), interpolation=None
    )
    settings.optionxform = str  # type: ignore[assignment]  # Functions' names keep their case.
    try:
        # To configparser an indented line would continue the value above. No value is that long.
        settings.read_file(map(str.strip, read_lines(path, encoding)), str(path))
    except configparser.Error as error:
        said = " ".join(str(error).split())
        raise InputError(f"{path} is not a settings file in INI format: {said}") from error
    for name in settings.sections() + ["DEFAULT"] * bool(settings.defaults()):
        if name not in _SECTIONS:
            raise SettingsError(f"{path}: [{name}] is unknown: use [{'], ['.join(_SECTIONS)}]")
    for section in settings.values():
        section.update({key: text.strip("\"'") for key, text in section.items() if text})
    settings.read_dict({name: {} for name in _SECTIONS})
    return settings


def _section(section: configparser.SectionProxy, settings: Any) -> Any:
    types = {declared.name: value_type(declared) for declared in fields(settings)}
    values = {}
    for written, text in section.items():
        key = written.lower().replace("-", "_")
        if key not in types:
            raise SettingsError(f"[{section.name}] has no {key}: it has {', '.join(types)}")
        try:
            values[key] = types[key](text or "")
        except ValueError:
            values[key] = text  # The settings' own check says what it must be.
    try:
        return settings(**values)
    except SettingsError as error:  # It speaks of flags, and these are keys.
        first, _, rest = with_flags(error).partition(" ")
        keys = {flag(key): key for key in types}
        raise SettingsError(f"{keys.get(first, first)} {rest}") from error


def _own_exercises(path: Path) -> list[Exercise]:
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be JSON.
            exercises = runpy.run_path(str(path)).get("EXERCISES")
    except Exception as error:
        raise SettingsError(f"cannot run {path}: {type(error).__name__}: {error}") from error
    if not isinstance(exercises, list | tuple) or {*map(type, exercises)} != {Exercise}:
        raise SettingsError(f"{path} must end with EXERCISES = [Exercise(...), ...]")
    return list(exercises)


def _tasks(settings: configparser.ConfigParser, own: list[Exercise], rules: Rules) -> list[Task]:
    """A later line overrides an earlier one. With no [points], all of one's own are set."""
    points = _spread(settings["points"] or dict.fromkeys(e.name for e in own), own, divide=True)
    hidden = _spread(settings["hidden"], own, divide=False)
    if any(share > 1 for share in hidden.values()):
        raise SettingsError("each value under [hidden] is a share of the points, from 0 to 1")
    tasks = [Task(e, value, hidden.get(e, rules.hidden)) for e, value in points.items() if value]
    names = [signature.name for task in tasks for signature in signatures(task.exercise)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SettingsError(f"two exercises have a function named {twice[0]}: rename yours")
    return tasks


def _spread(lines: Mapping[str, Any], own: list[Exercise], divide: bool) -> dict[Exercise, float]:
    """Give each line's number to the exercises that it names. With no number, it is 1 a test."""
    values = {}
    for name, text in lines.items():
        exercises = _named(name, own)
        tests = {exercise: len(_tests(exercise)) for exercise in exercises}
        try:
            number = float(text or (sum(tests.values()) if divide else 1))
        except ValueError:
            number = math.nan
        if not 0 <= number < 1e9:
            raise SettingsError(f"{name} must be a number of at least 0, not {text!r}")
        for exercise, count in tests.items():
            values[exercise] = number * count / sum(tests.values()) if divide else number
    return values


def _named(name: str, own: list[Exercise]) -> list[Exercise]:
    if name in BUILT_IN:
        return built_in(name)
    known = {e.name: e for exercises in [*map(built_in, BUILT_IN), own] for e in exercises}
    if name not in known:
        raise SettingsError(f"there is no exercise named {name}: there are {', '.join(known)}")
    return [known[name]]


def _tests(exercise: Exercise) -> list[str]:
    return [f"{s.name}: {result}" for s in signatures(exercise) for result in s.returns]
