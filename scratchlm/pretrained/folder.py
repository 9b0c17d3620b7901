"""The files of a Hugging Face model: in a folder, or on the hub under `hf:OWNER/NAME@REVISION`."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from scratchlm._support.writing import PathLike
from scratchlm.errors import ModelFileError, import_extra, warn
from scratchlm.storage import reading_model

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
OUR_NOTES = "scratchlm.json"
HUB = "hf:"
_NO_GGUF = "scratchlm writes GGUF but does not read it: use the model that it was made from"


def is_pretrained(path: PathLike) -> bool:
    """Whether a model's name stands for a Hugging Face model, and not for a file of ours."""
    return os.fspath(path).startswith(HUB) or Path(path).is_dir() or _is_gguf(Path(path))


def open_folder(path: PathLike) -> "Folder":
    """The files that a name stands for. Each is downloaded when it is first asked for."""
    if os.fspath(path).startswith(HUB):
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
        self.name = self.exact_name = os.fspath(path)

    def is_adapter(self) -> bool:
        """Whether it holds a peft adapter, and no whole model."""
        is_whole = self.has("config.json") and (self.has(WEIGHTS) or self.has(INDEX))
        if is_whole and Path(self.name, ADAPTER_CONFIG).is_file():
            raise ModelFileError(
                f"{self.name} holds both a whole model and an adapter: move the files whose names "
                "start with adapter_ to a folder of their own, and name the one that you mean"
            )
        return not is_whole and self.has(ADAPTER_CONFIG)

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


class Overlay(Folder):
    """An adapter's tokenizer files, with its base model's for those that it lacks."""

    def __init__(self, adapter: Folder, base: Folder) -> None:
        super().__init__(adapter.name)
        self._adapter, self._base = adapter, base

    def has(self, file: str) -> bool:
        return self._holder(file).has(file)

    def path(self, file: str) -> Path:
        return self._holder(file).path(file)

    def _holder(self, file: str) -> Folder:
        """The base's chat_template.jinja must not win over a template in the adapter's settings."""
        deciding = "tokenizer_config.json" if file == "chat_template.jinja" else file
        is_own = file != "config.json" and (self._adapter.has(file) or self._adapter.has(deciding))
        return self._adapter if is_own else self._base


class _UnreachableError(ModelFileError):
    """The hub gave no answer."""


class _HubFolder(Folder):
    """Files in huggingface_hub's cache, all from the commit that the first one came from.

    The cache also records each file that the commit lacks, so the hub is asked only once about any.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._hub = import_extra("huggingface_hub", "hub")
        self._errors = import_extra("huggingface_hub.errors", "hub")
        self._repository, _, revision = self.name.removeprefix(HUB).partition("@")
        self._revision, self._is_offline = revision or "main", False
        first = ("config.json", ADAPTER_CONFIG)
        found = chain(map(self._cached, first), map(self._download, first))
        if (anchor := next((x for x in found if isinstance(x, str)), None)) is None:
            raise self._missing(first[0])
        self._snapshot = Path(anchor).parent
        self._revision = self._snapshot.name
        self.exact_name = f"{HUB}{self._repository}@{self._revision}"

    def has(self, file: str) -> bool:
        known = self._cached(file)
        if known is not None or self._is_offline:
            return isinstance(known, str)
        url = self._hub.hf_hub_url(self._repository, file, revision=self._revision)
        try:
            is_there = self._ask(self._hub.get_hf_file_metadata, url) is not None
        except _UnreachableError:
            # Another program may have filled the cache, and recorded no missing file.
            needed = ("tokenizer_config.json", ADAPTER_WEIGHTS)
            if not any((self._snapshot / name).exists() for name in needed):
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
        if not isinstance(found, str) and (found := self._download(file)) is None:
            raise self._missing(file)
        return Path(found)

    def _download(self, file: str) -> str | None:
        download = self._hub.hf_hub_download
        return self._ask(download, self._repository, file, revision=self._revision)

    def _missing(self, file: str) -> ModelFileError:
        cure = "check the name, which is hf:OWNER/NAME or hf:OWNER/NAME@REVISION"
        cure = _NO_GGUF if "gguf" in self.name.lower() else cure
        return ModelFileError(f"found no {file} for {self.name}: {cure}")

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
