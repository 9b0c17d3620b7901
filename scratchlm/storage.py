"""The model file.

A model file is an `.npz`: arrays, and a JSON header stored as bytes in the array `header.json`.
It holds no pickle, so loading it runs no code. docs/formats.md gives the layout.
"""

import json
import os
import sys
import textwrap
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scratchlm._support.mapping import MappedFile, map_member, write_aligned
from scratchlm._support.notebooks import html_table
from scratchlm._support.writing import PathLike, is_device, replacing, write_file
from scratchlm.errors import MissingExtraError, ModelFileError, OutputError

FORMAT_VERSION = 1
_HEADER = "header.json"
_BYTES_WORTH_MAPPING = 1 << 24
"""A smaller file is read, which takes no time and leaves it free to be replaced in any way."""
_EXPORTED_SUFFIXES = (".arpa", ".arpa.gz", ".vec", ".bin", ".safetensors")
_OTHER_SUFFIXES = (
    *(".txt", ".json", ".jsonl", ".csv", ".tsv", ".parquet", ".html", ".py"),
    *(".gz", ".bz2", ".xz", ".zst", ".pt", ".pth", ".onnx", ".gguf"),
)
_mapped_files: WeakKeyDictionary[MappedFile, str] = WeakKeyDictionary()
"""The path of each model file that this process has mapped."""


@dataclass
class Record:
    """An object as a file holds it: JSON values, arrays, and the records of its parts.

    If it is `mapped`, its arrays may come back as read-only views of the file, instead of copies.
    """

    kind: str
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    parts: list["Record"] = field(default_factory=list)
    mapped: bool = False

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """Return an array, once its type and shape are as expected. None is any length."""
        array = self.arrays[name]
        if (
            array.dtype != dtype
            or array.ndim != len(shape)
            or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
        ):
            raise ValueError(f"array {name} is {array.dtype} {array.shape}")
        return np.asarray(array, order="C")


class Savable(ABC):
    """Whatever a model file can hold.

    A subclass also has a row in `scratchlm.loading`, and a class method
    `from_record(record, *parts, classes=)`, where `parts` are its record's parts, already loaded.
    That method raises KeyError, TypeError or ValueError if the record makes no sense.
    """

    @abstractmethod
    def to_record(self) -> Record:
        """Everything needed to rebuild this object."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What `scratchlm info` shows, as JSON values, starting with "kind"."""

    def save(self, path: PathLike) -> None:
        """Write a file that `scratchlm.load` opens."""
        write_record(path, self.to_record())

    def _repr_html_(self) -> str:
        """For Jupyter: the single values of `describe`, and then the settings."""
        facts = self.describe()
        rows = [*facts.items(), *facts.get("settings", {}).items()]
        shown = [(name, value) for name, value in rows if isinstance(value, str | int | float)]
        return html_table([type(self).__name__, ""], shown)


def check_model_name(path: PathLike) -> None:
    """Refuse, before the work, a name for a model file that promises another format."""
    name = Path(path).name.lower()
    for suffix in (*_EXPORTED_SUFFIXES, *_OTHER_SUFFIXES):
        if name.endswith(suffix):
            then = ", then use scratchlm export" if suffix in _EXPORTED_SUFFIXES else ""
            raise OutputError(f"{path} would not be a {suffix} file: end the name in .npz{then}")


