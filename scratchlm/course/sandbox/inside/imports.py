"""The assignment's rules on imports, and the built-in functions that a student's code sees.

These live in the student's own interpreter, so they explain a rule but cannot enforce it. The
kernel does that: see `landlock` and `seccomp`.
"""

import builtins
import sys
from collections.abc import Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import NoReturn

_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")


class BannedImport(ImportError):
    """An ImportError, so that code with a fallback for a missing package still works."""


class UnlistedImport(ImportError):
    """A package that is not among the assignment's `packages`."""


class KeyboardUsed(EOFError):
    """The code called `input`, but nobody is there to type."""


class _ReadablePathFinder(PathFinder):
    """A module that may not be read counts as not installed, so an optional import can go on."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = super().find_spec(name, path, target)
        try:
            if spec and spec.has_location:
                Path(str(spec.origin)).open("rb").close()
        except PermissionError:
            return None
        except NotADirectoryError:  # It is inside a zip.
            pass
        return spec


class ImportRules:
    """The hooks on imports. `builtins` is for the namespaces of the student's own code."""

    def __init__(self, banned: Collection[str], allowed: Collection[str]) -> None:
        self._banned, self._packages = banned, allowed
        self.importable = {*allowed, *sys.stdlib_module_names, "__main__", "submission"}
        """The top-level modules that a student's own lines may import."""
        self.builtins = {**vars(builtins), "__import__": self._import, "input": _refuse_input}
        self.builtins["breakpoint"] = lambda *_, **__: None
        self.builtins["display"] = lambda *values, **_: print(*values)  # Jupyter provides it.
        sys.meta_path[sys.meta_path.index(PathFinder)] = _ReadablePathFinder
        sys.meta_path.insert(0, self)

    def check_import(self, module: str) -> None:
        """Refuse a banned module, and whatever is inside one."""
        for name in self._banned:
            if f"{module}.".startswith(f"{name}."):
                raise BannedImport(
                    f"importing {name} is not allowed in this assignment: write it with NumPy"
                )

    def find_spec(self, module: str, *_: object) -> None:
        """As the first finder on `sys.meta_path`, this sees indirect imports too."""
        self.check_import(module)
        caller: FrameType | None = sys._getframe(1)
        while caller and caller.f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM):
            caller = caller.f_back
        if caller and caller.f_builtins is self.builtins:  # A package may import what it needs.
            self._check_listed(module)

    def _check_listed(self, module: str) -> None:
        """Refuse a package that happens to be installed here, but that the grader lacks."""
        package = module.partition(".")[0]
        if package not in self.importable:
            raise UnlistedImport(
                f"importing {package} is not allowed in this assignment: you may import the "
                f"standard library, {', '.join(self._packages)}, and files that you hand in"
            )

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """A module that is already loaded never reaches a finder, so check here as well."""
        if level == 0:  # A relative import stays among the student's own files.
            for module in (name, *(f"{name}.{member}" for member in fromlist or ())):
                self.check_import(module)
            self._check_listed(name)
        return builtins.__import__(name, globals, locals, fromlist, level)


def _refuse_input(*_: object) -> NoReturn:
    raise KeyboardUsed("it calls input(), but nobody is there to type: use the arguments")
