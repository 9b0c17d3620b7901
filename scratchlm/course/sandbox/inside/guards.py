"""What a student's code is refused: some imports, the keyboard, other files and other programs.

These guards live in the student's own interpreter. They stop accidents and casual cheating.
Only `become`, which the operating system enforces, stops a determined attacker.
"""

import builtins
import importlib
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NoReturn

from .limits import set_limit

_OTHER_PROGRAMS = (
    *("os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.startfile", "os.kill"),
    *("subprocess.Popen", "_thread.start_", "socket.__new__", "socket.get"),
)
_CHANGES_TO_FILES = {
    *("os.remove", "os.rmdir", "os.mkdir", "os.rename", "os.link", "os.symlink", "os.truncate"),
    *("os.chmod", "os.chown", "shutil.rmtree"),
}
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")
_COMMON_MODULES = (
    "bisect collections copy dataclasses decimal fractions functools heapq itertools logging math "
    "random statistics string typing numpy.ma numpy.random numpy.testing numpy.typing"
)


class BannedImport(ImportError):
    """An ImportError, so that code with a fallback for a missing package still works."""


class UnlistedImport(ImportError):
    """A package that is not among the assignment's `packages`."""


class KeyboardUsed(EOFError):
    """The code called `input`, but nobody is there to type."""


def become(user: str) -> None:
    """Switch from root to an ordinary user, with no way back."""
    if sys.platform != "win32":
        import pwd

        # Python itself may be installed where that user cannot read it.
        for module in _COMMON_MODULES.split():
            importlib.import_module(module)
        account = pwd.getpwnam(user)
        os.chown(".", account.pw_uid, account.pw_gid)
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)


class Guards:
    """The hooks on imports and system calls. They cannot be removed from the process."""

    def __init__(self, banned: Collection[str], allowed: Collection[str]) -> None:
        self._banned, self._packages = banned, allowed
        self.importable = {*allowed, *sys.stdlib_module_names, "__main__", "submission"}
        """The top-level modules that a student's own lines may import."""
        self._scratch = Path.cwd().resolve()
        self._libraries = [Path(folder).resolve() for folder in sys.path]
        self.builtins = {**vars(builtins), "__import__": self._import, "input": _refuse_input}
        self.builtins["breakpoint"] = lambda *_, **__: None
        self.builtins["display"] = lambda *values, **_: print(*values)  # Jupyter provides it.
        set_limit("RLIMIT_NPROC", 0)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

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

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._check_path(arguments[0], writing=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in _CHANGES_TO_FILES:
            for path in arguments[:2]:
                self._check_path(path, writing=True)
        elif event.startswith(_OTHER_PROGRAMS):
            raise PermissionError("graded code may not use processes, threads or the network")

    def _check_path(self, name: object, *, writing: bool) -> None:
        if not isinstance(name, str | bytes | os.PathLike) or name == os.devnull:
            return
        path = Path(os.fsdecode(name)).resolve()
        if path.is_relative_to(self._scratch):
            return
        in_library = any(map(path.is_relative_to, self._libraries))
        banned = (folder / package for folder in self._libraries for package in self._banned)
        if writing or not in_library or any(map(path.is_relative_to, banned)):
            raise PermissionError("graded code may not use files outside its own folder")


def _refuse_input(*_: object) -> NoReturn:
    raise KeyboardUsed("it calls input(), but nobody is there to type: use the arguments")
