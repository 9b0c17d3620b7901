"""Reading an assignment: a built-in name, an instructor's settings file, or a self-check."""

import configparser
import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from scratchlm._support.settings import AnySettings, value_type
from scratchlm._support.writing import PathLike
from scratchlm.course.assignments.assignment import (
    BUILT_IN,
    EXTRA,
    Assignment,
    ModelTask,
    Task,
    built_in,
    result_names,
)
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.exercise import Exercise, signatures
from scratchlm.course.assignments.own_exercises import check_key, load_exercises
from scratchlm.course.assignments.self_check import SUFFIX, read_self_check
from scratchlm.course.settings import LateRules, ModelRules, Rules
from scratchlm.errors import InputError, SettingsError, spelling_options
from scratchlm.text.files import DEFAULT_ENCODING, read_lines

_SECTIONS = ("assignment", "points", "hidden", "model", "late", "extensions")


def load_assignment(source: PathLike, encoding: str = DEFAULT_ENCODING) -> Assignment:
    """Read the assignment, and draw its cases now, so that a fault in it costs no student."""
    if source in BUILT_IN:
        points = {e: 0 if e.name in EXTRA else len(result_names(e)) for e in built_in(str(source))}
        tasks = [Task(e, points[e], 0, draw_cases(e, 0)) for e in points]
        return Assignment(str(source), tasks, Rules())
    path = Path(source)
    if path.suffix == SUFFIX and path.is_file():
        return read_self_check(path)
    settings = read_settings(source, encoding)
    try:
        rules = _section(settings["assignment"], Rules)
        late = _section(settings["late"], LateRules)
        key = path.parent / rules.exercises if rules.exercises else None
        tasks = _tasks(settings, load_exercises(key) if key else [], rules)
        model = None
        if settings["model"]:
            model = ModelTask.read(_section(settings["model"], ModelRules), path.parent, encoding)
        if not tasks and not model:
            raise SettingsError("there is nothing to grade: list exercises under [points]")
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error
    name, extensions = rules.name or path.stem, dict(settings["extensions"])
    return Assignment(
        name, tasks, rules, model, key, settings_file=path, late=late, extensions=extensions
    )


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
        lines = map(str.strip, read_lines(path, encoding))
        settings.read_file((x.lower() if x.startswith("[") else x for x in lines), str(path))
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


def _section(section: configparser.SectionProxy, settings: type[AnySettings]) -> AnySettings:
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
    with spelling_options(lambda name, _: name):  # These are keys of a file, and not flags.
        return settings(**values)


def _tasks(settings: configparser.ConfigParser, own: list[Exercise], rules: Rules) -> list[Task]:
    """A later line overrides an earlier one. With no [points], all of one's own are set."""
    points = _spread(settings["points"] or dict.fromkeys(e.name for e in own), own, divide=True)
    hidden = _spread(settings["hidden"], own, divide=False)
    if any(share > 1 for share in hidden.values()):
        raise SettingsError("each value under [hidden] is a share of the points, from 0 to 1")
    shares = {e: hidden.get(e, rules.hidden) for e, value in points.items() if value}
    names = [signature.name for exercise in shares for signature in signatures(exercise)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SettingsError(f"two exercises have a function named {twice[0]}: rename yours")
    tasks = [Task(e, points[e], share, draw_cases(e, rules.seed)) for e, share in shares.items()]
    for task in tasks:
        if task.exercise in own:
            check_key(task.exercise, task.cases)
    return tasks


def _spread(
    lines: Mapping[str, str | None], own: list[Exercise], divide: bool
) -> dict[Exercise, float]:
    """Give each line's number to the exercises that it names. With no number, it is 1 a test."""
    values = {}
    for name, text in lines.items():
        exercises = _named(name, own)
        if divide and len(exercises) > 1:  # A whole assignment's points leave out its extras.
            exercises = [exercise for exercise in exercises if exercise.name not in EXTRA]
        tests = {exercise: len(result_names(exercise)) for exercise in exercises}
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
    """The instructor's own exercise of this name, or else the built-in exercise or assignment."""
    if found := [exercise for exercise in own if exercise.name == name]:
        return found[-1:]
    if name.lower() in BUILT_IN:
        return built_in(name.lower())
    known = {e.name.lower(): e for exercises in [*map(built_in, BUILT_IN), own] for e in exercises}
    if name.lower() not in known:
        raise SettingsError(f"there is no exercise named {name}: there are {', '.join(known)}")
    return [known[name.lower()]]
