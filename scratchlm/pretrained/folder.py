"""The files of a Hugging Face model: in a folder, or on the hub under `hf:OWNER/NAME`."""

import json
import os
from pathlib import Path
from typing import Any

from scratchlm.errors import ModelFileError, import_extra
from scratchlm.storage import PathLike, reading_model

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_HUB = "hf:"


def is_pretrained(path: PathLike) -> bool:
    """Whether a model's name stands for a Hugging Face model, and not for one file."""
    return os.fspath(path).startswith(_HUB) or Path(path).is_dir()


def open_folder(path: PathLike) -> "Folder":
    """The files that a name stands for. Nothing is downloaded until it is asked for."""
    return _HubFolder(path) if os.fspath(path).startswith(_HUB) else Folder(path)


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

    def json(self, file: str) -> dict[str, Any]:
        """The contents of a JSON file."""
        path = self.path(file)
        with reading_model(path):
            return dict(json.loads(path.read_bytes()))


class _HubFolder(Folder):
    """Files in huggingface_hub's cache. Once the weights are there, the hub is not asked."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._hub = import_extra("huggingface_hub", "hub")
        self._errors = import_extra("huggingface_hub.errors", "hub")
        self._repository = self.name.removeprefix(_HUB)
        self._is_offline = False
        if any(map(self._cached, (WEIGHTS, INDEX))):
            self._is_offline = all(map(self._cached, ("config.json", "tokenizer.json")))

    def has(self, file: str) -> bool:
        if self._cached(file) or self._is_offline:
            return bool(self._cached(file))
        url = self._hub.hf_hub_url(self._repository, file)
        return self._ask(self._hub.get_hf_file_metadata, url) is not None

    def path(self, file: str) -> Path:
        found = self._cached(file) or self._ask(self._hub.hf_hub_download, self._repository, file)
        if found is None:
            raise ModelFileError(f"found no {file} for {self.name}: check the name, hf:OWNER/NAME")
        return Path(found)

    def _cached(self, file: str) -> str | None:
        found = self._ask(self._hub.try_to_load_from_cache, self._repository, file)
        return found if isinstance(found, str) else None

    def _ask(self, function: Any, *arguments: str) -> Any:
        """Call the hub's library. A file that the model does not have gives None."""
        errors = self._errors
        try:
            return function(*arguments)
        except errors.GatedRepoError:
            problem = "it is gated: accept its terms on the hub, then run hf auth login"
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            problem = "the hub has no such model: check the name, which is hf:OWNER/NAME"
        except Exception as error:  # The library raises the errors of its own HTTP client too.
            status = getattr(
                getattr(error.__cause__ or error, "response", None), "status_code", None
            )
            status = status or getattr(getattr(error, "response", None), "status_code", None)
            if status == 404:
                return None
            if isinstance(error, OSError) and error.errno and error.filename:
                raise
            problem = (
                "the hub cannot be reached, and it was not downloaded before: check the network"
            )
            if status:
                problem = f"the hub answered with status {status}: check the name, and your access"
        raise ModelFileError(f"cannot download {self.name}: {problem}")
