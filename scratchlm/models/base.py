"""What every model that learns by gradient descent shares: a network, and a head on top."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchlm._support.arrays import Cache, Floats, Rng, State
from scratchlm._support.machine import require_memory
from scratchlm._support.settings import Settings
from scratchlm.errors import SettingsError, TooLargeError, option
from scratchlm.models.saving import SavableModel
from scratchlm.nn.layer import Layer, forward_with_rng, readable_class, sublayers
from scratchlm.nn.losses.softmax_head import SoftmaxHead, output_projection
from scratchlm.nn.parameter import Gradients, Parameter, ShapesOnly
from scratchlm.text.batches import Batch, Epoch
from scratchlm.text.corpus import as_corpus
from scratchlm.text.vocabulary import Vocabulary

Seed: TypeAlias = int | np.random.Generator
Fusable = TypeVar("Fusable")

Dataset: TypeAlias = Any
"""A `Corpus`, `Examples` or, for a translator, a `ParallelCorpus`."""

DROPOUT_HELP = "the share of units that training drops"
TIED_HELP = "use the embeddings as the output weights too"
_TOO_LARGE = ("Unable to allocate", "array is too big", "Maximum allowed dimension")
"""NumPy's words for an array that cannot be made."""


class ModelCache(NamedTuple):
    """`head` is the layer that ran on the features: the model's `output`, or a stand-in."""

    network: Cache
    features: Floats
    head: Layer
    head_cache: Cache


