"""A class of independent correct solutions, and disguised copies, for `similarity.py`.

No real class is public, so this one is generated. A language model wrote two to four approaches to
each exercise, in class_solutions/, before the detector was written. A student takes an approach,
makes each choice in it, and has habits, such as `a @ b` or `np.dot(a, b)`. Every choice is skewed,
the first being twice as likely as the second, so that many students write the very same function.
The disguise `respelled` came after the detector, which was not changed to suit it.
"""

import ast
import copy
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

HABITS = {
    "MM": ["A @ B", "np.dot(A, B)", "A.dot(B)", "np.matmul(A, B)"],
    "BMM": ["A @ B", "np.matmul(A, B)"],
    "T": ["A.T", "A.transpose()", "np.transpose(A)"],
    "BT": ["A.transpose(0, 2, 1)", "A.swapaxes(1, 2)", "np.swapaxes(A, -1, -2)"],
    "SUM": ["A.sum(axis=B)", "np.sum(A, axis=B)", "A.sum(B)"],
    "SUMK": ["A.sum(axis=B, keepdims=True)", "np.sum(A, axis=B, keepdims=True)"],
    "MAX": ["A.max(axis=B, keepdims=True)", "np.max(A, axis=B, keepdims=True)"],
    "SQ": ["A ** 2", "A * A", "np.square(A)"],
    "LEN": ["A.shape[0]", "len(A)"],
    "ZEROS": ["np.zeros_like(A)", "np.zeros(A.shape)"],
    "FLAT": ["A.reshape(-1)", "A.ravel()", "A.flatten()"],
    "JOIN": ["np.concatenate(A, axis=1)", "np.hstack(A)", "np.concatenate(A, axis=-1)"],
    "SIGMOID": [
        "np.exp(np.minimum(A, 0)) / (1 + np.exp(-np.abs(A)))",
        "1 / (1 + np.exp(-np.clip(A, -700, 700)))",
        "np.exp(-np.logaddexp(0, -A))",
    ],
    "PAD": ['["<s>"] + A + ["</s>"]', '["<s>"] + list(A) + ["</s>"]', '["<s>", *A, "</s>"]'],
    "COUNT": ["A.get(B + (C,), 0)", "A[B + (C,)]", "A[(*B, C)]", "A.get(tuple(B) + (C,), 0)"],
    "TOTAL": [
        "sum(COUNT(A, B, u) for u in C)",
        "sum([COUNT(A, B, u) for u in C])",
        "sum(m for u, m in A.items() if len(u) == len(B) + 1 and u[:-1] == B)",
    ],
    "EMPTY": ["len(A) == 0", "not A", "A == ()"],
    "UNIFORM": ["1 / len(A)", "1.0 / len(A)"],
    "LOG": ["math.log(A)", "np.log(A)"],
    "EXP": ["math.exp(A)", "np.exp(A)"],
}
"""The spellings of each habit, whose arguments are A, B and C."""

IMPORTS = "import math\nfrom collections import Counter, defaultdict\n\nimport numpy as np\n\n"
DISGUISES = ("renamed", "reworked", "respelled", "partly own")

_CHOICE = re.compile("«([^«»]*)»")
_HELPERS = {"SIGMOID": "A", "COUNT": "A, B, C", "TOTAL": "A, B, C"}
_REMARKS = ["from the handout", "check the shapes", "TODO tidy", "chain rule", "see lecture 4"]


def solve(assignment: str, rng: random.Random) -> str:
    """One student's own solution."""
    text = (Path(__file__).parent / "class_solutions" / f"{assignment}.txt").read_text("utf-8")
    approaches: dict[str, list[str]] = {}
    for block in text.split("### ")[1:]:
        exercise, _, code = block.partition("\n")
        approaches.setdefault(exercise, []).append(code)
    code = "".join(_skewed(blocks, rng) for blocks in approaches.values())
    while _CHOICE.search(code):
        code = _CHOICE.sub(lambda choice: _skewed(choice[1].split("|"), rng), code)
    for habit, parameters in _HELPERS.items():
        if f"{habit}(" in code and rng.random() < 0.5:
            helper = f"def get_{habit.lower()}({parameters}):\n    return {habit}({parameters})\n"
            code = helper + code.replace(f"{habit}(", f"get_{habit.lower()}(")
    tree = _Habits(rng).visit(ast.parse(code))
    _add_temporaries(tree, rng.choice([0, 0.1, 0.3]), rng)
    _shuffle_statements(tree, rng.choice([0, 0.3]), rng)
    _rename(tree, rng, parameters=False)
    return IMPORTS + _commented(tree, rng)


def disguise(code: str, own: str, level: str, rng: random.Random) -> str:
    """A copy of `code`. `own` is what the copier would have written alone.

    renamed     new names and comments; functions and independent statements in another order
    reworked    also swapped operands, new temporary variables, and a function that is never used
    respelled   reworked, and with other idioms, such as np.matmul for @ and b < a for a > b
    partly own  reworked, and a third of the exercises are the copier's own work
    """
    tree = ast.parse(code)
    imports = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    mine = {node.name: node for node in ast.parse(own).body if isinstance(node, ast.FunctionDef)}
    if level == "partly own":
        exercises = sorted(
            {_exercise(name) for name in mine if not name.startswith(("get", "kn_"))}
        )
        rewritten = rng.sample(exercises, round(len(exercises) / 3))
        functions = mine | {n: f for n, f in functions.items() if _exercise(n) not in rewritten}
        imports += ast.parse(IMPORTS).body
    tree.body = list(functions.values())
    for function in tree.body:
        assert isinstance(function, ast.FunctionDef)
        function.body = function.body[bool(ast.get_docstring(function)) :]
    if level != "renamed":
        unused = copy.deepcopy(rng.choice(list(mine.values())))
        unused.name = "first_attempt"
        tree.body.append(unused)
        for node in ast.walk(tree):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and rng.random() < 0.5:
                node.left, node.right = node.right, node.left
        _add_temporaries(tree, 0.4, rng)
    if level == "respelled":
        _Respelling().visit(tree)
    rng.shuffle(tree.body)
    _shuffle_statements(tree, 0.7, rng)
    _rename(tree, rng, parameters=True)
    tree.body[:0] = imports
    return _commented(tree, rng)


