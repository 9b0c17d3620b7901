"""seccomp: the kernel refuses this process every system call but those that computing needs.

Landlock decides which files may be opened. This refuses the rest by leaving it out: sockets of
every kind, new processes and threads, tracing, signals to others, links, and changes to a file's
permissions or times. The filter is a small BPF program, which the kernel runs on each call.
See https://docs.kernel.org/userspace-api/seccomp_filter.html
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from collections.abc import Iterable

from .linux import call

# Each call's number on x86-64 and on 64-bit ARM, which lacks some. They never change.
# fmt: off
NUMBERS: dict[str, tuple[int, int | None]] = {
    # Files that are open.
    "read": (0, 63), "write": (1, 64), "readv": (19, 65), "writev": (20, 66),
    "pread64": (17, 67), "pwrite64": (18, 68), "lseek": (8, 62), "close": (3, 57),
    "dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "getdents64": (217, 61),
    "fstat": (5, 80), "fsync": (74, 82), "fdatasync": (75, 83), "ftruncate": (77, 46),
    # Looking a path up.
    "stat": (4, None), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, None), "faccessat": (269, 48), "readlink": (89, None), "readlinkat": (267, 78),
    "getcwd": (79, 17), "chdir": (80, 49),
    # Changes to folders, which Landlock checks.
    "mkdir": (83, None), "mkdirat": (258, 34), "rmdir": (84, None), "unlink": (87, None),
    "unlinkat": (263, 35), "rename": (82, None), "renameat": (264, 38), "umask": (95, 166),
    # Memory.
    "brk": (12, 214), "mmap": (9, 222), "munmap": (11, 215), "mremap": (25, 216),
    "mprotect": (10, 226), "madvise": (28, 233), "msync": (26, 227),
    # Waiting and ending.
    "futex": (202, 98), "poll": (7, None), "ppoll": (271, 73), "select": (23, None),
    "pselect6": (270, 72), "nanosleep": (35, 101), "clock_nanosleep": (230, 115),
    "sched_yield": (24, 124), "restart_syscall": (219, 128), "exit": (60, 93),
    "exit_group": (231, 94),
    # Its own signals and timers.
    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132), "alarm": (37, None), "setitimer": (38, 103), "getitimer": (36, 102),
    # Facts about itself and the machine.
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "gettimeofday": (96, 169),
    "time": (201, None), "times": (100, 153), "getrusage": (98, 165), "getrandom": (318, 278),
    "uname": (63, 160), "sysinfo": (99, 179), "sched_getaffinity": (204, 123),
    "getpid": (39, 172), "getppid": (110, 173), "gettid": (186, 178), "getgroups": (115, 158),
    "getuid": (102, 174), "geteuid": (107, 175), "getgid": (104, 176), "getegid": (108, 177),
    # Only with the arguments that `_conditions` lists.
    "open": (2, None), "openat": (257, 56), "fcntl": (72, 25), "ioctl": (16, 29),
    "kill": (62, 129), "tgkill": (234, 131), "prlimit64": (302, 261),
}
# fmt: on
_CPUS = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
"""Each CPU's column in NUMBERS, its code in linux/audit.h, and the number of the call `seccomp`."""

_FIRST_RECENT_CALL = 424
"""From here on, a call is said not to exist, so that the C library falls back on an older one."""

# From linux/bpf_common.h and linux/seccomp.h.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _CPU_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _ERROR = 0x7FFF0000, 0x00050000
_SET_FILTER = _ON_ALL_THREADS = 1
_ALL_BITS = 0xFFFFFFFF


def is_available() -> bool:
    """Whether this system takes our filter. If so, it rejects a null one as a bad address."""
    if sys.platform != "linux" or platform.machine() not in _CPUS or sys.maxsize < 2**32:
        return False
    try:
        call("syscall", _CPUS[platform.machine()][2], _SET_FILTER, _ON_ALL_THREADS, None)
    except OSError as error:
        return error.errno == errno.EFAULT
    return False


def restrict() -> None:
    """Install the filter on every thread of this process."""
    column, cpu, seccomp = _CPUS[platform.machine()]
    program = _program(column, cpu)
    steps = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(steps))
    if call("syscall", seccomp, _SET_FILTER, _ON_ALL_THREADS, header):
        raise RuntimeError("a thread could not be confined")


def _conditions() -> dict[str, tuple[int, int, Iterable[int]]]:
    """For some calls: an argument's position, a mask, and the values that those bits may have."""
    # Before version 3, Landlock lets O_TRUNC empty a file that is not opened for writing.
    writing = (os.O_WRONLY, os.O_RDWR)
    modes = (os.O_RDONLY, *writing, *(mode | os.O_TRUNC for mode in writing))
    mode_bits = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
    return {
        "open": (1, mode_bits, modes),
        "openat": (2, mode_bits, modes),
        # Copies, flags and locks. F_SETOWN, which is left out, would aim signals at any process.
        "fcntl": (1, _ALL_BITS, (*range(8), 1030)),
        "ioctl": (1, _ALL_BITS, (0x5421, 0x5450, 0x5451)),  # FIONBIO, FIONCLEX and FIOCLEX.
        "kill": (0, _ALL_BITS, [os.getpid()]),
        "tgkill": (0, _ALL_BITS, [os.getpid()]),
        "prlimit64": (0, _ALL_BITS, [0]),  # 0 means this process.
    }


def _program(column: int, cpu: int) -> list[bytes]:
    allow, refuse = _step(_RETURN, _ALLOW), _step(_RETURN, _ERROR | errno.EPERM)
    # A 32-bit call has other numbers, so first make sure of its kind.
    program = [_step(_LOAD, _CPU_AT), _step(_IF_EQUAL, cpu, skip_if_true=1), refuse]
    program += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _FIRST_RECENT_CALL, skip_if_false=1)]
    program += [_step(_RETURN, _ERROR | errno.ENOSYS)]
    conditions = _conditions()
    for name, numbers in NUMBERS.items():
        verdict = [allow]
        if name in conditions:  # The kernel too reads only the low 32 bits of these arguments.
            position, mask, values = conditions[name]
            verdict = [_step(_LOAD, _ARGUMENTS_AT + 8 * position), _step(_AND, mask)]
            for value in values:
                verdict += [_step(_IF_EQUAL, value, skip_if_false=1), allow]
            verdict += [refuse]
        if (number := numbers[column]) is not None:
            program += [_step(_IF_EQUAL, number, skip_if_false=len(verdict)), *verdict]
    return [*program, refuse]


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if_true, skip_if_false, value)
