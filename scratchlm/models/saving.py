"""A trained model as a file holds it: its settings, vocabulary, weights and history."""

import inspect
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import Settings
from scratchlm._support.writing import PathLike, is_device
from scratchlm.errors import DivergedError, InputError, ModelFileError, option, warn
from scratchlm.nn.bfloat16 import Bfloat16Parameter, all_finite
from scratchlm.nn.layer import Layer, named_layers, readable_class, sublayers
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.nn.replacing import copy_over_same_arrays
from scratchlm.nn.updates import A_AND_B, merge_updates, remove_updates, set_updates, updated_layers
from scratchlm.storage import Record, Savable
from scratchlm.text.vocabulary import Vocabulary

Classes: TypeAlias = Mapping[str, Any]
"""A user's own classes and functions, by name. A file holds only the names."""

AnyModel = TypeVar("AnyModel", bound="SavableModel")

_SAMPLED_ROWS = 4


class Origin(NamedTuple):
    """Where a model's weights came from, so that an adapter can name them and not hold them.

    `name` is `hf:OWNER/NAME@COMMIT` or an absolute path. `sample` is a quick checksum.
    """

    name: str
    sample: int

    @classmethod
    def of(cls, model: Layer, name: PathLike) -> "Origin":
        """For a model whose weights are now the same as those under this name."""
        is_on_hub = os.fspath(name).startswith("hf:")
        whole = os.fspath(name) if is_on_hub else os.path.abspath(name)  # noqa: PTH100
        return cls(whole, checksum(model, _SAMPLED_ROWS))

    def still_holds(self, model: Layer) -> bool:
        """Whether the weights have not been trained, merged or quantized since."""
        return checksum(model, _SAMPLED_ROWS) == self.sample


