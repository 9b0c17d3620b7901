"""Importing a student's other files, whose text the parent has sent."""

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from .imports import ImportRules
from .program import Program, Statement


class HelperModules:
    """A finder and loader. `files` maps a path, such as `utils/shapes.py`, to its code.

    A module runs under the same rules as the main file. A statement that fails, such as an import
    of a plotting library, is skipped and passed to `on_failure`, and the others still run.
    """

    def __init__(
        self,
        files: Mapping[str, str],
        rules: ImportRules,
        on_failure: Callable[[Statement, BaseException], None],
    ) -> None:
        self._builtins, self._on_failure = rules.builtins, on_failure
        self.programs: dict[str, Program] = {}
        self._packages: set[str] = set()
        for path, code in files.items():
            *folders, module = path.removesuffix(".py").split("/")
            if [*folders, module][0] not in rules.importable:
                name = ".".join([*folders, module]).removesuffix(".__init__")
                self.programs[name] = Program({path: code})
                self._packages |= {".".join(folders[: i + 1]) for i in range(len(folders))}
        rules.importable |= {name.partition(".")[0] for name in self.programs}
        sys.meta_path.insert(1, self)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.programs and name not in self._packages:
            return None
        return ModuleSpec(name, cast(Any, self), is_package=name in self._packages)

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__builtins__=self._builtins, __file__=f"{module.__name__}.py")
        for statement in self.programs.get(module.__name__, Program({})).statements:
            try:
                exec(statement.code, vars(module))
            except MemoryError:
                raise
            except BaseException as error:
                self._on_failure(statement, error)
