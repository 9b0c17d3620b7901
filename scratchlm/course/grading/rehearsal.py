"""Grading the reference solution first, so that a faulty machine or setting costs no student."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from scratchlm.course.assignments.assignment import (
    BUILT_IN,
    Assignment,
    Task,
    built_in,
    model_solution,
)
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.files import File
from scratchlm.course.grading.report import Mark
from scratchlm.course.grading.submission import read_code
from scratchlm.course.sandbox.packages import locate
from scratchlm.course.sandbox.sandbox import Code, Disqualified, Sandbox
from scratchlm.course.settings import Rules
from scratchlm.errors import SettingsError, install_command

_PROBE = """
import os, numpy

def unreadable():
    folders = [os.path.dirname(module.__file__) for module in (os, numpy)]
    return [folder for folder in folders if not os.access(folder, os.R_OK | os.X_OK)]

def load(module):
    __import__(module)
"""


def rehearse(assignment: Assignment, user: str | None) -> None:
    """Raise SettingsError unless the reference earns every mark under the students' conditions."""
    _import_packages(assignment.rules, user)
    # A ban is a rule for students, which the reference need not have been written to.
    rules = replace(assignment.rules, banned="scratchlm")
    left = assignment.tasks
    for name in BUILT_IN:
        if left and (tasks := [task for task in left if task.exercise in built_in(name)]):
            left = [task for task in left if task.exercise not in built_in(name)]
            _stop_for(_failures({f"{name}.py": model_solution(name)}, tasks, rules, user), user)
    if left and assignment.key:
        cells = read_code(File.at(assignment.key, "key.py"))
        if failures := _failures(cells, left, rules, user):
            # A key need not be a valid submission: it may call a library that students may not.
            generous = replace(rules, seconds=60 + rules.seconds, megabytes=2048 + rules.megabytes)
            anyway = {test.name for test in _failures(cells, left, generous, None)}
            _stop_for([test for test in failures if test.name not in anyway], user)


def unreadable_python(user: str | None) -> str:
    """Why this user's imports would fail, if they would."""
    if user is None:
        return ""
    with closing(Sandbox(Code({"probe": _PROBE}, {}), ["unreadable"], Rules(), user)) as sandbox:
        reply = sandbox.call("unreadable", [])
    if reply.value == []:
        return ""
    folder = reply.value[0] if reply.value else Path(sys.executable).parent
    return (
        f"the user {user} cannot read this Python ({folder}), so correct work would fail at its "
        "imports: install Python and scratchlm where all users can read them, such as in /opt"
    )


def _import_packages(rules: Rules, user: str | None) -> None:
    with closing(Sandbox(Code({"probe": _PROBE}, {}), ["load"], rules, user)) as sandbox:
        for name, requirement in zip(rules.package_names, rules.requirements, strict=True):
            try:
                errors = [sandbox.call("load", [module]).error for module in locate(name).modules]
            except Disqualified as reason:
                errors = [str(reason)]
            if all(errors):
                command = install_command(
                    requirement if requirement == name else f'"{requirement}"'
                )
                cure = "mend that" if locate(name).folder else f"run {command}"
                raise SettingsError(
                    f"the assignment allows {name}, but students' code cannot import it here "
                    f"({errors[0].splitlines()[0]}): {cure}"
                )


def _failures(
    cells: dict[str, str], tasks: list[Task], rules: Rules, user: str | None
) -> list[Mark]:
    visible = [task._replace(hidden=0) for task in tasks]
    *_, report = Checking(Assignment("", visible, rules), [], user).check_code(Code(cells, {}))
    return [test for test in report.tests if not test.passed]


def _stop_for(failures: list[Mark], user: str | None) -> None:
    if failures:
        test, as_user = failures[0], f" as {user}" if user else ""
        raise SettingsError(
            f"the reference solution loses marks when it is run{as_user} here, so students would "
            f"too. Nothing was graded. {test.function}: {test.feedback.splitlines()[0]}"
        )
