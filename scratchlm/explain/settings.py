"""The settings of `explain` and `stats`. Nothing here imports Numba, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path

from scratchlm._support.settings import Settings, setting
from scratchlm._support.writing import PathLike
from scratchlm.errors import SettingsError
from scratchlm.ngram.settings import MAX_ORDER


@dataclass(frozen=True)
class Explaining(Settings):
    """How much of a text a page shows."""

    max_tokens: int = setting(
        500, "cut a longer text here, counting line ends", at_least=1, at_most=5000
    )


@dataclass(frozen=True)
class Counting(Settings):
    """Which n-grams `stats` looks for."""

    order: int = setting(5, "the longest n-gram to look for", at_least=1, at_most=MAX_ORDER)


def plot_format(path: PathLike) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in ("html", "htm", "png", "svg", "pdf"):
        raise SettingsError(f"the name {path} picks no format: end it in .html, .png, .svg or .pdf")
    return suffix
