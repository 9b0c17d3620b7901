"""The starter file that students fill in, as a script or as a notebook."""

import inspect
import json
import textwrap
from pathlib import Path
from typing import Any

from scratchlm.course.assignments.assignment import BUILT_IN, Assignment, load_assignment
from scratchlm.course.assignments.exercise import Exercise, signatures
from scratchlm.errors import InputError, OutputError
from scratchlm.storage import PathLike, replacing
from scratchlm.text.files import DEFAULT_ENCODING

_RULES = (
    "Replace each `raise NotImplementedError` with your code. Keep the functions' names and the "
    "order of their arguments and results. You need only NumPy, and may add helpers of your own. "
    "Keep everything in this one file, stay in float64, and never change an argument in place."
)
_CACHES = (
    "A forward pass also returns a cache: anything at all that its backward pass will need. "
    "`dx` always means ∂loss/∂x, and has the shape of x. Derive each gradient by hand."
)


def write_handout(
    assignment: PathLike,
    folder: PathLike,
    *,
    notebook: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> Path:
    """Write an assignment's starter into a folder, and return its path. Nothing is overwritten."""
    loaded = load_assignment(assignment, encoding)
    if not loaded.tasks:
        raise InputError(f"{assignment} asks only for a model, so there is no starter to write")
    path = Path(folder, loaded.name + (".ipynb" if notebook else ".py"))
    if path.exists():
        raise OutputError(f"{path} exists, and may hold work: move it, or choose another folder")
    make_folder(folder)
    paragraphs = _introduction(loaded, path.name if assignment in BUILT_IN else None)
    stubs = [_stubs(task.exercise) for task in loaded.tasks]
    if notebook:
        cells = [("markdown", "# " + "\n\n".join(paragraphs)), ("code", "import numpy as np")]
        for task, code in zip(loaded.tasks, stubs, strict=True):
            cells += [("markdown", f"## `{task.exercise.name}`"), ("code", code)]
        text = _notebook(cells)
    else:
        header = "\n\n".join(textwrap.fill(paragraph, 96) for paragraph in paragraphs)
        text = "\n\n\n".join([f"{_docstring(header)}\n\nimport numpy as np", *stubs])
    with replacing(path) as file:
        file.write(f"{text}\n".encode())
    return path


def make_folder(folder: PathLike) -> None:
    """Make a folder for output, if it is not there yet."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _introduction(assignment: Assignment, checkable_as: str | None) -> list[str]:
    paragraphs = [f"Assignment: {assignment.name}", _RULES]
    if any(task.exercise.backward for task in assignment.tasks):
        paragraphs.append(_CACHES)
    if banned := assignment.rules.banned_modules:
        paragraphs.append(f"You may not import {', '.join(banned)}.")
    if checkable_as:
        paragraphs.append(f"To check it: `scratchlm course check {assignment.name} {checkable_as}`")
    return paragraphs


def _stubs(exercise: Exercise) -> str:
    stubs = []
    functions = (exercise.function, exercise.backward)
    for function, (name, parameters, returns) in zip(functions, signatures(exercise), strict=False):
        cache = ["cache"] if exercise.backward and function is exercise.function else []
        text = f"{inspect.getdoc(function) or name}\n\nReturns: {', '.join(returns + cache)}"
        body = textwrap.indent(f"{_docstring(text)}\nraise NotImplementedError", "    ")
        stubs.append(f"def {name}({', '.join(parameters)}):\n{body}")
    return "\n\n\n".join(stubs)


def _docstring(text: str) -> str:
    return '"""' + text.replace("\\", "\\\\").replace('"""', r"\"\"\"") + '\n"""'


def _notebook(cells: list[tuple[str, str]]) -> str:
    unrun: dict[str, Any] = {"execution_count": None, "outputs": []}
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    notebook = {
        "cells": [
            {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
            | (unrun if kind == "code" else {})
            for kind, source in cells
        ],
        "metadata": {"kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False)
