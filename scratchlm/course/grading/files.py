"""A student's files, whether they are in a folder, in a zip, or in a zip inside a zip.

A name from a zip never becomes a path on the disk, so no name can reach another folder.
"""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import IO

from scratchlm.errors import InputError

MOST_BYTES = 1_000_000_000
"""For one file in a zip, and for all that one student's zips hold, once unpacked."""

_MOST_ENTRIES, _MOST_ZIPS = 20_000, 20
_CLUTTER = re.compile(
    r"\..*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|site-packages|.*\.secret-seed", re.DOTALL
)
_ENCRYPTED, _NAME_IS_UTF8 = 0x1, 0x800
_LINK = 0o120000


@dataclass(frozen=True)
class File:
    """`name` is its path as the student wrote it, with `/`. `path` is set if it is on the disk.

    `uploaded` is higher for a later upload, where the platform tells their order.
    """

    name: str
    size: int
    opener: Callable[[], IO[bytes]]
    path: Path | None = None
    uploaded: int = 0

    @classmethod
    def at(cls, path: Path, name: str) -> "File":
        """A file on the disk."""
        return cls(name, path.stat().st_size, lambda: path.open("rb"), path)

    @property
    def base_name(self) -> str:
        """The name without its folders."""
        return self.name.rpartition("/")[2]

    def renamed(self, name: str) -> "File":
        """The same content under another name."""
        return replace(self, name=name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Any failure to read becomes an InputError that names the file."""
        try:
            with self.opener() as stream:
                yield stream
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or "its zip is damaged, so make it again"
            raise InputError(f"cannot read {self.name}: {cause}") from error

    def copy_to(self, target: IO[bytes]) -> None:
        """Write its content to an open file."""
        with self.open() as stream:
            copyfileobj(stream, target)


def having(suffixes: tuple[str, ...], files: Iterable[File]) -> list[File]:
    """The files whose names end in one of these ways."""
    return [file for file in files if file.name.lower().endswith(suffixes)]


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without clutter. A link could point at the answers, so is left out."""
    found = sorted(folder.iterdir())
    return [path for path in found if not _CLUTTER.fullmatch(path.name) and not path.is_symlink()]


def files_in(folder: Path, prefix: str = "") -> list[File]:
    """The files at any depth, the shallowest first. Each name starts with `prefix`."""
    files: list[File] = []
    folders = [folder]
    while folders:
        with suppress(OSError):  # A folder that cannot be read holds nothing to mark.
            found = entries(folders.pop(0))
            for path in filter(Path.is_file, found):
                files.append(File.at(path, prefix + path.relative_to(folder).as_posix()))
            folders += filter(Path.is_dir, found)
    return files


def open_zip(source: Path | IO[bytes], name: str) -> zipfile.ZipFile:
    """Raises InputError if it is not a whole zip file."""
    try:
        return zipfile.ZipFile(source)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is not a zip file, or is damaged"
        raise InputError(f"cannot read {name}: {cause}") from error


def files_in_zip(archive: zipfile.ZipFile, prefix: str = "") -> list[File]:
    """The members, without links and clutter. A name loses any `..` and leading `/`."""
    files = []
    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & _NAME_IS_UTF8:
            with suppress(UnicodeError):  # macOS and Canvas write UTF-8 without saying so.
                name = name.encode("cp437").decode()
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
        is_file = not name.endswith(("/", "\\")) and member.external_attr >> 16 & 0o170000 != _LINK
        if parts and is_file and not any(map(_CLUTTER.fullmatch, parts)):
            opener = partial(_open_member, archive, member, parts[-1])
            files.append(File(prefix + "/".join(parts), member.file_size, opener))
    return files


def with_zips_opened(files: list[File], stack: ExitStack) -> tuple[list[File], list[str]]:
    """One student's files with each zip replaced by its members, and why any could not be.

    The members can be read until `stack` is closed.
    """
    waiting, opened, problems = list(files), [], []
    zips = count = size = 0
    while waiting:
        file = waiting.pop(0)
        if not having((".zip",), [file]):
            opened.append(file)
            continue
        if (zips := zips + 1) > _MOST_ZIPS:
            problems += [f"only the first {_MOST_ZIPS} zips were opened"] * (zips == _MOST_ZIPS + 1)
            continue
        try:
            members = files_in_zip(_open_inner_zip(file, stack), f"{file.name}/")
        except InputError as error:
            problems.append(str(error))
            continue
        more = sum(member.size for member in members)
        if count + len(members) > _MOST_ENTRIES or size + more > MOST_BYTES:
            problems.append(
                f"{file.name} is past the limit of {_MOST_ENTRIES:,} files or "
                f"{MOST_BYTES // 10**6:,} MB: leave the data out"
            )
        else:
            waiting += [replace(member, uploaded=file.uploaded) for member in members]
            count, size = count + len(members), size + more
    return sorted(opened, key=lambda file: file.name.count("/")), problems


def _open_inner_zip(file: File, stack: ExitStack) -> zipfile.ZipFile:
    if file.path:
        return stack.enter_context(open_zip(file.path, file.name))
    # A copy, because seeking inside a zip is slow.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.copy_to(copy)
    return stack.enter_context(open_zip(copy, file.name))


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    """With these two methods, `zipfile` never unpacks more than the size that a member declares."""
    if member.flag_bits & _ENCRYPTED:
        raise InputError(f"{name} is in a zip with a password: make the zip again without one")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} is compressed in an unusual way: make an ordinary zip")
    if member.file_size > MOST_BYTES:
        raise InputError(f"{name} is over {MOST_BYTES // 10**6:,} MB: hand in a smaller file")
    return archive.open(member)