def write_record(path: PathLike, record: Record, *, rescue: bool = True) -> None:
    """Write a record. Equal records give equal bytes.

    With `rescue`, a record that `path` will not take is saved elsewhere, and the error says where.
    """
    arrays: dict[str, NDArray[Any]] = {}
    aligned: set[str] = set()

    def flatten(part: Record, prefix: str) -> dict[str, Any]:
        arrays.update({prefix + name: array for name, array in part.arrays.items()})
        parts = [flatten(inner, f"{prefix}{i}/") for i, inner in enumerate(part.parts)]
        aligned.update(prefix + name for name in part.arrays if part.mapped)
        own = {**part.header, "mapped": True} if part.mapped else part.header
        return {"kind": part.kind, **own, "arrays": list(part.arrays), "parts": parts}

    header = {"format": "scratchlm", "version": FORMAT_VERSION, **flatten(record, "")}
    arrays[_HEADER] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                if array.dtype.isbuiltin == 2:  # NumPy cannot read another library's bfloat16.
                    array = array.astype(np.float32)
                info = zipfile.ZipInfo(name + ".npy")  # A bare ZipInfo has a fixed date.
                if name in aligned:
                    write_aligned(archive, file.tell(), info, array)
                    continue
                with archive.open(info, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    try:
        if rescue:
            write_file(path, write)
        else:
            with replacing(path) as file:
                write(file)
    except OutputError as error:
        if sys.platform == "win32" and _is_mapped_here(path):
            cause = "Windows cannot replace a large model while it is loaded"
            raise OutputError(f"{error} ({cause})") from error
        raise


def _is_mapped_here(path: PathLike) -> bool:
    return os.path.realpath(path) in _mapped_files.values()


def is_model_file(path: PathLike) -> bool:
    """Whether a file starts as a model file does. A pipe is not looked into, or used up."""
    if path == "-" or is_device(path):
        return False
    with reading_model(path), Path(path).open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


class _SideBySide:
    """Moves a file's quantized weights into one buffer. It gets huge pages, which read faster."""

    def __init__(self, size: int) -> None:
        self.size, self.room = size, np.zeros(0, np.int8)

    def __call__(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype == np.int8 and self.size:
            self.room, self.size = np.empty(self.size, np.int8), 0
        room = self.room[-self.room.ctypes.data % 64 :]  # Each array starts a cache line.
        if array.dtype != np.int8 or array.size > len(room):
            return array
        moved, self.room = room[: array.size].reshape(array.shape), room[array.size :]
        moved[...] = array
        return moved


def read_record(path: PathLike) -> Record:
    """Read what `write_record` wrote. The zip's checksums catch a damaged byte."""
    with reading_model(path), Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        header = json.loads(archive[_HEADER].tobytes()) if _HEADER in archive else {}
        if header.pop("format", None) != "scratchlm":
            raise ModelFileError(f"{path} is not a scratchlm model: make one with scratchlm train")
        version = header.pop("version")
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, which is newer than this release's "
                f"{FORMAT_VERSION}: upgrade scratchlm"
            )

        mapping, gather = None, _SideBySide(os.fstat(file.fileno()).st_size)
        if os.fstat(file.fileno()).st_size >= _BYTES_WORTH_MAPPING:
            with suppress(OSError):  # Some file systems cannot map.
                mapping = MappedFile.of(file)
                _mapped_files[mapping] = os.path.realpath(path)

        def get(name: str, is_mapped: bool) -> NDArray[Any]:
            if not is_mapped or mapping is None or archive.zip is None:
                return gather(archive[name])
            view = map_member(archive.zip, name + ".npy", mapping)
            return archive[name] if view is None else view

        def unflatten(part: dict[str, Any], prefix: str) -> Record:
            is_mapped = part.pop("mapped", False)
            arrays = {name: get(prefix + name, is_mapped) for name in part.pop("arrays")}
            parts = [unflatten(inner, f"{prefix}{i}/") for i, inner in enumerate(part.pop("parts"))]
            return Record(part.pop("kind"), part, arrays, parts, is_mapped)

        try:
            return unflatten(header, "")
        finally:
            mapping = None  # `unflatten` refers to itself, and must not keep the file mapped.


@contextmanager
def reading_model(path: PathLike) -> Iterator[None]:
    """Turn whatever a damaged file makes a reader raise into one clear error."""
    try:
        yield
    except (ModelFileError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            raise ModelFileError(f"cannot read {path}: {error.strerror}") from error
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 160)
        raise ModelFileError(
            f"{path} is truncated or corrupt ({cause}): copy it again, or train it again"
        ) from error
