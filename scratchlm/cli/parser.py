"""Parsing arguments: only the command in use is loaded, and flags come from settings.

An argument that names a file says so with its type, as in `add_argument("text", type=InputPath)`.
Its value is still a string. `check_paths` runs once, after parsing, and finds them all, so that no
command overwrites what it reads.
"""

import argparse
import errno
import glob
import importlib
import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, TypeVar

from scratchlm._support.settings import Settings, value_type
from scratchlm._support.writing import check_writable, names_a_folder
from scratchlm.errors import InputError, OutputError
from scratchlm.storage import check_model_name, is_model_file

Commands: TypeAlias = Mapping[str, tuple[str, "str | Callable[[Parser], None] | Commands"]]
"""Each command's summary, and either its own commands or the function that adds its arguments.

A string names that function within `scratchlm.cli`. The function sets the default `run` to
another, which takes the parsed arguments and may return an exit status.
"""

_OTHER_FLAGS = {"classes": "plugin", "vocabulary": "vocab_from"}
"""The keywords whose flags have another name."""


def flag(name: str, value: object = None) -> str:
    """How the command line spells an option: --batch-size, --no-tied or --temperature 0."""
    word = _OTHER_FLAGS.get(name, name).replace("_", "-")
    if value is False:
        return f"--no-{word}"
    return f"--{word}" if value is None or value is True else f"--{word} {value}"


class Parser(argparse.ArgumentParser):
    """The parser of the program, or of one of its commands."""

    name = "scratchlm"
    """The last word of the command: lstm, for `scratchlm train lstm`."""

    def __init__(self, *, contents: Any = None, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # A new flag must not break a script.
        self._contents, self._has_commands = contents, False

    def add_commands(self, commands: Commands) -> None:
        """Require one of these commands next."""
        self._has_commands = True
        choices = self.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for name, (summary, contents) in commands.items():
            command = choices.add_parser(name, help=summary, description=summary, contents=contents)
            command.name = name

    def add_settings(
        self, defaults: Settings, title: str, *, leave_out: Collection[str] = ()
    ) -> None:
        """Add a flag for each field. `given` collects those that the user passes."""
        group = self.add_argument_group(title)
        for declared in fields(defaults):
            if declared.name in leave_out or not declared.metadata:
                continue
            kind, default = value_type(declared), getattr(defaults, declared.name)
            shown = "" if default is None else f" (default: {default})"
            options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
            if kind is str:
                options = {"choices": declared.metadata["choices"] or None, "type": str}
            elif kind is not bool:
                options = {"type": kind, "metavar": "N" if kind is int else "X"}
            meaning = re.sub(r"`(\w+)`", lambda name: flag(name[1]), declared.metadata["help"])
            described = (meaning + shown).replace("%", "%%")
            group.add_argument(flag(declared.name), help=described, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        contents, self._contents = self._contents, None
        if isinstance(contents, str):
            module, _, function = contents.partition(".")
            contents = getattr(importlib.import_module(f"scratchlm.cli.{module}"), function)
        if isinstance(contents, Mapping):
            self.add_commands(contents)
        elif contents is not None:
            contents(self)
            if not self._has_commands:  # Lets `score MODEL --json TEXT` find TEXT.
                return self.parse_known_intermixed_args(args, namespace)
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scratchlm: error: {message} (see {self.prog} --help)\n")


def given(args: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    """The fields of a group of settings that the user passed as flags."""
    values = {declared.name: getattr(args, declared.name, None) for declared in fields(settings)}
    return {name: value for name, value in values.items() if value is not None}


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
    """A model file or an adapter's folder that the trainer writes, with a checkpoint beside it."""

    def files(self) -> list[str]:
        return [self, f"{Path(self)}.checkpoint"]

    def check(self) -> None:
        if names_a_folder(self):
            from scratchlm.pretrained.adapter_writing import check_adapter_folder

            check_adapter_folder(self)
        else:
            super().check()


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
