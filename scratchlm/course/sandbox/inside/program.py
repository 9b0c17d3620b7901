"""The part of a submission that its graded functions need.

A notebook also trains, plots and prints. None of that is run, unless a graded function uses a
name that it sets.
"""

import __future__

import ast
import dis
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from types import CodeType

from .parsing import Broken, parse

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_REFLECTION = {"globals", "vars", "eval", "exec"}


class Statement:
    """One top-level statement, and the global names that it reads, binds and changes."""

    def __init__(self, node: ast.stmt, label: str) -> None:
        self.node, self.label = node, label
        # Annotations are left unevaluated, so `x: torch.Tensor` needs no torch.
        flags = __future__.annotations.compiler_flag
        self.code = compile(ast.Module([node], []), label, "exec", flags)
        self.reads = _operands(_nested(self.code), "LOAD_NAME", "LOAD_GLOBAL")
        self.binds = _operands([self.code], "STORE_NAME")
        self.changes = _operands(_nested(self.code), "STORE_GLOBAL")
        self.mentioned_in_calls: set[str] = set()
        for inner in ast.walk(node):
            if isinstance(inner, ast.Subscript | ast.Attribute) and type(inner.ctx) is ast.Store:
                self.changes |= _names(inner.value) & self.reads
            elif isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Call):
                self.mentioned_in_calls |= _names(inner) & self.reads
        self.is_definition = isinstance(node, _DEFINITIONS)

    @property
    def is_quick(self) -> bool:
        """Whether it is an import, or a `def` that calls nothing while it is being defined."""
        if isinstance(self.node, ast.FunctionDef):
            calls = any(isinstance(inner, ast.Call) for inner in ast.walk(self.node.args))
            return not calls and not self.node.decorator_list
        return isinstance(self.node, _IMPORTS)

    @property
    def imports(self) -> list[str]:
        """The modules that it imports, if it is an import."""
        if isinstance(self.node, ast.Import):
            return [alias.name for alias in self.node.names]
        return [self.node.module or ""] if isinstance(self.node, ast.ImportFrom) else []


class Program:
    """A submission's statements. `cells` maps a label, such as "cell 3", to its code."""

    def __init__(self, cells: Mapping[str, str]) -> None:
        self.lines = {label: code.split("\n") for label, code in cells.items()}
        self.statements: list[Statement] = []
        self.broken: list[tuple[str, Broken]] = []
        for label, lines in self.lines.items():
            for parsed in parse(lines):
                if isinstance(parsed, Broken):
                    self.broken.append((label, parsed))
                else:
                    self._add(parsed, label)

    def _add(self, node: ast.stmt, label: str) -> None:
        if isinstance(node, ast.Import) and len(node.names) > 1:
            for alias in node.names:  # `import torch, numpy` must still give NumPy.
                self._add(ast.copy_location(ast.Import([alias]), node), label)
            return
        try:
            self.statements.append(Statement(node, label))
        except SyntaxError as error:  # The compiler finds some that the parser does not.
            self.broken.append((label, Broken(error, [getattr(node, "name", "")])))

    def place(self, label: str, line: int | None) -> str:
        """Where a line is, and what it says."""
        lines, line = self.lines[label], line or 1
        text = lines[line - 1].strip()[:120] if 0 < line <= len(lines) else ""
        return f"{label}, line {line}" + (f": {text}" if text else "")

    def needed_by(self, functions: Collection[str]) -> list[Statement]:
        """The statements that these functions depend on, in order."""
        effects = self._effects(functions)
        names = set(functions)
        kept = {statement for statement in self.statements if _sets_unknown_names(statement)}
        while True:
            names = names.union(*(statement.reads for statement in kept))
            found = {
                statement
                for statement in self.statements
                if effects[statement] & names or (statement.is_definition and names & _REFLECTION)
            }
            if found <= kept:
                return [statement for statement in self.statements if statement in kept]
            kept |= found

    def scratch_names(self, statement: Statement, functions: Collection[str]) -> set[str]:
        """The names that this statement must not turn from a function into data.

        `perplexity = perplexity(text)` and `sum = 0` are scratch work, since a function is graded
        or called under that name, or since every graded function is defined above them.
        """
        if statement.is_definition or statement.imports:
            return set()
        later = self.statements[self.statements.index(statement) :]
        if not any(other.is_definition and other.binds & {*functions} for other in later):
            return statement.binds
        return statement.binds & (self._called_in_definitions | {*functions})

    @cached_property
    def _called_in_definitions(self) -> set[str]:
        nodes = (node for s in self.statements if s.is_definition for node in ast.walk(s.node))
        callees = (node.func for node in nodes if isinstance(node, ast.Call))
        return {callee.id for callee in callees if isinstance(callee, ast.Name)}

    def _effects(self, graded: Collection[str]) -> dict[Statement, set[str]]:
        """The names that running each statement may set or change."""
        variables: set[str] = set()
        for statement in self.statements:
            if isinstance(statement.node, ast.Assign | ast.AnnAssign):
                variables |= statement.binds
        direct = {s: s.changes | (s.mentioned_in_calls & variables) for s in self.statements}
        helpers = {
            name: direct[statement]
            for statement in self.statements
            for name in statement.binds
            if statement.is_definition and name not in graded
        }
        effects = {}
        for statement in self.statements:
            if statement.is_definition:  # Its body does not run yet, but its decorators do.
                effect, called = set(), _names(*getattr(statement.node, "decorator_list", ()))
            else:
                effect, called = direct[statement], statement.reads
            effects[statement] = statement.binds.union(
                effect, *(helpers.get(name, ()) for name in called)
            )
        return effects


def _sets_unknown_names(statement: Statement) -> bool:
    if isinstance(statement.node, ast.ImportFrom):
        return statement.node.names[0].name == "*"
    return not statement.is_definition and bool(statement.reads & {"globals", "exec"})


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _operands(codes: Iterable[CodeType], *operations: str) -> set[str]:
    """The compiler has already told local names from global ones, so ask its output."""
    steps = (step for code in codes for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in operations}


def _names(*nodes: ast.AST) -> set[str]:
    return {inner.id for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name)}
