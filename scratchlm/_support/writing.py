"""Writing a file or a folder so that neither the old one nor the new work is ever lost.

The bytes go to a temporary name beside the target, which is renamed once it is complete.
"""

import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from scratchlm.errors import OutputError, ScratchlmError

if sys.platform != "win32":
    import fcntl

PathLike: TypeAlias = str | os.PathLike[str]

_PRIVATE = 0o600


def write_file(path: PathLike, write: Callable[[BinaryIO], object]) -> None:
    """Save finished work. If `path` will not take it, keep it elsewhere, and raise saying where.

    `write` is then called again, so it must not use up an iterator.
    """
    try:
        with replacing(path) as file:
            write(file)
    except OutputError as error:
        name = f"rescued-{secrets.token_hex(3)}-{_short_name(Path(path))}"
        for folder in _rescue_folders(Path(path)):
            try:
                with replacing(folder / name, new_mode=_PRIVATE) as file:
                    write(file)
            except OutputError:
                continue
            cause = str(error).rpartition(";")[0]
            raise OutputError(f"{cause}; it is saved as {folder / name} instead") from error
        raise


@contextmanager
def replacing(path: PathLike, new_mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file that takes `path`'s place only if the block succeeds.

    A file that is replaced keeps its permissions. A new one gets `new_mode`, less the umask.
    """
    with _writing(path):
        if is_device(path):
            with tempfile.TemporaryFile() as file, Path(path).open("wb") as device:
                yield file
                file.seek(0)
                shutil.copyfileobj(file, device)
            return
        target = Path(os.path.realpath(path))
        with _temporary_file(target, new_mode) as (temporary, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # Windows cannot rename an open file.
                file.close()
            temporary.replace(target)


@contextmanager
def replacing_folder(path: PathLike) -> Iterator[Path]:
    """Make an empty folder that takes `path`'s place, whole, only if the block succeeds.

    Whatever was at `path` is then deleted, so the caller must check that it may be.
    """
    target = Path(os.path.realpath(path))
    with _writing(path, is_folder=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _temporary_file(target, _PRIVATE) as (lock, _):
            work = lock.with_suffix(".folder")
            new, old = work / "new", work / "old"
            try:
                new.mkdir(parents=True)
                if target.exists():
                    shutil.copymode(target, new)
                yield new
                for name in new.iterdir():
                    with name.open("r+b") as file:
                        os.fsync(file.fileno())
                if target.exists():
                    target.rename(old)
                new.rename(target)
            finally:
                if old.exists() and new.exists():  # It stopped between the two renames.
                    old.rename(target)
                shutil.rmtree(work, ignore_errors=True)


def check_writable(path: PathLike) -> None:
    """Fail now if `replacing(path)` would fail after hours of work."""
    with _writing(path):
        if is_device(path):
            return
        target = Path(os.path.realpath(path))
        with _temporary_file(target, _PRIVATE):
            if sys.platform == "win32":  # The name may be too long, or the file in use.
                is_new = not target.exists()
                target.open("xb" if is_new else "r+b").close()
                if is_new:
                    target.unlink()


def check_folder_writable(path: PathLike) -> None:
    """The same for `replacing_folder`, which would also make any missing folders above it."""
    target = Path(os.path.realpath(path))
    highest = next(folder for folder in (target, *target.parents) if folder.parent.exists())
    with _writing(path, is_folder=True), _temporary_file(highest, _PRIVATE):
        pass


def names_a_folder(path: PathLike) -> bool:
    """Whether a name ends as a folder's does, or a folder has it already."""
    return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def is_device(path: PathLike) -> bool:
    """Renaming over /dev/null or a pipe would destroy it, so those are copied into."""
    return Path(path).exists() and not Path(path).is_file()


@contextmanager
def _temporary_file(target: Path, new_mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """An empty file beside the target. While it is open, it is locked to show that it is in use.

    This does not use `tempfile`, which on Windows retries a forbidden folder two billion times.
    """
    try:
        old = target.stat()
    except FileNotFoundError:
        old = None
    _remove_abandoned(target)
    mode = _PRIVATE if old else new_mode
    while True:
        path = target.with_name(f".{_short_name(target)}.{secrets.token_hex(4)}.tmp")
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if sys.platform != "win32":
                    with suppress(OSError):  # Some network file systems have no locks.
                        fcntl.flock(file, fcntl.LOCK_EX)
                    if not path.exists():  # Another process removed it just before the lock.
                        continue
                    if old:
                        _copy_permissions(old, file.fileno())
                yield path, file
                return
        finally:
            with suppress(OSError):
                path.unlink()


def _remove_abandoned(target: Path) -> None:
    """Delete the temporary files that killed processes left for this target or its checkpoint."""
    ours = re.compile(rf"\.{re.escape(_short_name(target))}(\.checkpoint)?\.[0-9a-f]+\.tmp")
    with suppress(OSError):
        for path in filter(lambda path: ours.fullmatch(path.name), target.parent.iterdir()):
            with suppress(OSError):
                if sys.platform == "win32":
                    path.unlink()  # Windows refuses if a process has it open.
                else:
                    with path.open("rb") as file:
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        path.unlink()
                shutil.rmtree(path.with_suffix(".folder"))


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(descriptor).st_gid != old.st_gid:  # Another group must not inherit the access.
        mode &= ~stat.S_IRWXG
    with suppress(OSError):  # A FAT drive has no permissions.
        os.fchmod(descriptor, mode)


def _short_name(path: Path) -> str:
    """The end of a file's name, which leaves room for more within the usual 255 bytes."""
    return os.fsencode(path.name)[-200:].decode(errors="ignore")


def _rescue_folders(path: Path) -> Iterator[Path]:
    if not os.path.realpath(path).startswith(("/dev/", "/proc/")):
        yield path.parent
    with suppress(RuntimeError):  # There may be no home folder.
        yield Path.home()
    with suppress(OSError):
        yield Path(tempfile.gettempdir())


@contextmanager
def _writing(path: PathLike, is_folder: bool = False) -> Iterator[None]:
    """Turn a failure into one line: the cause, a semicolon, then the cure."""
    try:
        if Path(path).is_dir() and not is_folder:
            raise OutputError(f"cannot write {path}: it is a folder; name a file in it")
        yield
    except (ScratchlmError, BrokenPipeError):
        raise
    except OSError as error:
        cure = "choose another path"
        if sys.platform == "win32" and isinstance(error, PermissionError):
            cure = f"close any program that has it open, or {cure}"
        raise OutputError(f"cannot write {path}: {error.strerror or error}; {cure}") from error