class SavableModel(Layer, Savable):
    """`history` has a row for each validation, and `step_losses` a loss for each step."""

    kind: ClassVar[str]
    settings: Settings

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise InputError("a model is built on a Vocabulary, such as corpus.vocabulary")
        self.vocabulary = vocabulary
        self.settings = settings
        self.classes: dict[str, Any] = {}
        """The user's own code that it was built from, by name."""
        self.training: dict[str, Any] = {}
        self.history: list[dict[str, Any]] = []
        self.step_losses: Floats = np.zeros(0, np.float32)
        self.metadata: dict[str, str] = {}
        """What a pretrained model brought along, such as its chat template."""
        self.is_trained = False
        """Whether its weights were trained or loaded, so that training must start from them."""
        self.origin: Origin | None = None
        """Where it was last loaded from or saved to. For an adapter, where its base model is."""

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={value!r}" for name, value in asdict(self.settings).items())
        counts = f"{self.count_weights():,} parameters, {len(self.vocabulary):,} tokens"
        return f"<{type(self).__name__}({sizes}): {counts}>"

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            **({"base_model": self.origin.name} if self.origin and self.has_updates else {}),
            "parameters": self.count_weights(),
            **self.vocabulary.describe(),
            "settings": asdict(self.settings),
            "training": self.training,
            "history": self.history,
        }

    @property
    def has_updates(self) -> bool:
        """Whether any layer has a LoRA update beside its weights, as with an adapter."""
        return any(isinstance(layer, LoRALinear) for layer in sublayers(self))

    def merge_updates(self) -> None:
        """Add any LoRA updates to the weights, unless those are quantized."""
        if self.has_updates:
            merge_updates(self)

    def require_as_built(self) -> None:
        """Refuse a model whose layers have been changed, since a file would not bring that back.

        A file holds settings and weights, and loading builds the layers from the settings.
        """
        if difference := self._difference_from(
            type(self) if self._needs_subclass() else self._ours()
        ):
            raise InputError(
                f"a file cannot hold this model: {difference}; make the change in the __init__ of "
                "a subclass that passes its keywords on, and load with classes=[it]"
            )

    def _difference_from(self, kind: "type[SavableModel]") -> str | None:
        """The first way in which this model would differ, if it were loaded as that class."""
        record = Record(self.kind, self.header(), self.extra_arrays())
        try:
            rebuilt = kind._empty(self.vocabulary, record, self.classes)
        except TypeError as error:
            return f"its settings do not build a {kind.__name__} ({error})"
        now, loaded = _outline(self), _outline(rebuilt)
        for name in now | loaded:
            if now.get(name) != loaded.get(name):
                found = f"{name.removeprefix('network.')} is {now.get(name, 'missing')}"
                return f"{found}, but would load as {loaded.get(name, 'nothing')}"
        return None

    def _ours(self) -> "type[SavableModel]":
        """The model's class or, for a user's subclass, the one of ours that it extends."""
        models = (kind for kind in type(self).__mro__ if issubclass(kind, SavableModel))
        return next(kind for kind in models if kind.__module__.startswith("scratchlm."))

    def _needs_subclass(self) -> bool:
        """Whether a user's subclass changes a method or a layer, so that loading needs it."""
        ours = self._ours()
        methods = [
            name for name in dir(ours) if name[0] != "_" and inspect.isfunction(getattr(ours, name))
        ]
        changes_one = any(getattr(type(self), name) is not getattr(ours, name) for name in methods)
        return type(self) is not ours and (changes_one or self._difference_from(ours) is not None)

    def save(self, path: PathLike) -> None:
        self.require_as_built()
        for name, parameter in self.distinct_parameters().items():
            if not _is_finite(parameter.stored):
                raise DivergedError(f"{name} holds NaN or infinity, so its file would not open")
        super().save(path)
        if self.kind.startswith("transformer") and not (is_device(path) or self.has_updates):
            self.origin = Origin.of(self, path)

    def header(self) -> dict[str, Any]:
        """All that a file holds in JSON, but for the vocabulary."""
        header = {"settings": asdict(self.settings), "training": self.training}
        return (
            header
            | {"history": self.history}
            | ({"metadata": self.metadata} if self.metadata else {})
        )

    def extra_arrays(self) -> dict[str, NDArray[Any]]:
        """Any arrays that a file holds besides the parameters."""
        return {"step_losses": self.step_losses}

    def to_record(self) -> Record:
        header = self.header() | {"vocabulary": self.vocabulary.to_json()}
        if type(self) is not self._ours():
            header |= {"subclass": type(self).__name__, "needs_subclass": self._needs_subclass()}
        arrays = {name: found.stored for name, found in self.distinct_parameters().items()}
        return Record(self.kind, header, arrays | self.extra_arrays())

    @classmethod
    def from_record(cls: type[AnyModel], record: Record, *, classes: Classes) -> AnyModel:
        """The inverse of `to_record`. The model is not fused yet."""
        name = record.header.get("subclass")
        if name in classes or record.header.get("needs_subclass"):
            cls = find_class(record.header["subclass"], classes)
        elif name and "needs_subclass" not in record.header:  # The file does not say.
            warn(
                f"this model was saved from your subclass {name}, but opens as {cls.__name__}: "
                f"pass {option('classes')} with that class"
            )
        vocabulary = Vocabulary.from_json(record.header["vocabulary"], classes)
        model = cls._empty(vocabulary, record, classes)
        model.restore(record)
        return model

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        """The constructor's keywords for these settings, with each of the user's classes found."""
        return dict(settings)

    @classmethod
    def _empty(
        cls: type[AnyModel], vocabulary: Vocabulary, record: Record, classes: Classes
    ) -> AnyModel:
        """A model of the record's shape, whose weights are not yet there."""
        keywords = cls.keywords(record.header["settings"], classes)
        return cls(vocabulary, **{"seed": ShapesOnly(), "fused": False, **keywords})

    def restore(self, record: Record) -> None:
        """Take the weights and the history from a record of a model of the same shape.

        If the record has LoRA updates, the model gets them too.
        """
        if any(name.endswith(A_AND_B) for name in record.arrays):
            set_updates(self, record.arrays)
        for name, parameter in self.distinct_parameters().items():
            if (
                self.kind == "custom"
                and np.shape(record.arrays.get(name, ())) != parameter.stored.shape
            ):
                raise ModelFileError(
                    f"your class has {name} of the shape {parameter.stored.shape}, and the file "
                    "does not: pass the class as it was when this model was saved"
                )
            saved, wanted = record.arrays[name].dtype, parameter.stored.dtype
            value = record.array(name, saved, *parameter.stored.shape)
            if not _is_finite(value):
                raise ValueError(f"{name} holds a number that is not finite")
            if saved == np.uint16 and wanted != np.int8:  # The bits of bfloat16 numbers.
                Bfloat16Parameter.convert(parameter, value)
            elif saved.kind == "f" and wanted != np.int8:  # Half precision is widened, exactly.
                parameter.value = value.astype(np.promote_types(saved, np.float32), copy=False)
            elif saved == wanted:
                parameter.value = value
            else:
                raise ValueError(f"array {name} is {saved}")
        self.metadata = dict(record.header.get("metadata", {}))
        self.training = dict(record.header["training"])
        self.history = [dict(row) for row in record.header["history"]]
        self.step_losses = record.array("step_losses", np.float32, None)
        self.is_trained = True


