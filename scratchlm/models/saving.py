"""A trained model as a file holds it: its settings, vocabulary, weights and history."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import Settings
from scratchlm.errors import DivergedError, InputError, ScratchlmWarning
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.storage import PathLike, Record, Savable
from scratchlm.text.vocabulary import Vocabulary

Classes: TypeAlias = Mapping[str, Any]
"""A user's own classes and functions, by name. A file holds only the names."""

AnyModel = TypeVar("AnyModel", bound="SavableModel")


class SavableModel(Layer, Savable):
    """`history` has a row for each validation, and `step_losses` a loss for each step."""

    kind: ClassVar[str]

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise InputError("a model is built on a Vocabulary, such as corpus.vocabulary")
        self.vocabulary = vocabulary
        self.settings: Any = settings
        self.training: dict[str, Any] = {}
        self.history: list[dict[str, Any]] = []
        self.step_losses: Floats = np.zeros(0, np.float32)
        self.metadata: dict[str, str] = {}
        """What a pretrained model brought along, such as its chat template."""
        self.is_initialized = False
        """Whether its weights were trained or loaded, so that training must start from them."""

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={value!r}" for name, value in asdict(self.settings).items())
        counts = f"{self.count_weights():,} parameters, {len(self.vocabulary):,} tokens"
        return f"<{type(self).__name__}({sizes}): {counts}>"

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "parameters": self.count_weights(),
            **self.vocabulary.describe(),
            "settings": asdict(self.settings),
            "training": self.training,
            "history": self.history,
        }

    def save(self, path: PathLike) -> None:
        for name, parameter in self.distinct_parameters().items():
            if not np.isfinite(parameter.value).all():
                raise DivergedError(f"{name} holds NaN or infinity, so its file would not open")
        super().save(path)

    def to_record(self) -> Record:
        header: dict[str, Any] = {
            "settings": asdict(self.settings),
            "training": self.training,
            "history": self.history,
            "vocabulary": self.vocabulary.to_json(),
        }
        if self.metadata:
            header["metadata"] = self.metadata
        if not type(self).__module__.startswith("scratchlm."):
            header["subclass"] = type(self).__name__
        arrays = {name: found.value for name, found in self.distinct_parameters().items()}
        return Record(self.kind, header, {**arrays, "step_losses": self.step_losses})

    @classmethod
    def from_record(cls: type[AnyModel], record: Record, *, classes: Classes) -> AnyModel:
        """The inverse of `to_record`."""
        name = record.header.get("subclass")
        if name and name not in classes:
            warnings.warn(
                f"this model was saved from your subclass {name}, but opens as {cls.__name__}: "
                f"pass --plugin FILE.py, or classes=[{name}] to load",
                ScratchlmWarning,
                stacklevel=2,
            )
        vocabulary = Vocabulary.from_json(record.header["vocabulary"], classes)
        model = classes.get(name or "", cls)._empty(vocabulary, record, classes)
        model.restore(record)
        return model

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        """The constructor's keywords for these settings, with each of the user's classes found."""
        return dict(settings)

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> "SavableModel":
        """A model of the record's shape, whose weights are not yet there."""
        keywords = {"seed": ShapesOnly(), **cls.keywords(record.header["settings"], classes)}
        return cls(vocabulary, **keywords)

    def restore(self, record: Record) -> None:
        """Take the weights and the history from a record of a model of the same shape."""
        for name, parameter in self.distinct_parameters().items():
            saved, wanted = record.arrays[name].dtype, parameter.value.dtype
            if saved.kind == wanted.kind == "f":  # Half precision is widened, which is exact.
                wanted = np.dtype(np.float32 if saved.itemsize <= 4 else np.float64)
            elif saved != wanted:
                raise ValueError(f"array {name} is {saved}")
            value = record.array(name, saved, *parameter.value.shape).astype(wanted, copy=False)
            if not np.isfinite(value).all():
                raise ValueError(f"{name} holds a number that is not finite")
            parameter.value = value
        self.metadata = dict(record.header.get("metadata", {}))
        self.training = dict(record.header["training"])
        self.history = [dict(row) for row in record.header["history"]]
        self.step_losses = record.array("step_losses", np.float32, None)
        self.is_initialized = True
