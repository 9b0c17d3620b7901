"""What every model that learns by gradient descent shares: from a batch to its loss."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchlm._support.arrays import Cache, Floats, Rng, State
from scratchlm._support.settings import Settings
from scratchlm.models.memory import require_room
from scratchlm.models.saving import SavableModel
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.sequential import forward_with_rng
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import Candidates, SampledSoftmaxOutput
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.nn.parameter import Parameter, ShapesOnly
from scratchlm.text.batches import Batch, Epoch
from scratchlm.text.corpus import as_corpus
from scratchlm.text.vocabulary import Vocabulary

Seed: TypeAlias = int | np.random.Generator

Dataset: TypeAlias = Any
"""A `Corpus`, or for a translator a `ParallelCorpus`."""


class LossCache(NamedTuple):
    """`penalty` is the part of the loss that comes from `penalty_layer`."""

    network: Cache
    output: Cache
    penalty: float
    penalty_layer: ActivationPenalty | None
    penalty_cache: Cache


class TrainableModel(SavableModel):
    """A `network` from ids to features, then an `output` from features to the loss.

    `forward(batch, state, rng)` returns `((loss, state), cache)`. The state is what one batch hands
    on to the next: () for a model without memory.
    The network's layers are attributes of the model too.
    """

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
        super().__init__(vocabulary, settings)
        if not isinstance(seed, ShapesOnly):
            require_room(build)
        self.network, self.output = build(np.random.default_rng(seed))
        self.fused = fused

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in getattr(vars(self).get("network"), "__dict__", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.network, name)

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

    def initial_state(self, batch: int) -> State:
        """The state before an epoch's first batch."""
        return ()
