"""Known-wrong variants of the keys. Text files beside each key list them:

    linear_backward | missing transpose: what to tell the student
    - dy @ W
    + dy @ W.T

The advice may go on over indented lines. There may be several pairs of - and + lines.
"""

import importlib
import inspect
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType

from scratchlm.course.assignments.drawing import LONG, THIN
from scratchlm.course.assignments.exercise import USUAL_SIZES, Exercise, Function

_source = cache(inspect.getsource)


@dataclass(frozen=True)
class Variant:
    """A solution's function, with some of its text replaced. Call it as one would the original."""

    solution: ModuleType
    name: str
    mistake: str
    edits: tuple[tuple[str, str], ...]

    def __call__(self, *arguments: object) -> object:
        return self._function(*arguments)

    @property
    def source(self) -> str:
        """The wrong function's definition."""
        source = _source(getattr(self.solution, self.name))
        docstring, quotes, body = source.rpartition('"""')
        for old, new in self.edits:
            if old not in body:
                raise ValueError(f"{self.name} does not contain {old!r}")
            body = body.replace(old, new)
        return docstring + quotes + body

    @cached_property
    def _function(self) -> Function:
        namespace = dict(vars(self.solution))
        exec(self.source, namespace)  # Only ever this package's own text.
        return namespace[self.name]


@cache
def variants(assignment: str) -> list[Variant]:
    """Every known-wrong variant of an assignment's solution."""
    solution = importlib.import_module(f"scratchlm.course.assignments.solutions.{assignment}")
    files = sorted(Path(inspect.getfile(solution)).parent.glob(f"{assignment}*.txt"))
    text = "\n".join(file.read_text("utf-8") for file in files)
    found = []
    for entry in text.replace("\n  ", " ").strip().split("\n\n"):
        heading, *lines = entry.split("\n")
        name, mistake = heading.split(" | ", 1)
        edits = zip((old[2:] for old in lines[::2]), (new[2:] for new in lines[1::2]), strict=True)
        found.append(Variant(solution, name, mistake, tuple(edits)))
    return found


def exercise(
    function: Function, inputs: Function, returns: str, gradients: str = "", *, draws: int = 1
) -> Exercise:
    """A built-in exercise, with its key's backward pass if it has gradients, and its mistakes.

    It has the usual sizes, and then `draws` inputs of each thin and each long size.
    """
    name = function.__name__.replace("_forward", "_backward")
    backward = getattr(inspect.getmodule(function), name) if gradients else None
    mistakes: dict[str, Function | tuple[Function, Function]] = {}
    for variant in variants(function.__module__.rpartition(".")[2]):
        if variant.name == function.__name__:
            mistakes[variant.mistake] = variant
        elif variant.name == name:
            mistakes[variant.mistake] = (function, variant)
    return Exercise(
        function,
        inputs,
        returns=returns,
        backward=backward,
        gradients=gradients,
        mistakes=mistakes,
        sizes=(*USUAL_SIZES, *sorted((THIN + LONG) * draws)),
    )
