"""What every model that learns by gradient descent shares: the loss, and the file."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchlm._arrays import Cache, Floats, Rng, State
from scratchlm._machine import require_memory
from scratchlm._settings import Settings
from scratchlm.errors import DivergedError, InputError, ScratchlmWarning, TooLargeError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.sequential import forward_with_rng
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import Candidates, SampledSoftmaxOutput
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.nn.parameter import Parameter, ShapesOnly
from scratchlm.storage import PathLike, Record, Savable
from scratchlm.text.batches import Batch, Epoch
from scratchlm.text.corpus import as_corpus
from scratchlm.text.vocabulary import Vocabulary

Seed: TypeAlias = int | np.random.Generator
Classes: TypeAlias = Mapping[str, Any]
"""A user's own classes and functions, by name. A file holds only the names."""

Dataset: TypeAlias = Any
"""A `Corpus`, or for a translator a `ParallelCorpus`."""


class LossCache(NamedTuple):
    """`penalty` is the part of the loss that comes from `penalty_layer`."""

    network: Cache
    output: Cache
    penalty: float
    penalty_layer: ActivationPenalty | None
    penalty_cache: Cache


class TrainableModel(Layer, Savable):
    """A `network` from ids to features, then an `output` from features to the loss.

    `forward(batch, state, rng)` returns `((loss, state), cache)`. The state is what one batch hands
    on to the next: () for a model without memory. `history` has a row for each validation, and
    `step_losses` a loss for each step. The network's layers are attributes of the model too.
    """

    kind: ClassVar[str]
    network_prefix: ClassVar[str] = ""
    """What the names of the network's parameters start with, in `state_dict` and in a file."""

    is_recurrent = False
    """Whether the features (T, B, D) come from a state that flows from batch to batch."""

    network: Any
    output: SoftmaxLoss

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: Settings,
        build: Callable[[np.random.Generator], tuple[Layer, SoftmaxLoss]],
        seed: Seed,
        fused: bool,
    ) -> None:
        """`build(rng)` makes the network and the output."""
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
        if not isinstance(seed, ShapesOnly):
            self._require_room(build)
        self.network, self.output = build(np.random.default_rng(seed))
        self.fused = fused

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in getattr(vars(self).get("network"), "__dict__", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.network, name)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={value!r}" for name, value in asdict(self.settings).items())
        counts = f"{self.count_weights():,} parameters, {len(self.vocabulary):,} tokens"
        return f"<{type(self).__name__}({sizes}): {counts}>"

    @property
    def fused(self) -> bool:
        """Whether the fast twins run. Set it to False to run the readable layers instead."""
        return self._fused

    @fused.setter
    def fused(self, fused: bool) -> None:
        from scratchlm.fused.twins import fuse  # Late, so that `--help` needs no Numba.

        self._fused = fused
        self.network, self.output = fuse((self.network, self.output), fused)

    def parameters(self) -> dict[str, Parameter]:
        inner = {self.network_prefix + name: p for name, p in self.network.parameters().items()}
        return inner | {
            n: p for n, p in super().parameters().items() if not n.startswith("network.")
        }

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        super().load_state_dict(values)
        self.is_initialized = True

    def astype(self, dtype: DTypeLike) -> Any:
        converted = super().astype(dtype)
        converted.fused &= np.dtype(dtype) in (np.float32, np.float64)  # The kernels know no other.
        return converted

    # From a batch to its loss.

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        """((the vector from which each target is predicted, the next state), cache)."""
        features, cache = forward_with_rng(self.network, batch.inputs, rng=rng)
        return (features, state), cache

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients
    ) -> State:
        """The backward pass of `features`. It returns the gradient of the given state."""
        self.network.backward(d_features, cache, grads)
        return d_state

    def forward(
        self,
        batch: Batch,
        state: State,
        rng: Rng = None,
        candidates: Candidates | None = None,
        penalty: ActivationPenalty | None = None,
    ) -> tuple[tuple[float, State], LossCache]:
        """With `candidates` the softmax is sampled. `penalty` is a further loss on the features."""
        (features, state), network = self.features(batch, state, rng)
        sampled = [] if candidates is None else [candidates]
        loss, output = self.output.forward(features, batch.targets, batch.mask, *sampled)
        extra, penalized = penalty.forward(features) if penalty else (0.0, None)
        return (loss + extra, state), LossCache(network, output, extra, penalty, penalized)  # type: ignore[return-value]

    def backward(self, d_output: tuple[Any, State], cache: LossCache, grads: Gradients) -> State:
        d_loss, d_state = d_output
        d_features = self.output.backward(d_loss, cache.output, grads)
        if cache.penalty_layer:
            d_features += cache.penalty_layer.backward(d_loss, cache.penalty_cache, grads)
        return self.features_backward(d_features, d_state, cache.network, grads)

    # What the trainer calls.

    @property
    def can_sample(self) -> bool:
        """Whether `forward` takes the candidates of a sampled softmax."""
        return isinstance(self.output, SampledSoftmaxOutput)

    def dataset(self, text: Any) -> Dataset:
        """A user's text, in the form that `prepare`, `epoch` and `mean_loss` take."""
        return as_corpus(text, self.vocabulary)

    def prepare(self, data: Dataset) -> None:
        """Start a new model as the unigram model, which Adam would take long to reach."""
        bias = self.output.bias
        if bias and not (self.is_initialized or bias.value.any()):
            log_counts = np.log(data.counts() + 1.0)
            bias.value[...] = log_counts - log_counts.mean()

    @abstractmethod
    def epoch(self, data: Dataset, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        """The batches of one pass."""

    def mean_loss(self, data: Dataset) -> float:
        """Nats per token on held-out data, exactly and without dropout."""
        return -float(self.score(data).mean())

    def floats_per_token(self, steps: int) -> int:
        """Roughly how many numbers the network's cache holds for each of `steps` tokens."""
        sizes = asdict(self.settings)
        layers, heads = sizes.get("layers", 1), sizes.get("heads", 0)
        attention = 0 if self.fused else (layers + 3) * heads * steps  # Its twin works in blocks.
        return (28 if heads else 16) * layers * sizes.get("hidden", 0) + attention

    def initial_state(self, batch: int) -> State:
        """The state before an epoch's first batch."""
        return ()

    # The file.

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
    def from_record(cls, record: Record, *, classes: Classes) -> "TrainableModel":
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
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> "TrainableModel":
        """A model of the record's shape, whose weights are not yet there."""
        return cls(
            vocabulary, seed=ShapesOnly(), **cls.keywords(record.header["settings"], classes)
        )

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

    def _require_room(self, build: Callable[[np.random.Generator], tuple[Layer, Any]]) -> None:
        """Refuse, before drawing them, more weights than this machine could train."""
        advice = "lower --hidden, --layers, --vocab-size, or any --embedding or --context"
        try:
            self.network, self.output = build(ShapesOnly())
        except (MemoryError, OverflowError, ValueError) as error:
            if type(error) is not OverflowError and not any(x in str(error) for x in _TOO_LARGE):
                raise
            raise TooLargeError(f"this model needs more memory than there is: {advice}") from None
        copies = 4  # The weights, their gradient, its sum over threads, and the best so far.
        weights = self.count_weights()
        require_memory(4 * copies * weights, f"a model of {weights:,} weights", advice)


_TOO_LARGE = ("Unable to allocate", "array is too big", "Maximum allowed dimension")
"""NumPy's words for an array that cannot be made."""
