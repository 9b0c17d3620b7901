"""How long each model took to train on this machine.

The same seed must give the same bytes, so a model's file cannot hold its training time. That is
kept in the user's cache folder instead, under a fingerprint of the file. Losing it does no harm.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from scratchlm.storage import PathLike

_TAIL = 1 << 16
"""The end of a model file holds the checksums of all its arrays."""


def remember_training_time(model: PathLike, seconds: float) -> None:
    """Note the time for the model that is now in this file."""
    with suppress(OSError, RuntimeError):
        note = _note_for(model)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(repr(seconds), encoding="utf-8")


def training_time(model: PathLike) -> float | None:
    """The seconds of a model file's last training run, or None if that was on another machine."""
    with suppress(OSError, RuntimeError, ValueError):
        return float(_note_for(model).read_text(encoding="utf-8"))
    return None


def _note_for(model: PathLike) -> Path:
    if not Path(model).is_file():
        raise FileNotFoundError(model)
    with Path(model).open("rb") as file:
        file.seek(max(Path(model).stat().st_size - _TAIL, 0))
        fingerprint = hashlib.sha256(file.read()).hexdigest()[:32]
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "scratchlm", "training-times", fingerprint)
