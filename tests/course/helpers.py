"""Building submissions from the model solutions, and marking them."""

import io
import json
import textwrap
import zipfile

import numpy as np

from scratchlm.course import check_submission
from scratchlm.course.assignments.assignment import model_solution
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.exercise import copied, signatures
from scratchlm.course.grading.judge import Judge
from scratchlm.course.sandbox.sandbox import Reply


def solution(assignment, *overrides):
    """The model solution's source. Later definitions replace its own."""
    return "\n\n".join([model_solution(assignment), *map(textwrap.dedent, overrides)])


def notebook(*cells):
    """A notebook's text, with a heading as its first cell."""
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Homework"}, *code]})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_zip(path, files):
    """A zip of texts or bytes, by name."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def zipped(files):
    return write_zip(io.BytesIO(), files).getvalue()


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


class InProcess:
    """A stand-in for the sandbox, for code that is known to be harmless."""

    def __init__(self, functions):
        self.functions, self.caches = functions, {}

    def call(self, name, arguments, keep_as="", cache_from="", watch=False):
        cache = [self.caches[cache_from]] if cache_from else []
        try:
            with np.errstate(all="ignore"):
                value = self.functions[name](*copied(arguments), *cache)
        except Exception as error:
            return Reply(error=f"{type(error).__name__}: {error}")
        if keep_as:
            self.caches[keep_as], value = value[-1], (*value[:-1], None)
        return Reply(value)


def verdicts(exercise, functions, seed=0):
    """For each result, the name of its function and the judge's verdict."""
    found = Judge(exercise, draw_cases(exercise, seed), InProcess(functions)).verdicts()
    owners = [signature.name for signature in signatures(exercise) for _ in signature.returns]
    return list(zip(owners, found, strict=True))


def told(pairs, name):
    """The first line of each thing that the judge says about the function `name`."""
    return {v.feedback.splitlines()[0] for owner, v in pairs if owner == name and v.credit < 1}
