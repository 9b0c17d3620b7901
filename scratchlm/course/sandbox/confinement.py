"""What the kernel lets a student's code read, and whether it can confine that code at all.

Every child is confined as far as this system allows, and does not start if that fails. Whoever
runs other people's code calls `require_confinement` first.
"""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from scratchlm.course.sandbox.inside import landlock, seccomp
from scratchlm.errors import SettingsError, option, warn

_SITE_FOLDERS = {"site-packages", "dist-packages"}
_SYSTEM_FILES = (
    *("/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo", "/dev/urandom"),
    *("/proc/cpuinfo", "/sys/devices/system/cpu"),
)


def require_confinement() -> None:
    """Raise SettingsError unless the kernel will keep students' code from this user's files."""
    if sys.platform != "linux":
        cause = "only Linux can: grade in a Linux virtual machine, such as WSL 2 or Docker's"
    elif not seccomp.is_available():
        cause = "it lacks seccomp: grade on x86-64 or 64-bit ARM, and not under an emulator"
    elif not landlock.version():
        cause = (
            "its kernel has no Landlock, or a container hides it: use Linux 5.13 or later with "
            "landlock in its list of security modules (lsm=), as in Ubuntu 22.04 or Debian 12"
        )
    else:
        return
    raise SettingsError(
        f"nothing was graded, because this system cannot confine students' code ({cause}). "
        f"With {option('unconfined', True)}, their code runs anyway, and can do whatever you can"
    )


def require_container_confinement(user: str | None) -> None:
    """The same for an autograder's container, which holds one submission and may lack Landlock.

    There, file permissions can take Landlock's place: the code runs as `user`, and the grader's
    folders are closed to all but root. Without a `user`, an instructor is trying the bundle out.
    """
    if user is not None and not seccomp.is_available():
        raise SettingsError("this container has no seccomp, so students' code cannot be confined")
    if user is None and not (seccomp.is_available() and landlock.version()):
        warn("the student's code runs as you, and this system cannot confine it")


def restrictions(packages: Iterable[Path]) -> dict[str, object]:
    """What a child must do to itself, so as to read only Python and these files and folders."""
    files = None
    if version := landlock.version():
        installed = list(packages)
        readable = [*_SYSTEM_FILES, *_python_files(), *map(str, installed)]
        # To find a module, Python lists the folder that it is in.
        listable = sorted(map(str, {*_standard_folders(), *(path.parent for path in installed)}))
        files = {"version": version, "readable": readable, "listable": listable}
    return {"files": files, "filter_calls": seccomp.is_available()}


@cache
def _python_files() -> list[str]:
    """The standard library, and the shared libraries that a compiled module may load.

    They are granted one by one, since their folders also hold installed packages, such as ours.
    """
    modules = (path for folder in _standard_folders() for path in folder.glob("*"))
    standard = [str(path) for path in modules if path.name not in {*_SITE_FOLDERS, "scratchlm"}]
    libraries = (path for folder in _library_folders() for path in folder.glob("lib*.so*"))
    return [*standard, *sorted({str(path.resolve()) for path in libraries if path.is_file()})]


def _standard_folders() -> set[Path]:
    compiled = sysconfig.get_path("platstdlib", vars={"platbase": sys.base_exec_prefix})
    return {Path(os.__file__).parent, Path(os.__file__).resolve().parent, Path(compiled)}


def _library_folders() -> Iterator[Path]:
    """The usual places, and those from which this process has loaded a library of the system."""
    yield from {Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix, "/usr/local")}
    yield from map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    loaded = {Path(line[line.index("/") :]) for line in mappings if "/" in line}
    folders = {path.parent for path in loaded if path.match("lib*.so*")}
    yield from (folder for folder in folders if _SITE_FOLDERS.isdisjoint(folder.parts))
