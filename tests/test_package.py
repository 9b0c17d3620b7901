"""The package's shape: its rows, its public names and its start-up."""

import ast
import graphlib
import importlib
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import scratchlm
from scratchlm.cli.main import COMMANDS, KINDS

PACKAGE = Path(scratchlm.__file__).parent
ROWS = [
    ["errors", "_support"],
    ["text", "storage"],
    ["nn", "inference"],
    ["ngram", "fused"],
    ["models", "vectors", "retrieval"],
    ["pretrained", "adaptation"],
    ["loading"],
    ["training", "apps"],
    ["course", "explain", "server"],
    ["cli"],
    ["__init__", "__main__"],
]
ROW = {name: row for row, names in enumerate(ROWS) for name in names}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    """Every module that a file imports, even inside a function or only for type checking."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
            home = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{home}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else home for name in names)


@pytest.fixture(scope="module")
def imports():
    """What each file imports. `nn.LSTM` is a lazy re-export, and the one exception to the rows."""
    found = {name: set(imported_by(path)) - {name} for name, path in FILES.items()}
    found["scratchlm.nn.compiled"] = set()
    return found


def top(module):
    return f"{module}.__init__".split(".")[1]


def test_a_package_imports_only_from_rows_below_its_own(imports):
    wrong = [
        f"{name} imports {module}"
        for name, modules in imports.items()
        for module in modules & FILES.keys()
        for own, other in [(top(name), top(module))]
        # The two lowest rows are mostly single files, which may use each other.
        if not (other == own or ROW[other] < ROW[own] or ROW[other] == ROW[own] <= 1)
        and (own, module) != ("cli", "scratchlm")
    ]
    assert not wrong, "\n".join(wrong)


def test_no_files_import_each_other_in_a_circle(imports):
    graphlib.TopologicalSorter(imports).prepare()  # Its error lists the circle.


def test_only_the_command_line_names_a_flag():
    flag = re.compile(r"(?<![\w-])--[a-z]{2,}")
    wrong = [
        f"{name}: {node.value[:60]}"
        for name, path in FILES.items()
        if top(name) != "cli"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if flag.search(re.sub(r"`.*?`", "", node.value)) and "var(--" not in node.value
    ]
    assert not wrong, "\n".join(wrong)


def test_every_public_name_can_be_imported():
    for package in (scratchlm, *(getattr(scratchlm, name) for name in scratchlm.__all__)):
        assert all(getattr(package, name) is not None for name in getattr(package, "__all__", ()))
    with pytest.raises(AttributeError):
        _ = importlib.import_module("scratchlm").missing


def test_no_help_waits_for_numba():
    commands = [[], *([name] for name in COMMANDS), *(["train", kind] for kind in KINDS)]
    program = f"""
import sys
from scratchlm.cli.main import main
for command in {commands}:
    try:
        main([*command, "--help"])
    except SystemExit as stop:
        assert stop.code == 0
    assert not {{"numba", "scipy", "matplotlib"}} & set(sys.modules), command
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


def test_the_quick_tests_exist():
    root = Path(__file__).parents[1]
    listed = (root / ".ci/quick-tests.txt").read_text().split()
    assert [name for name in listed if not (root / name).is_file()] == []
