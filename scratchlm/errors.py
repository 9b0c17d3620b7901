"""The errors that a user can cause. Each message is one line: the cause, then the cure."""

import importlib
from types import ModuleType


class ScratchlmError(Exception):
    """The base of every error that scratchlm raises on purpose."""


class InputError(ScratchlmError, ValueError):
    """Text, ids or a file that cannot be used."""


class SettingsError(ScratchlmError, ValueError):
    """A setting that is impossible, alone or beside another."""


class ModelFileError(InputError):
    """A model file that is missing, damaged or from a newer release."""


class OutputError(ScratchlmError, OSError):
    """A path that cannot be written."""


class TooLargeError(ScratchlmError, MemoryError):
    """A job that would not fit in this machine's memory."""


class DivergedError(ScratchlmError, ArithmeticError):
    """Training produced a loss or a gradient that is not a finite number."""


class MissingExtraError(ScratchlmError, ImportError):
    """An optional dependency that is not installed."""


class ScratchlmWarning(UserWarning):
    """The job went on, but not quite as it was asked."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}: in scratchlm's source folder, "
            f'run pip install ".[{extra}]"'
        ) from error
