"""The errors that a user can cause. Each message is one line: the cause, then the cure."""

import importlib
import inspect
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

# As in setup.cfg. A hint names the packages, because no index could resolve "scratchlm[plot]".
EXTRAS = {
    "plot": ["matplotlib"],
    "text": ["PyStemmer", "simplemma"],
    "mt": ["sacrebleu"],
    "mpi": ["mpi4py"],
    "data": ["pyarrow>=13", "zstandard"],
    "hub": [
        "huggingface_hub",
        "safetensors",
        "ml_dtypes",
        "Jinja2>=3.1.6",
        "tokenizers>=0.20",
        "gguf>=0.17",
    ],
    "serve": ["starlette>=0.40", "uvicorn>=0.30"],
}
_LONGEST_QUOTE = 60


def _as_keyword(name: str, value: object) -> str:
    return name if value is None else f"{name}={value!r}"


_spellings: list[Callable[[str, object], str]] = [_as_keyword]


def option(name: str, value: object = None) -> str:
    """How a message names an option, and any value for it: as the caller would type them.

    In Python, `option("batch_size")` is batch_size, and `option("tied", False)` is tied=False.
    Call it when the message is made, and not when a module is imported.
    """
    return _spellings[-1](name, value)


@contextmanager
def spelling_options(spell: Callable[[str, object], str]) -> Iterator[None]:
    """Within this block, `option` is `spell`. The command line uses it to name its flags."""
    _spellings.append(spell)
    try:
        yield
    finally:
        _spellings.pop()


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


class RewardError(InputError):
    """A user's reward function raised an error, or gave something that is not a number."""


class MissingExtraError(ScratchlmError, ImportError):
    """An optional dependency that is not installed."""


class ScratchlmWarning(UserWarning):
    """The job went on, but not quite as it was asked."""


def warn(message: str) -> None:
    """Give a `ScratchlmWarning`, at the line of the user's program that led to it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("scratchlm."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ScratchlmWarning, stacklevel=level)


def quote(token: object) -> str:
    """`repr(token)`, cut short so that a message which quotes it stays about a line long."""
    text = repr(token[: _LONGEST_QUOTE + 1] if isinstance(token, str | bytes) else token)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def install_command(*packages: str) -> str:
    """The command that installs packages for this very interpreter, from any folder."""
    python = sys.executable or "python"
    if sys.platform != "win32":
        python = shlex.quote(python)
    else:  # PowerShell would not run a line that starts with a quote, so each part has its own.
        python = "\\".join(f'"{part}"' if " " in part else part for part in python.split("\\"))
    quoted = [f'"{package}"' if ">" in package else package for package in packages]
    return f"{python} -m pip install {' '.join(quoted)}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that it belongs to."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = install_command(*EXTRAS[extra])
        raise MissingExtraError(f"this needs {module.partition('.')[0]}: run {command}") from error