def _exercise(function: str) -> str:
    return re.sub("_(for|back)ward$", "", function)


def _skewed(options: Sequence[Item], rng: random.Random) -> Item:
    return rng.choices(options, [1 / rank for rank in range(1, len(options) + 1)])[0]


class _Habits(ast.NodeTransformer):
    """Spells each habit in the student's usual way, nine times in ten."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._usual = {habit: _skewed(ways, rng) for habit, ways in HABITS.items()}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and (habit := node.func.id) in HABITS):
            return node
        is_usual = self._rng.random() < 0.9
        way = self._usual[habit] if is_usual else _skewed(HABITS[habit], self._rng)
        values = dict(zip("ABC", map(ast.unparse, node.args), strict=False))
        code = re.sub(r"\b[ABC]\b", lambda name: f"({values[name[0]]})", way)
        return self.visit(ast.parse(code, mode="eval").body)


class _Respelling(ast.NodeTransformer):
    """Writes each of these idioms in another way, wherever it occurs."""

    def visit(self, node: ast.AST) -> ast.AST:
        match self.generic_visit(node):
            case ast.BinOp(a, ast.MatMult(), b):
                code = f"np.matmul({ast.unparse(a)}, {ast.unparse(b)})"
            case ast.BinOp(a, ast.Pow(), ast.Constant(2)):
                code = f"np.square({ast.unparse(a)})"
            case ast.Attribute(a, "T"):
                code = f"np.transpose({ast.unparse(a)})"
            case ast.Subscript(ast.Attribute(a, "shape"), ast.Constant(0)):
                code = f"len({ast.unparse(a)})"
            case ast.Call(ast.Attribute(a, "sum" | "max" as method), rest, keywords):
                if ast.unparse(a) == "np":
                    return node
                code = f"np.{method}({', '.join(map(ast.unparse, [a, *rest, *keywords]))})"
            case ast.Compare(a, [ast.Gt()], [b]):
                return ast.Compare(b, [ast.Lt()], [a])
            case ast.Compare(a, [ast.Eq()], [b]):
                return ast.Compare(b, [ast.Eq()], [a])
            case ast.GeneratorExp(element, loops):
                return ast.ListComp(element, loops)
            case _:
                return node
        return ast.parse(code, mode="eval").body


def _add_temporaries(tree: ast.Module, share: float, rng: random.Random) -> None:
    """`y = a * b + c` becomes `t = a * b`, then `y = t + c`."""
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        for statement in list(function.body):
            value = getattr(statement, "value", None)
            if not isinstance(value, ast.BinOp) or rng.random() >= share:
                continue
            side = rng.choice(["left", "right"])
            if not isinstance(part := getattr(value, side), ast.Name | ast.Constant):
                name = f"t{rng.randrange(10**6)}"
                setattr(value, side, ast.Name(name, ast.Load()))
                new = ast.parse(f"{name} = {ast.unparse(part)}").body[0]
                function.body.insert(function.body.index(statement), new)


def _shuffle_statements(tree: ast.Module, share: float, rng: random.Random) -> None:
    """Swap neighbouring assignments, where neither uses a name that the other sets."""

    def names(statement: ast.stmt, context: type) -> set[str]:
        found = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        return {node.id for node in found if isinstance(node.ctx, context)}

    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        body = function.body
        for at in [*range(len(body) - 1)] * 2:
            first, second = pair = body[at : at + 2]
            if (
                all(isinstance(s, ast.Assign) and names(s, ast.Store) for s in pair)
                and not names(first, ast.Store) & names(second, object)
                and not names(second, ast.Store) & names(first, object)
                and rng.random() < share
            ):
                body[at : at + 2] = second, first


def _rename(tree: ast.Module, rng: random.Random, parameters: bool) -> None:
    """Give each function's variables new names."""
    for function in [node for node in tree.body if isinstance(node, ast.FunctionDef)]:
        nodes = list(ast.walk(function))
        local = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        given = {node.arg for node in nodes if isinstance(node, ast.arg)}
        old = sorted(local | given if parameters else local - given)
        stems = rng.choice([["val", "tmp", "res"], ["a", "m", "z"], ["part", "term", "item"]])
        numbers = rng.sample(range(99), len(old))
        new = {name: f"{rng.choice(stems)}{n}" for name, n in zip(old, numbers, strict=True)}
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = new.get(node.id, node.id)
            elif isinstance(node, ast.arg):
                node.arg = new.get(node.arg, node.arg)


def _commented(tree: ast.Module, rng: random.Random) -> str:
    share = rng.choice([0, 0.1, 0.3])
    lines = ast.unparse(ast.fix_missing_locations(tree)).splitlines()
    remarks = [f"  # {rng.choice(_REMARKS)}" * (rng.random() < share) for _ in lines]
    return "".join(
        f"{line}{line and remark}\n" for line, remark in zip(lines, remarks, strict=True)
    )
