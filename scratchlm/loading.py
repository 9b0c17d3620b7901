"""The one table of kinds, and `load`, which goes from a file to the object that it holds."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, ModelFileError, ScratchlmError, quote
from scratchlm.pretrained.folder import is_pretrained
from scratchlm.storage import Record, is_model_file, read_record, reading_model
from scratchlm.text.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    from scratchlm.adaptation.cache import NeuralCache
    from scratchlm.inference.mixture import Mixture
    from scratchlm.models.base import TrainableModel
    from scratchlm.models.neural import NeuralModel
    from scratchlm.ngram.model import NgramModel
    from scratchlm.retrieval.index import Index
    from scratchlm.vectors.word_vectors import WordVectors

Loaded: TypeAlias = (
    "NeuralModel | TrainableModel | NgramModel | Mixture | NeuralCache | WordVectors | Index"
)
Expected = TypeVar("Expected")
UserCode = Iterable[Callable[..., object]] | Mapping[str, object]
"""Classes and functions: in a list, or by name."""


@dataclass(frozen=True)
class Kind:
    """What a file can hold, or `scratchlm train` can make.

    `model`, `settings` and `command` are names inside this package, imported only when needed.
    `training` replaces some of `Training`'s defaults. `rereading` replaces more, when Adam reads a
    small text of words many times, and `fine_tuning` when the model is already trained.
    """

    model: str
    help: str | None = None
    settings: str | None = None
    training: Mapping[str, Any] = field(default_factory=dict)
    rereading: Mapping[str, Any] = field(default_factory=dict)
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)
    recurrent: bool = False
    command: str = "train.add_train"


_RECURRENT = "models.parts.RecurrentSettings"
_VECTORS = "vectors.word_vectors.WordVectors"

KINDS = {
    "ngram": Kind(
        "ngram.model.NgramModel",
        "counts with smoothing; Kneser-Ney by default",
        command="ngram.add_train",
    ),
    "maxent": Kind(
        "models.maxent.model.MaxentModel",
        "a log-linear model over n-gram features",
        "models.maxent.model.MaxentSettings",
        {"batch_size": 512, "lr": 0.1, "clip": 0},
    ),
    "logbilinear": Kind(
        "models.logbilinear.LogBilinearModel",
        "predicts the next word's embedding",
        "models.logbilinear.LogBilinearSettings",
        {"batch_size": 512},
    ),
    "window": Kind(
        "models.window.WindowModel",
        "a feed-forward network over the last few words",
        "models.window.WindowSettings",
        {"batch_size": 512},
    ),
    "autoencoder": Kind(
        "models.autoencoder.Autoencoder",
        "squeezes each word through a small vector",
        "models.autoencoder.AutoencoderSettings",
        {"batch_size": 512, "lr": 0.05, "clip": 0, "softmax": "full"},
    ),
    "rnn": Kind(
        "models.recurrent.RNNModel", "a plain recurrent network", _RECURRENT, recurrent=True
    ),
    "gru": Kind(
        "models.recurrent.GRUModel",
        "a network of gated recurrent units",
        _RECURRENT,
        recurrent=True,
    ),
    "lstm": Kind(
        "models.recurrent.LSTMModel",
        "a long short-term memory network",
        _RECURRENT,
        rereading={"jump_penalty": 1.75},
        recurrent=True,
    ),
    "attention": Kind(
        "models.attention.AttentionModel",
        "a recurrent network that attends to its past",
        "models.attention.AttentionSettings",
        recurrent=True,
    ),
    "transformer": Kind(
        "models.transformer.TransformerModel",
        "blocks of self-attention, as in GPT-2 or Llama",
        "models.transformer.TransformerSettings",
        {"batch_size": 8, "clip": 1, "weight_decay": 0.1},
        rereading={"weight_decay": 1.0},
        fine_tuning={
            "optimizer": "adam",
            "lr": 1e-4,
            "weight_decay": 0,
            "softmax": "full",
            "batch_size": 4,
            "bptt": 128,
            "eval_every": 25,
        },
    ),
    "seq2seq": Kind(
        "models.seq2seq.model.Seq2SeqModel",
        "an encoder and a decoder, for translation",
        "models.seq2seq.network.Seq2SeqSettings",
        {"batch_size": 64, "clip": 1, "softmax": "full"},
        command="translate.add_train",
    ),
    "custom": Kind(
        "models.neural.NeuralModel",
        "a network of your own, from a plugin file",
        "models.neural.NetworkSettings",
        recurrent=True,
    ),
    "skipgram": Kind(
        _VECTORS, "word vectors: a word predicts its context", command="vectors.add_train"
    ),
    "cbow": Kind(
        _VECTORS, "word vectors: the context predicts a word", command="vectors.add_train"
    ),
    "vectors": Kind(_VECTORS),
    "recurrent": Kind("models.recurrent.RecurrentModel"),
    "mixture": Kind("inference.mixture.Mixture"),
    "cache": Kind("adaptation.cache.NeuralCache"),
    "index": Kind("retrieval.index.Index"),
}
for _quantized in ("transformer-int4", "transformer-int8"):
    KINDS[_quantized] = replace(KINDS["transformer"], help=None)


def import_name(name: str) -> Any:
    """The class that a name in the table stands for. A file can name nothing but a key of it."""
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f"scratchlm.{module}"), attribute)


@overload
def load(
    path: PathLike,
    expected: type[Expected],
    *,
    encoding: str = ...,
    classes: UserCode = ...,
    cell: Callable[..., object] | None = ...,
    features: UserCode = ...,
    fused: bool = ...,
) -> Expected: ...
@overload
def load(
    path: PathLike,
    *,
    encoding: str = ...,
    classes: UserCode = ...,
    cell: Callable[..., object] | None = ...,
    features: UserCode = ...,
    fused: bool = ...,
) -> Loaded: ...
def load(
    path: PathLike,
    expected: type = object,
    *,
    encoding: str = DEFAULT_ENCODING,
    classes: UserCode = (),
    cell: Callable[..., object] | None = None,
    features: UserCode = (),
    fused: bool = True,
) -> object:
    """Open any file that scratchlm saves, an ARPA file, or a Hugging Face model or adapter.

    The last two are a folder, or `hf:OWNER/NAME`.

    A file holds no code, so pass your own again: a network, tokenizer or cell in `classes`, or a
    log-linear model's `features`. With `fused` false, the model runs its readable NumPy layers.
    `encoding` is that of an ARPA file.

    With `expected`, such as `LSTMModel`, anything else is an error, and an editor knows the type.
    """
    loaded = _open(
        path, encoding, {**_by_name(features), **_by_name(classes), "cell=": cell}, fused
    )
    if not isinstance(loaded, expected):
        raise ModelFileError(f"{path} holds a {type(loaded).__name__}, not a {expected.__name__}")
    return loaded


def read_plugins(paths: Iterable[PathLike]) -> dict[str, object]:
    """Run Python files that the user has named, and return what they define, by name."""
    defined: dict[str, object] = {}
    for path in paths:
        sys.path.append(str(Path(path).resolve().parent))  # It may import the files beside it.
        try:
            defined |= runpy.run_path(str(path), run_name="plugin")
        except Exception as error:
            where = _place_in_users_code(error, {"plugin"}) or path
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"cannot run the plugin {where} ({cause})") from error
    return defined


def _open(path: PathLike, encoding: str, classes: Mapping[str, object], fused: bool) -> object:
    if is_pretrained(path):
        from scratchlm.pretrained.opening import load_pretrained

        return load_pretrained(path, classes, fused)
    if not is_model_file(path):
        from scratchlm.ngram.arpa import read_arpa

        return read_arpa(path, encoding=encoding, classes=classes)
    record = read_record(path)
    with reading_model(path):
        try:
            built = _build(record, path, classes, fused)
        except Exception as error:
            modules = {getattr(code, "__module__", "") for code in classes.values()}
            if isinstance(error, ScratchlmError) or not (
                where := _place_in_users_code(error, modules)
            ):
                raise
            cause = f"{type(error).__name__}: {error}"
            raise ModelFileError(
                f"your own code failed as {path} was opened: {where} ({cause})"
            ) from error
    if record.kind.startswith("transformer"):  # An adapter may name it as its base model.
        from scratchlm.models.saving import Origin

        built.origin = Origin.of(built, path)
    return built


def _place_in_users_code(error: Exception, modules: set[str]) -> str | None:
    """The last line of these modules, other than ours, that the error passed through."""
    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (name := frame.f_globals.get("__name__", "")) in modules
        and not name.startswith("scratchlm.")
    ]
    return places[-1] if places else None


def _by_name(code: UserCode) -> Mapping[str, object]:
    if isinstance(code, Mapping):
        return code
    items = [code] if callable(code) else code
    return {getattr(item, "__name__", type(item).__name__): item for item in items}


def _build(record: Record, path: PathLike, classes: Mapping[str, object], fused: bool) -> Any:
    if record.kind == "checkpoint":  # Its first part is the best model so far.
        (best := _build(record.parts[0], path, classes, fused)).merge_updates()
        return best
    if record.kind not in KINDS:
        raise ModelFileError(
            f"{path} holds an unknown kind, {quote(record.kind)}: upgrade scratchlm"
        )
    parts = [_build(part, path, classes, fused) for part in record.parts]
    built = import_name(KINDS[record.kind].model).from_record(record, *parts, classes=classes)
    if hasattr(built, "fused"):
        built.fused = fused
    return built
