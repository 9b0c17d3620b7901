"""Public names that are imported on first use, so that `--help` never waits for Numba."""

import ast
import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for a package.

    The public names are those that its `__init__.py` imports under `if TYPE_CHECKING:`.
    So there is one list of them, and editors and type checkers read it too.
    """
    source = sys.modules[package].__loader__.get_source(package)  # type: ignore[union-attr]
    homes = {
        alias.name: statement.module
        for block in ast.parse(source).body
        if isinstance(block, ast.If)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }

    def get(name: str) -> Any:
        home = homes.get(name)
        if home is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if home == package:
            return importlib.import_module(f"{package}.{name}")
        return getattr(importlib.import_module(home), name)

    names = sorted(homes)
    return get, names.copy, names
