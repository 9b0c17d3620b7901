"""Building submissions from the model solutions, and marking them."""

import importlib
import inspect
import json
import textwrap

from scratchlm.course import check_submission


def solution(assignment, *overrides):
    """The model solution's source. Later definitions replace its own."""
    module = importlib.import_module(f"scratchlm.course.assignments.solutions.{assignment}")
    return "\n\n".join([inspect.getsource(module), *map(textwrap.dedent, overrides)])


def notebook(*cells):
    """A notebook's text, with a heading as its first cell."""
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Homework"}, *code]})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def settings(folder, exercises, rules="", more=""):
    """A settings file that sets these exercises."""
    lines = "\n".join(exercises.split())
    return write(folder / "hw.ini", f"[assignment]\n{rules}\n[points]\n{lines}\n{more}")


def check(folder, exercises, code, rules="", name="answer.py"):
    return check_submission(settings(folder, exercises, rules), write(folder / name, code))


def failures(report):
    """Each failed test's short name for its mistake."""
    return {test.name: test.mistake for test in report.tests if not test.passed}


def feedback(report, name):
    return next(test.feedback for test in report.tests if test.name.startswith(name))
