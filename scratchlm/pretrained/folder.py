"""The files of a Hugging Face model: in a folder, or on the hub under `hf:OWNER/NAME@REVISION`."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scratchlm._support.writing import PathLike
from scratchlm.errors import ModelFileError, import_extra, warn
from scratchlm.storage import reading_model

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_HUB = "hf:"
_NO_GGUF = "scratchlm writes GGUF but does not read it: use the model that it was made from"


def is_pretrained(path: PathLike) -> bool:
    """Whether a model's name stands for a Hugging Face model, and not for a file of ours."""
    return os.fspath(path).startswith(_HUB) or Path(path).is_dir() or _is_gguf(Path(path))


def open_folder(path: PathLike) -> "Folder":
    """The files that a name stands for. Each is downloaded when it is first asked for."""
    if os.fspath(path).startswith(_HUB):
        return _HubFolder(path)
    files = [] if Path(path, "config.json").exists() else Path(path).glob("*.gguf")
    if any(map(_is_gguf, [Path(path), *files])):
        raise ModelFileError(f"cannot open {path}: {_NO_GGUF}")
    return Folder(path)


def _is_gguf(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"GGUF"
    return False


class Folder:
    """A model's files on this machine."""

    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)

    def has(self, file: str) -> bool:
        """Whether the model has this file."""
        return Path(self.name, file).is_file()

    def path(self, file: str) -> Path:
        """Where a file is, which must exist."""
        if not self.has(file):
            raise ModelFileError(f"{self.name} has no {file}, so it is no whole Hugging Face model")
        return Path(self.name, file)

    def json(self, file: str, required: bool = True) -> dict[str, Any]:
        """The contents of a JSON file. One that is not `required` is empty if it is missing."""
        if not required and not self.has(file):
            return {}
        path = self.path(file)
        with reading_model(path):
            return dict(json.loads(path.read_bytes()))


class _UnreachableError(ModelFileError):
    """The hub gave no answer."""


class _HubFolder(Folder):
    """Files in huggingface_hub's cache, all from the commit that config.json came from.

    The cache also records each file that the commit lacks, so the hub is asked only once about any.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._hub = import_extra("huggingface_hub", "hub")
        self._errors = import_extra("huggingface_hub.errors", "hub")
        self._repository, _, revision = self.name.removeprefix(_HUB).partition("@")
        self._revision, self._is_offline = revision or "main", False
        self._snapshot = self.path("config.json").parent
        self._revision = self._snapshot.name

    def has(self, file: str) -> bool:
        known = self._cached(file)
        if known is not None or self._is_offline:
            return isinstance(known, str)
        url = self._hub.hf_hub_url(self._repository, file, revision=self._revision)
        try:
            is_there = self._ask(self._hub.get_hf_file_metadata, url) is not None
        except _UnreachableError:
            # Another program may have filled the cache, and recorded no missing file.
            if not (self._snapshot / "tokenizer_config.json").exists():
                raise
            self._is_offline = True
            message = f"cannot reach the hub to ask if {self.name} has more files, such as {file}"
            warn(message)
            return False
        if not is_there:
            with suppress(OSError):  # The cache may be read-only.
                missing = self._snapshot.parents[1] / ".no_exist" / self._revision
                missing.mkdir(parents=True, exist_ok=True)
                (missing / file).touch()
        return is_there

    def path(self, file: str) -> Path:
        found = self._cached(file)
        if not isinstance(found, str):
            download = self._hub.hf_hub_download
            found = self._ask(download, self._repository, file, revision=self._revision)
        if found is None:
            cure = "check the name, which is hf:OWNER/NAME or hf:OWNER/NAME@REVISION"
            cure = _NO_GGUF if "gguf" in self.name.lower() else cure
            raise ModelFileError(f"found no {file} for {self.name}: {cure}")
        return Path(found)

    def _cached(self, file: str) -> object:
        """The file's path; another object if it is known to be missing; or else None."""
        look_up = self._hub.try_to_load_from_cache
        return self._ask(look_up, self._repository, file, revision=self._revision)

    def _ask(self, function: Callable[..., Any], *arguments: str, **options: str) -> Any:
        """Call the hub's library. A file that the model does not have gives None."""
        errors = self._errors
        try:
            return function(*arguments, **options)
        except errors.GatedRepoError:
            problem = "it is gated: accept its terms on the hub, then run hf auth login"
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            problem = "the hub has no such model: check the name, which is hf:OWNER/NAME"
        except Exception as error:  # The library raises the errors of its own HTTP client too.
            responses = (getattr(raised, "response", None) for raised in (error.__cause__, error))
            status = next((r.status_code for r in responses if r is not None), None)
            if status == 404:
                return None
            if isinstance(error, OSError) and error.errno and error.filename:
                raise
            if status is None:
                raise _UnreachableError(
                    f"cannot download {self.name}: the hub cannot be reached, and it was not "
                    "downloaded before: check the network"
                ) from None
            problem = f"the hub answered with status {status}: check the name, and your access"
        raise ModelFileError(f"cannot download {self.name}: {problem}")
