"""The errors that a user can cause. Each message is one line: the cause, then the cure.

Messages are written with the command line's flags. A Python caller sees the keywords instead.
"""

import importlib
import re
import shlex
import sys
from types import ModuleType

# As in setup.cfg. A hint names the packages, because no index could resolve "scratchlm[plot]".
EXTRAS = {
    "plot": ["matplotlib"],
    "text": ["PyStemmer", "simplemma"],
    "mt": ["sacrebleu"],
    "mpi": ["mpi4py"],
    "data": ["pyarrow", "zstandard"],
    "hub": ["huggingface_hub", "safetensors", "ml_dtypes", "Jinja2"],
}
_LONGEST_QUOTE = 60

_FLAG = re.compile(r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?![\w=/-]|\.\w)")
_FLAGS_WITH_NO_KEYWORD = {
    "help",
    "init",
    "network",
    "plugin",
    "target",
    "valid-target",
    "vocab-from",
    "bind-to",
}


def _as_keyword(flag: re.Match[str]) -> str:
    if flag[1] in _FLAGS_WITH_NO_KEYWORD:
        return flag[0]
    keyword = flag[1].replace("-", "_")
    return f"{keyword[3:]}=False" if keyword.startswith("no_") else keyword


class _Message(Exception):
    """`str()` says batch_size where the message says --batch-size."""

    def with_flags(self) -> str:
        """The message as the command line prints it."""
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, self.with_flags())


def with_flags(error: BaseException) -> str:
    """The message of any error or warning, as the command line prints it."""
    return error.with_flags() if isinstance(error, _Message) else str(error)


class ScratchlmError(_Message):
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


class ScratchlmWarning(_Message, UserWarning):
    """The job went on, but not quite as it was asked."""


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
    return f"{python} -m pip install {' '.join(packages)}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install the extra that it belongs to."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = install_command(*EXTRAS[extra])
        raise MissingExtraError(f"this needs {module.partition('.')[0]}: run {command}") from error
