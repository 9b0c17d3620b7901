"""Calling Linux directly, to switch user and to give up privileges. Nothing here can be undone."""

import ctypes
import importlib
import os
import sys
from functools import cache

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2
_COMMON_MODULES = (
    "bisect collections copy dataclasses decimal fractions functools heapq itertools logging math "
    "random statistics string typing numpy.ma numpy.random numpy.testing numpy.typing"
)


def call(function: str, *arguments: object) -> int:
    """Call a function of the C library, with every integer as a `long`. A failure is an OSError."""
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc(), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)
    return result


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def become(user: str) -> None:
    """Switch from root to an ordinary user. This also works on macOS."""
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


def drop_privileges() -> None:
    """Give up root's powers, such as raising a limit. This thread can then never gain any.

    One power stays: to read whatever Landlock allows, since Python may be in another user's home.
    """
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    held = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable; then their high halves.
    call("capget", header, held)
    kept = held[0] & _CAP_DAC_READ_SEARCH
    call("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
