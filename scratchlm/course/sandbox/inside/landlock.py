"""Landlock: the kernel refuses this process every file but those that it is granted.

It needs no privileges, and it also keeps the process out of the memory and the environment of
others. The numbers are from linux/landlock.h. See https://docs.kernel.org/userspace-api/landlock.html
"""

import os
import stat
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

from .linux import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _RULE_PATH_BENEATH = 1

# Rights. One that is granted on a folder holds for everything inside it, at any depth.
_WRITE_FILE, _READ_FILE, _LIST_FOLDER = 1 << 1, 1 << 2, 1 << 3
_REMOVE_FOLDER, _REMOVE_FILE, _MAKE_FOLDER, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_MOVE, _TRUNCATE = 1 << 13, 1 << 14
_ON_A_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
_READ = _READ_FILE | _LIST_FOLDER
_WRITE = _READ | _ON_A_FILE | _REMOVE_FOLDER | _REMOVE_FILE | _MAKE_FOLDER | _MAKE_FILE | _MOVE


def version() -> int:
    """The version of this kernel's Landlock, or 0 if it has none."""
    is_linux = sys.platform == "linux"  # Elsewhere, this number means another call.
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) if is_linux else 0
    except OSError:
        return 0


def restrict(version: int, readable: Iterable[str], listable: Iterable[str]) -> None:
    """Let this thread, and any that it starts, write only in the current folder.

    It may also read all that is in `readable`, and see the names of the files in `listable`.
    """
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        raise RuntimeError("a thread started before the process was confined, and would stay free")
    # Version 1 knows 13 rights, and refuses every move. `seccomp` refuses truncation until 3.
    known = (1 << min(12 + version, 15)) - 1
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("=Q", known), 8, 0)
    for paths, rights in ((readable, _READ), (listable, _LIST_FOLDER), ([".", os.devnull], _WRITE)):
        for path in paths:
            _grant(ruleset, path, rights & known)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    if sys.platform != "linux":
        raise OSError("only Linux has Landlock")
    try:
        target = os.open(path, os.O_PATH)
    except OSError:  # It is missing, or this user cannot reach it anyway.
        return
    if not stat.S_ISDIR(os.fstat(target).st_mode):
        rights &= _ON_A_FILE
    if rights:
        rule = struct.pack("=Qi", rights, target)
        call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
    os.close(target)
