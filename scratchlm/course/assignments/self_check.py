"""The self-check: an assignment's visible tests as plain data, for students to check at home.

It holds each visible case, and what each known mistake returns on it: for a wrong forward pass,
also the gradients that the right backward pass then gives. It holds no code, and nothing secret.
"""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from scratchlm.course.assignments.assignment import Assignment, Task
from scratchlm.course.assignments.cases import Case, outcome
from scratchlm.course.assignments.exercise import Exercise, Function, Outputs, signatures
from scratchlm.course.sandbox.inside import wire
from scratchlm.course.settings import Rules
from scratchlm.errors import InputError
from scratchlm.text.files import open_bytes

SUFFIX = ".json"
_FORMAT = "scratchlm self-check 1"
_PUBLIC_RULES = ("seed", "banned", "packages", "python", "seconds", "megabytes")

Recorded: TypeAlias = Sequence[Outputs | str]
"""For each case, what a function returned, or the name of the exception that it raised."""


def self_check_bytes(assignment: Assignment) -> bytes:
    """The file's content."""
    tasks = [task for task in assignment.tasks if task.share(hidden=False)]
    if not tasks:
        raise InputError("every test is hidden, so a self-check would be empty: lower `hidden`")
    public = {name: getattr(assignment.rules, name) for name in _PUBLIC_RULES}
    return wire.dumps(
        {
            "format": _FORMAT,
            "rules": {**public, "name": assignment.name},
            "tasks": [_record(task) for task in tasks],
        }
    )


def read_self_check(path: Path) -> Assignment:
    """An assignment that marks as the original's visible tests do."""
    with open_bytes(path) as file:
        content = file.read()
    try:
        saved = wire.loads(content)
        if saved["format"] != _FORMAT:
            raise ValueError("another format")
        rules = replace(Rules(**saved["rules"]), exercises=None, hidden_seed=None)
        tasks = [*map(_replay, saved["tasks"])]
        return Assignment(rules.name or path.stem, tasks, rules, is_self_check=True)
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{path} is not a self-check, or is damaged: get it again from your instructor"
        ) from error


def _record(task: Task) -> dict[str, object]:
    exercise = task.exercise

    def recorded(version: Function | tuple[Function, Function]) -> Recorded:
        outcomes = (outcome(exercise, version, case) for case in task.cases)
        return [type(o).__name__ if isinstance(o, Exception) else o for o in outcomes]

    mistakes = {}
    for name, wrong in exercise.mistakes.items():
        mistakes[name] = {"backward": isinstance(wrong, tuple), "outcomes": recorded(wrong)}
        if exercise.backward and callable(wrong):
            mistakes[name]["gradients"] = recorded((wrong, exercise.backward))
    return {
        "functions": signatures(exercise),
        "points": task.points * task.share(hidden=False),
        "rtol": exercise.rtol,
        "atol": exercise.atol,
        "cases": task.cases,
        "mistakes": mistakes,
    }


def _replay(saved: dict[str, Any]) -> Task:
    """A task whose functions look their answers up. A cache is a case's number and gradients."""
    cases = [Case(*case) for case in saved["cases"]]
    numbers = {_identity(case.arguments): number for number, case in enumerate(cases)}
    first, *second = saved["functions"]
    right_gradients = [case.gradients for case in cases]

    def forward(outcomes: Recorded, gradients: Recorded | None = None) -> Function:
        def function(*arguments: object) -> object:
            number = numbers[_identity(arguments)]
            cache = number, (gradients or right_gradients)[number]
            return _returned(outcomes[number], *[cache] * len(second))

        return _named(function, *first[:2])

    def backward(outcomes: Recorded | None = None) -> Function:
        def function(*arguments: Any) -> object:
            number, gradients = arguments[-1]
            return _returned(outcomes[number] if outcomes else gradients)

        return _named(function, *second[0][:2])

    right = forward([case.results for case in cases])
    exercise = Exercise(
        right,
        lambda rng, size: (),
        returns=" ".join(first[2]),
        backward=backward() if second else None,
        gradients=" ".join(second[0][2]) if second else "",
        mistakes={
            name: (right, backward(m["outcomes"]))
            if m["backward"]
            else forward(m["outcomes"], m.get("gradients"))
            for name, m in saved["mistakes"].items()
        },
        rtol=saved["rtol"],
        atol=saved["atol"],
    )
    return Task(exercise, float(saved["points"]), 0, cases)


def _identity(arguments: Outputs) -> bytes:
    """A generator is known by its state, since NumPy 1 forgets the seed of a copy."""
    return wire.dumps(
        [x.bit_generator.state if isinstance(x, np.random.Generator) else x for x in arguments]
    )


def _returned(recorded: Outputs | str, *cache: object) -> object:
    if isinstance(recorded, str):
        raise type(recorded, (Exception,), {})
    values = (*recorded, *cache)
    return values[0] if len(values) == 1 else values


def _named(function: Function, name: str, parameters: list[str]) -> Function:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__name__ = name
    vars(function)["__signature__"] = inspect.Signature(
        [inspect.Parameter(parameter, kind) for parameter in parameters]
    )
    return function