def find_class(name: str, classes: Classes) -> Any:
    """One of the user's classes or functions, which a file names."""
    if name not in classes:
        raise ModelFileError(
            f"this model needs your own {name}, and a file holds no code: "
            f"pass {option('classes')} with the code that defines it"
        )
    return classes[name]


def checksum(model: Layer, rows: int | None = None) -> int:
    """Of all the weights but LoRA's updates, or of about this many rows of each matrix.

    The bits of each row are added up as integers, which is quick, and CRC-32 joins those sums.
    A bfloat16 number counts as the float32 that it stands for. Saved adapters depend on all this.
    """
    total = 0
    for name, parameter in sorted(model.distinct_parameters().items()):
        if name.endswith(A_AND_B) or not (array := parameter.stored).size:
            continue
        array = np.atleast_2d(array)
        array = array[:: max(len(array) // rows, 1)] if rows else array
        bits = array.view(f"u{array.itemsize}").reshape(len(array), -1)
        sums = bits.sum(axis=1, dtype=np.uint32) << (16 if array.dtype == np.uint16 else 0)
        total = zlib.crc32(sums.astype("<u4").tobytes(), total)
    return total


def _is_finite(stored: NDArray[Any]) -> bool:
    return bool(all_finite(stored) if stored.dtype == np.uint16 else np.isfinite(stored).all())


def _outline(model: SavableModel) -> dict[str, str]:
    """Each layer's class and plain settings, and each parameter's shape and tie, by name.

    Hooks and dropout's rate are left out: a hook ends, and dropout only affects training.
    So are LoRA's updates, which a file's arrays bring back.
    """
    if model.has_updates:
        model = copy_over_same_arrays(model)
        remove_updates(model, updated_layers(model))
    outline = {}
    for name, layer in named_layers(model):
        kind = getattr(layer, "unhooked", None) or readable_class(layer)
        # A user's layer may count its calls in an attribute, so only ours are compared in full.
        is_ours = kind.__module__.startswith("scratchlm.") and not isinstance(layer, Dropout)
        facts = vars(layer).items() if is_ours else ()
        shown = [f"{key}={value}" for key, value in facts if isinstance(value, int | float)]
        is_own_patch = "forward" in vars(layer)
        outline[name] = f"{'a patched ' * is_own_patch}{kind.__name__}({', '.join(shown)})"
    first_names = {parameter: name for name, parameter in model.distinct_parameters().items()}
    for name, parameter in model.parameters().items():
        tie = "" if first_names[parameter] == name else f", tied to {first_names[parameter]}"
        outline[name] = f"of the shape {parameter.stored.shape}{tie}"
    return outline
