"""The starter file that students fill in, as a script or as a notebook."""

import ast
import builtins
import inspect
import math
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np

from scratchlm._support.notebooks import notebook_json
from scratchlm._support.writing import PathLike, replacing
from scratchlm.course.assignments.assignment import BUILT_IN, Assignment
from scratchlm.course.assignments.exercise import Exercise, Function, signatures
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.assignments.self_check import SUFFIX, self_check_bytes
from scratchlm.errors import InputError, OutputError
from scratchlm.text.files import DEFAULT_ENCODING

_RULES = (
    "Replace each `raise NotImplementedError` with your code. Keep the functions' names and the "
    "order of their arguments and results. Keep this file's name, stay in float64, and never "
    "change an argument in place. You may add helper functions, here or in other files that you "
    "also hand in."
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
    self_check: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> Path:
    """Write an assignment's starter into a folder, and return its path. It never overwrites one.

    With `self_check`, the folder also gets `NAME-check.json`. It holds the visible tests and none
    of your code, and students give it to `check_submission` in place of your settings.
    """
    loaded = load_assignment(assignment, encoding)
    if not loaded.tasks:
        raise InputError(f"{assignment} asks only for a model, so there is no starter to write")
    if loaded.is_self_check:
        raise InputError(f"{assignment} holds only tests: get the starter from your instructor")
    path = Path(folder, loaded.name + (".ipynb" if notebook else ".py"))
    if path.exists():
        raise OutputError(f"{path} exists, and may hold work: move it, or choose another folder")
    tests = self_check_path(path) if self_check else Path(assignment)
    is_checkable = self_check or assignment in BUILT_IN
    paragraphs = _introduction(loaded, [tests.name, path.name] if is_checkable else [])
    stubs = [_stubs(task.exercise) for task in loaded.tasks]
    if notebook:
        cells = [("markdown", "# " + "\n\n".join(paragraphs)), ("code", "import numpy as np")]
        for task, code in zip(loaded.tasks, stubs, strict=True):
            cells += [("markdown", f"## `{task.exercise.name}`"), ("code", code)]
        text = notebook_json(cells + _check_cells(tests.name, path.name, is_checkable))
    else:
        header = "\n\n".join(textwrap.fill(p, 96, break_on_hyphens=False) for p in paragraphs)
        text = "\n\n\n".join([f"{_docstring(header)}\n\nimport numpy as np", *stubs])
    files = {tests: self_check_bytes(loaded)} if self_check else {}
    make_folder(folder)
    for target, content in {**files, path: f"{text}\n".encode()}.items():
        with replacing(target) as file:
            file.write(content)
    return path


def self_check_path(starter: Path) -> Path:
    """Where the self-check of a starter is written."""
    return starter.with_name(f"{starter.stem}-check{SUFFIX}")


def make_folder(folder: PathLike) -> None:
    """Make a folder for output, if it is not there yet."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _introduction(assignment: Assignment, check_arguments: list[str]) -> list[str]:
    paragraphs = [f"Assignment: {assignment.name}", _RULES]
    if any(task.exercise.backward for task in assignment.tasks):
        paragraphs.append(_CACHES)
    if extras := [task.exercise.name for task in assignment.tasks if not task.points]:
        paragraphs.append(
            f"Extra, for practice: {', '.join(extras)}. It is checked once you write it, and earns "
            "no points unless your instructor sets it."
        )
    packages = ", ".join(["NumPy", *assignment.rules.package_names])
    paragraphs.append(f"Besides the standard library, you may import only {packages}.")
    if banned := assignment.rules.banned_modules:
        paragraphs.append(f"You may not import {', '.join(banned)}.")
    if check_arguments:
        quoted = (f'"{name}"' if " " in name else name for name in check_arguments)
        paragraphs.append(f"To check it: `scratchlm course check {' '.join(quoted)}`")
    return paragraphs


def _check_cells(tests: str, notebook: str, has_tests: bool) -> list[tuple[str, str]]:
    advice = (
        "## Check your work\n\nSave the notebook first, because the saved file is what is checked. "
        'Add `only="NAME"` to check one function.'
    )
    if not has_tests:
        advice += f" This needs `{tests}` from your instructor, if they hand it out."
    call = f"check_submission({tests!r}, {notebook!r})"
    return [
        ("markdown", advice),
        ("code", f"from scratchlm.course import check_submission\n\n{call}"),
    ]


def _stubs(exercise: Exercise) -> str:
    stubs = []
    functions = filter(None, (exercise.function, exercise.backward))
    for function, (name, _, returns) in zip(functions, signatures(exercise), strict=True):
        cache = ["cache"] if exercise.backward and function is exercise.function else []
        text = f"{inspect.getdoc(function) or name}\n\nReturns: {', '.join(returns + cache)}"
        body = textwrap.indent(f"{_docstring(text)}\nraise NotImplementedError", "    ")
        stubs.append(f"def {name}{_parameters(function)}:\n{body}")
    return "\n\n\n".join(stubs)


class _Source(str):
    """Code, which a signature prints without quotes."""

    __repr__ = str.__str__


def _parameters(function: Function) -> str:
    """The function's parameters in brackets, with their defaults and without annotations."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.default is not parameter.empty:
            parameter = parameter.replace(default=_Source(_as_code(parameter.default)))
        parameters.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def _as_code(value: object) -> str:
    """A default value as the starter can write it, with only NumPy imported. Otherwise None."""
    if isinstance(value, np.ndarray):
        return f"np.array({_as_code(value.tolist())})"
    if isinstance(value, np.generic):
        return _as_code(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    name = getattr(value, "__name__", "")
    for prefix, module in (("", builtins), ("np.", np)):
        if name and vars(module).get(name) is value:
            return prefix + name
    with suppress(ValueError, SyntaxError):
        return repr(ast.literal_eval(repr(value)))
    return "None"


def _docstring(text: str) -> str:
    return '"""' + text.replace("\\", "\\\\").replace('"""', r"\"\"\"") + '\n"""'
