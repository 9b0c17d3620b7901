"""What the trainer needs from a model, and what the models share."""

from abc import abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scratchlm._arrays import Floats, State
from scratchlm._settings import Settings
from scratchlm.errors import InputError
from scratchlm.models.settings import RecurrentSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.dropout import Dropout
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.stack import MakeLayer, Stack
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.losses.sampled_softmax import SampledSoftmaxOutput
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.storage import Record, Savable
from scratchlm.text.batches import Batch, Epoch
from scratchlm.text.corpus import as_corpus
from scratchlm.text.vocabulary import BOS, Vocabulary

Rng = np.random.Generator | None
"""The source of dropout's noise. None outside training."""


class TrainableModel(Layer, Savable):
    """A layer from a batch to its loss: `forward(batch, state, rng) -> ((loss, state), cache)`.

    The state is what one batch hands on to the next: () for a model without memory.
    `history` has a row for each epoch of training, and `step_losses` a loss for each step.
    """

    kind: ClassVar[str]

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise InputError("a model is built on a Vocabulary, such as corpus.vocabulary")
        self.vocabulary = vocabulary
        self.settings: Any = settings
        self.training: dict[str, Any] = {}
        self.history: list[dict[str, Any]] = []
        self.step_losses: Floats = np.zeros(0, np.float32)

    @property
    def can_sample(self) -> bool:
        """Whether `forward` can use a batch's candidates, for a sampled softmax."""
        return False

    def dataset(self, text: Any) -> Any:
        """A user's text, in the form that `prepare`, `epoch` and `mean_loss` take."""
        return as_corpus(text, self.vocabulary)

    def prepare(self, data: Any) -> None:
        """Look at the training data, before the first step."""

    @abstractmethod
    def epoch(self, data: Any, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        """The batches of one pass."""

    @abstractmethod
    def mean_loss(self, data: Any) -> float:
        """Nats per token on held-out data, exactly and without dropout."""

    def initial_state(self, batch: int) -> State:
        """The state before an epoch's first batch."""
        return ()

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "parameters": self.count_weights(),
            **self.vocabulary.describe(),
            "settings": asdict(self.settings),
            "training": self.training,
            "history": self.history,
        }

    def to_record(self) -> Record:
        header = {
            "settings": asdict(self.settings),
            "training": self.training,
            "history": self.history,
            "vocabulary": self.vocabulary.to_json(),
        }
        arrays = {name: found.value for name, found in self.distinct_parameters().items()}
        return Record(self.kind, header, {**arrays, "step_losses": self.step_losses})

    @classmethod
    def from_record(cls, record: Record, **user_code: Any) -> "TrainableModel":
        """The inverse of `to_record`."""
        model = cls._untrained(Vocabulary.from_json(record.header["vocabulary"]), record, user_code)
        model.restore(record)
        return model

    @classmethod
    def _untrained(cls, vocabulary: Vocabulary, record: Record, user_code: Any) -> "TrainableModel":
        return cls(vocabulary, **record.header["settings"])

    def restore(self, record: Record) -> None:
        """Take the weights and the history from a record of a model of the same shape."""
        parameters = self.distinct_parameters()
        is_double = any(record.arrays[name].dtype == np.float64 for name in parameters)
        for name, parameter in parameters.items():
            value = record.array(name, "f8" if is_double else "f4", *parameter.value.shape)
            if not np.isfinite(value).all():
                raise ValueError(f"{name} holds a number that is not finite")
            parameter.value = value
        self.training = dict(record.header["training"])
        self.history = [dict(row) for row in record.header["history"]]
        self.step_losses = record.array("step_losses", np.float32, None)


class FeatureModelCache(NamedTuple):
    features: Any
    output: Any
    batch: Batch
    penalized: Any
    penalty: float


class FeatureModel(TrainableModel):
    """The model's own `features`, then `output`: a softmax over the vocabulary, and the loss."""

    output: SoftmaxLoss

    @property
    def can_sample(self) -> bool:
        return isinstance(self.output, SampledSoftmaxOutput)

    @abstractmethod
    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        """((the vector from which each target is predicted, the next state), cache)."""

    @abstractmethod
    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        """The backward pass of `features`. It returns the gradient of the given state."""

    def forward(self, batch: Batch, state: State, rng: Rng = None) -> tuple[Any, Any]:
        (features, state), features_cache = self.features(batch, state, rng)
        sampled = [] if batch.candidates is None else [batch.candidates]
        loss, loss_cache = self.output.forward(features, batch.targets, batch.mask, *sampled)
        penalty, penalized = batch.penalty.forward(features) if batch.penalty else (0.0, None)
        cache = FeatureModelCache(features_cache, loss_cache, batch, penalized, penalty)
        return (loss + penalty, state), cache

    def backward(self, d_output: tuple[Floats, State], cache: Any, grads: Gradients) -> State:
        d_loss, d_state = d_output
        d_features = self.output.backward(d_loss, cache.output, grads)
        if cache.batch.penalty:
            d_features += cache.batch.penalty.backward(d_loss, cache.penalized, grads)
        return self.features_backward(d_features, d_state, cache.features, grads)

    def prepare(self, data: Any) -> None:
        """Start an untrained model as the unigram model, which Adam would take long to reach."""
        if not self.output.bias.value.any():
            log_counts = np.log(data.counts() + 1.0)
            self.output.bias.value[...] = log_counts - log_counts.mean()


def word_output(embedding: Embedding, untied_inputs: int | None, rng: Rng) -> SampledSoftmaxOutput:
    """The output layer: tied to the embedding, or with weights of its own for this many inputs."""
    words, size = embedding.weight.value.shape
    weight = None if untied_inputs else embedding.weight
    return SampledSoftmaxOutput(untied_inputs or size, words, rng, weight=weight, never=BOS)


def recurrent_stack(
    make_layer: MakeLayer, hidden: int, sizes: RecurrentSettings, rng: Rng
) -> Stack:
    """Layers that read embeddings. A model uses their `dropout` before and after them too."""
    noise: dict[str, Any] = {
        "variational": sizes.variational,
        "weight_dropout": sizes.weight_dropout,
    }
    inputs = sizes.embedding or sizes.hidden
    return Stack(make_layer, inputs, hidden, sizes.layers, sizes.dropout, rng, **noise)


def readout(inputs: int, outputs: int, dropout: Dropout, rng: Rng) -> Sequential:
    """tanh(x Uᵀ + d), and dropout: from vectors side by side to one of an embedding's size."""
    return Sequential(compress=Linear(inputs, outputs, rng), tanh=Tanh(), dropout=dropout)
