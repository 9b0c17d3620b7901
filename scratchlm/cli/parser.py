"""An argument parser that loads only the command in use, and takes flags from settings."""

import argparse
import importlib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any, NoReturn, TypeAlias

from scratchlm._support.settings import Settings, value_type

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
