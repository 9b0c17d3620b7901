"""Evidence that a backward pass estimates its gradients as (f(x + ε) − f(x − ε)) / 2ε."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeGuard

import numpy as np

_SMALL = 1e-2


@contextmanager
def counting_nudges(inputs: Iterable[object], labels: Collection[str]) -> Iterator[list[str]]:
    """Collect each call of the student's own functions on a slightly changed forward input."""
    originals = [x for x in inputs if _is_real_array(x) and x.size >= 4]
    calls: list[str] = []

    def watch(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event == "call" and code.co_filename in labels and len(calls) < 10:
            given = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
            if any(_is_nudged(x, original) for x in given for original in originals):
                calls.append(code.co_name)

    sys.setprofile(watch if originals else None)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def divides_by_a_step(statements: Iterable[ast.AST]) -> bool:
    """Whether the code divides by a tiny constant. A formula for a derivative never needs to."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    settings: list[tuple[str, ast.AST]] = []
    for node in nodes:
        if isinstance(node, ast.Assign):
            settings.append((getattr(node.targets[0], "id", ""), node.value))
        elif isinstance(node, ast.arguments):
            names = [argument.arg for argument in node.args]
            settings += zip(names[::-1], node.defaults[::-1], strict=False)
    steps = {name for name, value in settings if _is_step(value, ())}
    return any(
        isinstance(node, ast.BinOp) and type(node.op) is ast.Div and _is_step(node.right, steps)
        for node in nodes
    )


def _is_step(node: ast.AST, steps: Collection[str]) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _is_step(node.left, steps) or _is_step(node.right, steps)
    if isinstance(node, ast.Name):
        return node.id in steps
    return isinstance(node, ast.Constant) and type(node.value) is float and 0 < node.value < _SMALL


def _is_real_array(x: object) -> TypeGuard[np.ndarray]:
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def _is_nudged(x: object, original: np.ndarray) -> bool:
    if not _is_real_array(x) or x.shape != original.shape:
        return False
    change = np.abs(x - original)
    return bool(np.count_nonzero(change) == 1 or 0 < change.max() < _SMALL)
