"""What a piece of code computes, in a form that a disguise does not change. It is never run.

A fingerprint is the hash of an operation with its operands, from one to four levels deep.
A variable stands for the expression that was last assigned to it. So no fingerprint depends on
names, comments, temporary variables, or the order of independent statements or of `a * b`.
The starter has only docstrings and `raise` statements, which have no fingerprints.
"""

import ast
import builtins
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from scratchlm.course.sandbox.inside.parsing import Broken, parse

_DEPTH = 4
_VARIABLE = (hash("variable"),) * (_DEPTH + 1)
_SKIPPED = (ast.Raise, ast.Assert, ast.Import, ast.ImportFrom, ast.Pass)
_OPERATORS = (ast.operator, ast.unaryop, ast.boolop, ast.cmpop)

Hashes = tuple[int, ...]
"""An expression's hash when it is cut off at each depth, from 0 to `_DEPTH`."""


class Definition(NamedTuple):
    """A function, a class or a variable of a module: its lines, and the fingerprints of each."""

    lines: list[str]
    fingerprints: list[set[int]]


def definitions(texts: Iterable[str], wanted: Collection[str] | None) -> dict[str, Definition]:
    """The wanted functions and all that they use, so that unused code hides nothing.

    With None, it is every function and method but the constructors.
    """
    defined: dict[str, tuple[ast.stmt, list[str]]] = {}
    for text in texts:
        lines = text.split("\n")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as those for a student's "\d".
            statements = [node for node in parse(lines) if not isinstance(node, Broken)]
        for name, node in _named(statements, methods=wanted is None):
            defined[name] = node, lines
    waiting = list(defined if wanted is None else wanted)
    found = {}
    for name in waiting:
        if name in defined and name not in found:
            node, lines = defined[name]
            reader = _Reader(wanted or ())
            with suppress(RecursionError):
                reader.read(node)
            numbers = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            fingerprints = [reader.fingerprints[number] for number in numbers]
            found[name] = Definition(lines[numbers.start - 1 : numbers.stop - 1], fingerprints)
            waiting += reader.used
    return found


def _named(statements: list[ast.stmt], methods: bool) -> Iterator[tuple[str, ast.stmt]]:
    for node in statements:
        if isinstance(node, ast.ClassDef) and methods:
            named = _named(node.body, methods)
            yield from ((f"{node.name}.{n}", method) for n, method in named if n != "__init__")
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and not methods:
            yield node.targets[0].id, node


class _Reader:
    """Collects the fingerprints of each line, and the outside names that the code uses."""

    def __init__(self, fixed_names: Collection[str]) -> None:
        self.fingerprints: defaultdict[int, set[int]] = defaultdict(set)
        self.used: list[str] = []
        self._fixed_names = {*fixed_names, *vars(builtins)}
        self._values: dict[str, Hashes] = {}

    def read(self, node: ast.AST) -> Hashes:
        match node:
            case ast.FunctionDef(body=body) | ast.ClassDef(body=body):
                self._values |= {a.arg: _VARIABLE for a in ast.walk(node) if isinstance(a, ast.arg)}
                for statement in body:
                    self.read(statement)
            case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target, _, value):
                self._assign(target, value or ast.Pass())
            case ast.AugAssign(target=ast.Name(id=name), op=operator, value=value):
                operation = ast.BinOp(ast.Name(name, ast.Load()), operator, value)
                self._values[name] = self.read(ast.copy_location(operation, node))
            case ast.Name(id=name, ctx=ast.Store()):
                self._values[name] = _VARIABLE
            case ast.Name(id=name) if name in self._values:
                return self._values[name]
            case ast.Name(id=name):
                self.used.append(name)
                return (hash(name),) * (_DEPTH + 1) if name in self._fixed_names else _VARIABLE
            case ast.Attribute(value=ast.Name(id="self")) | ast.Attribute(attr="value"):
                pass  # A layer's weight is a parameter in a student's function.
            case ast.Constant(value=value):
                # A key of a dict is renamed as easily as a variable.
                return (hash(type(value) if isinstance(value, str) else (value,)),) * (_DEPTH + 1)
            case ast.Expr(value=value):
                return self.read(value)
            case _ if not isinstance(node, _SKIPPED):
                return self._operation(node)
        return _VARIABLE

    def _assign(self, target: ast.expr, value: ast.AST) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = list(zip(target.elts, map(self.read, value.elts), strict=False))
        else:
            pairs = [(target, self.read(value))]
        for place, hashes in pairs:
            if isinstance(place, ast.Name):
                self._values[place.id] = hashes
            else:
                self._add("=", [self.read(place), hashes], place.lineno)

    def _operation(self, node: ast.AST) -> Hashes:
        children = [c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.expr_context)]
        # A comprehension sets its variables before it uses them.
        children.sort(key=lambda child: not isinstance(child, ast.comprehension))
        operators = [type(child) for child in children if isinstance(child, _OPERATORS)]
        parts = [(c, self.read(c)) for c in children if not isinstance(c, _OPERATORS)]
        operands = [hashes for child, hashes in parts if not isinstance(child, ast.stmt)]
        name = getattr(node, "attr", None) or getattr(node, "arg", None)
        self.used += [name] if name else []  # It may be a function in the student's own module.
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
            operands.sort()
        return self._add((type(node), name, *operators), operands, getattr(node, "lineno", 0))

    def _add(self, label: object, operands: list[Hashes], line: int) -> Hashes:
        deeper = [hash((label, *(o[depth] for o in operands))) for depth in range(_DEPTH)]
        self.fingerprints[line].update(deeper)
        return hash(label), *deeper