class TrainableModel(SavableModel):
    """A `network` from ids to features, then a head, `output`, from features to log p(target).

    `forward(batch, state, rng)` returns `((log_probs, state), cache)`, where `log_probs` has the
    shape of `batch.targets`. The state is what one batch hands on to the next: () for most models.
    What to do with the log-probabilities is the objective's business, and not the model's.

    The network's layers are attributes of the model too, to read and to replace.
    """

    network_prefix: ClassVar[str] = ""
    """What the names of the network's parameters start with, in `state_dict` and in a file."""

    time_first = True
    """Whether the network's ids are (T, B) and its features (T, B, D). A batch's are (B, T)."""

    is_recurrent = False
    """Whether the features come from a state that flows from batch to batch."""

    context: int | None = None

    network: Layer
    output: SoftmaxHead

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: Settings,
        build: Callable[[np.random.Generator], tuple[Layer, SoftmaxHead]],
        seed: Seed,
        fused: bool,
    ) -> None:
        """`build(rng)` makes the network and the head."""
        super().__init__(vocabulary, settings)
        if not isinstance(seed, ShapesOnly):
            _require_room(build)
        network, self.output = build(np.random.default_rng(seed))  # It may have an `output` too.
        self.network, self.fused = network, fused

    def __getattr__(self, name: str) -> Any:
        if not self._belongs_to_network(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.network, name)

    def __setattr__(self, name: str, value: object) -> None:
        is_own = name in vars(self) or hasattr(type(self), name)
        if not is_own and self._belongs_to_network(name):
            setattr(self.network, name, value)
        else:
            super().__setattr__(name, value)

    def _belongs_to_network(self, name: str) -> bool:
        return name[0] != "_" and name in getattr(vars(self).get("network"), "__dict__", ())

    @property
    def fused(self) -> bool:
        """Whether the fast twins run. Set it to False to run the readable layers instead."""
        return self._fused

    @fused.setter
    def fused(self, fused: bool) -> None:
        self._fused, choose = fused, readable_class
        if fused:
            from scratchlm.fused.twins import twin_class as choose  # It imports Numba.
        for layer in sublayers(self):  # Each stays the same object, so references to it hold.
            layer.__class__ = choose(layer)

    def fused_like_this(self, part: Fusable) -> Fusable:
        """The fast twin of another layer or of an optimiser, if this model is fused."""
        if not self.fused:
            return part
        from scratchlm.fused.twins import fuse

        return fuse(part)

    def parameters(self) -> dict[str, Parameter]:
        inner = {self.network_prefix + name: p for name, p in self.network.parameters().items()}
        others = {n: p for n, p in super().parameters().items() if not n.startswith("network.")}
        return inner | others

    def load_state_dict(self, values: Mapping[str, ArrayLike]) -> None:
        super().load_state_dict(values)
        self.is_trained = True

    def astype(self, dtype: DTypeLike) -> Any:
        converted = super().astype(dtype)
        converted.fused &= np.dtype(dtype) in (np.float32, np.float64)  # The kernels know no other.
        return converted

    # From a batch to the log-probability of each target, and back.

    def forward(
        self, batch: Batch, state: State = (), rng: Rng = None, head: Layer | None = None
    ) -> tuple[tuple[Floats, State], ModelCache]:
        """`head` may stand in for `output`, as a sampled softmax does in training."""
        head = head or self.output
        (features, state), network_cache = self.features(batch, state, rng)
        targets, mask = self._turned(batch.targets), self._turned(batch.mask)
        log_probs, head_cache = head.forward(features, targets, mask)
        return (self._turned(log_probs), state), ModelCache(
            network_cache, features, head, head_cache
        )

    def backward(
        self,
        d_output: tuple[Floats, State],
        cache: ModelCache,
        grads: Gradients,
        d_features: Floats | None = None,
    ) -> State:
        """`d_features` is the gradient of any further loss on `cache.features`."""
        d_log_probs, d_state = d_output
        from_head = cache.head.backward(self._turned(d_log_probs), cache.head_cache, grads)
        d_features = from_head if d_features is None else from_head + d_features
        return self.features_backward(d_features, d_state, cache.network, grads)

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        """((the vector from which each target is predicted, the next state), cache)."""
        features, cache = forward_with_rng(self.network, self._turned(batch.inputs), rng=rng)
        return (features, state), cache

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients
    ) -> State:
        """The backward pass of `features`. It returns the gradient of the given state."""
        self.network.backward(d_features, cache, grads)
        return d_state

    def _turned(self, array: Any) -> Any:
        """Between a batch's order of axes and the network's."""
        return array.T if self.time_first and array is not None else array

    # What the trainer calls.

    def dataset(self, text: Any) -> Dataset:
        """A user's text, in the form that `prepare`, `epoch` and `scored` take."""
        return as_corpus(text, self.vocabulary, fused=self.fused)

    def prepare(self, data: Dataset, bptt: int | None = None) -> None:
        """Start a new model as the unigram model, which Adam would take long to reach."""
        bias = self.output.bias
        if bias and not (self.is_trained or bias.value.any()):
            log_counts = np.log(data.counts() + 1.0)
            bias.value[...] = log_counts - log_counts.mean()

    @abstractmethod
    def epoch(self, data: Dataset, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        """The batches of one pass."""

    def initial_state(self, batch: int) -> State:
        """The state before the first token of each of this many rows."""
        return ()

    def scored(self, data: Dataset) -> Iterator[tuple[Floats, Batch]]:
        """Held-out data in batches, each with its exact log-probabilities, without dropout."""
        ids, weights = data.ids[None], None if data.weights is None else data.weights[None]
        yield self.score(data)[None], Batch(np.roll(ids, 1), ids, weights)

    def add_prior(self, share: float, grads: Gradients) -> float:
        """A loss on the weights themselves. Return this share of it, and add that gradient."""
        return 0.0


def word_head(
    vocabulary: Vocabulary, network: Layer, width: int, tied: bool, rng: Rng, bias: bool = True
) -> SoftmaxHead:
    """The softmax over the vocabulary. If tied, its weights are those of `network.embedding`."""
    weight = getattr(getattr(network, "embedding", None), "weight", None) if tied else None
    if tied and not isinstance(weight, Parameter):
        raise SettingsError(f"{option('tied')} needs a network with an Embedding named embedding")
    linear = output_projection(width, len(vocabulary), rng, weight)
    return SoftmaxHead(linear, len(vocabulary), never=vocabulary.never_predicted, bias=bias)


def _require_room(build: Callable[[np.random.Generator], tuple[Layer, ...]]) -> None:
    """Refuse, before drawing them, more weights than this machine could train."""
    sizes = [option(name) for name in ("hidden", "layers", "vocab_size", "embedding", "context")]
    advice = "lower {}, {}, {}, or any {} or {}".format(*sizes)
    try:
        layers = build(ShapesOnly())
    except (MemoryError, OverflowError, ValueError) as error:
        if type(error) is not OverflowError and not any(x in str(error) for x in _TOO_LARGE):
            raise
        raise TooLargeError(f"this model needs more memory than there is: {advice}") from None
    weights = sum(p.stored.size for p in {p for x in layers for p in x.parameters().values()})
    copies = 4  # The weights, their gradient, its sum over threads, and the best so far.
    require_memory(4 * copies * weights, f"a model of {weights:,} weights", advice)
