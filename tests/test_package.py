"""The package's shape: its rows, its public names and its start-up."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import scratchlm
from scratchlm.cli.main import COMMANDS, KINDS
from scratchlm.errors import MissingExtraError, import_extra

PACKAGE = Path(scratchlm.__file__).parent
ROWS = [
    ["errors", "_jit", "_arrays", "_lazy", "_machine", "_settings", "_threads"],
    ["text", "storage"],
    ["nn", "inference"],
    ["ngram"],
    ["models", "vectors", "retrieval"],
    ["loading"],
    ["training", "apps"],
    ["course", "explain"],
    ["cli"],
    ["__init__", "__main__"],
]
ROW = {name: row for row, names in enumerate(ROWS) for name in names}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_package_imports_only_from_rows_below_its_own():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imported_modules(path):
            top, other, *_ = *module.split("."), "__init__"
            if top != "scratchlm" or other in (own, "__version__") or own == "cli":
                continue
            # The two lowest rows are single files, which may use each other.
            assert ROW[other] < ROW[own] or ROW[other] == ROW[own] <= 1, f"{path} imports {module}"


def test_the_public_names_are_those_that_were_released(saved):
    """A name may be added to this list, and never taken from it."""
    found = []
    for name in scratchlm.__all__:
        value = getattr(scratchlm, name)
        found += [name, *(f"{name}.{inner}" for inner in getattr(value, "__all__", ()))]
        for inner in getattr(value, "__all__", ()):
            assert getattr(value, inner) is not None
    assert sorted(found) == (saved / "public_names.txt").read_text().split()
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


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[plot\]"'):
        import_extra("not_installed.part", "plot")
