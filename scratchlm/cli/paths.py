"""The paths on a command line, and the check that no command overwrites what it reads.

An argument that names a file says so with its type, as in `add_argument("text", type=InputPath)`.
Its value is still a string. `check_paths` runs once, after parsing, and finds them all.
"""

import errno
import glob
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import TypeVar

from scratchlm._support.writing import check_writable
from scratchlm.errors import InputError, OutputError
from scratchlm.storage import check_model_name, is_model_file

AnyPath = TypeVar("AnyPath", bound=str)

_SHELL_EXPANDS_WILDCARDS = sys.platform != "win32"


class InputPath(str):
    """A file or folder that is read, or `-`. Any other value, such as hf:OWNER/NAME, passes."""


class InitialModel(InputPath):
    """A model to start from, which the output may replace, as in `--init MODEL -o MODEL`."""


class OutputPath(str):
    """A file that is written."""

    def files(self) -> list[str]:
        """Every path that the command may write because of this argument."""
        return [self]

    def check(self) -> None:
        """Fail now if the writing would fail after the work."""
        check_writable(self)


class ModelOutput(OutputPath):
    """A model file that is written."""

    def check(self) -> None:
        super().check()
        check_model_name(self)


class TrainingOutput(ModelOutput):
    """A model file that the trainer writes, with a checkpoint beside it."""

    def files(self) -> list[str]:
        return [self, f"{self}.checkpoint"]


class OutputFolder(OutputPath):
    """A folder that is written into. `OutputFolder.holding(...)` also names the files."""

    names: tuple[str, ...] = ()

    @classmethod
    def holding(cls, *names: str) -> type["OutputFolder"]:
        """The type of a folder that gets these files."""
        return type(cls.__name__, (cls,), {"names": names})

    def files(self) -> list[str]:
        return [self, *(str(Path(self, name)) for name in self.names)]

    def check(self) -> None:
        """The folder need not exist yet."""
        if os.path.lexists(self) and not Path(self).is_dir():
            raise OutputError(f"cannot make the folder {self}: it is a file; choose another")


def input_paths(args: Namespace) -> list[InputPath]:
    """All that the command reads."""
    return _values_of_type(InputPath, args)


def check_paths(args: Namespace) -> None:
    """Expand wildcards if the shell has not. Refuse an output that is unwritable or is read."""
    if not _SHELL_EXPANDS_WILDCARDS:
        _expand_wildcards(args)
    inputs = input_paths(args)
    identities = [_identity(path) for path in inputs]
    for output in _values_of_type(OutputPath, args):
        for file in output.files():
            written = _identity(Path(file))  # As a Path, since `-o -` is not standard input.
            for path, identity in zip(inputs, identities, strict=True):
                in_place = isinstance(path, InitialModel) and isinstance(file, ModelOutput)
                if written and written == identity and not in_place:
                    raise OutputError(
                        f"{file} is also an input, and would be lost: choose another output"
                    )
        # A folder's reader skips model files, so an earlier run's model may be replaced.
        if _identity(Path(output)) and Path(output).is_file():
            for folder in inputs:
                if _identity(Path(output)) in _files_in(folder) and not is_model_file(output):
                    raise OutputError(
                        f"{output} is in the input folder {folder}, and would be lost: "
                        "choose another output"
                    )
        output.check()


def _values_of_type(kind: type[AnyPath], args: Namespace) -> list[AnyPath]:
    lists = (value if isinstance(value, list) else [value] for value in vars(args).values())
    return [value for values in lists for value in values if isinstance(value, kind)]


def _identity(path: str | Path) -> Hashable:
    """What all the names of one file or folder share, whatever their links or capital letters.

    It is None if there is nothing to lose, as for a missing file or a pipe.
    """
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.ELOOP and isinstance(path, InputPath):
            raise InputError(f"cannot read {path}: its symbolic links form a loop") from error
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return None
    if status.st_ino == 0:  # Some network drives do not number their files.
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _files_in(folder: str) -> Iterator[Hashable]:
    for parent, _, names in os.walk(folder):
        yield from (_identity(Path(parent, name)) for name in names)


def _expand_wildcards(args: Namespace) -> None:
    for name, value in vars(args).items():
        if isinstance(value, list):
            setattr(args, name, [match for item in value for match in _matches(item)])
        elif len(matches := _matches(value)) == 1:
            setattr(args, name, matches[0])
        else:
            raise InputError(f"{value} matches {len(matches)} files: name only one of them here")


def _matches(value: object) -> list[object]:
    """As a Unix shell does, leave a pattern as it is if it matches nothing."""
    if not isinstance(value, InputPath) or not {"*", "?"} & set(value):
        return [value]
    found = sorted(glob.glob(value.replace("[", "[[]")))  # noqa: PTH207
    return [type(value)(path) for path in found] or [value]
