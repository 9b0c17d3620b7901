"""From a network to a language model. Our architectures and a user's come through this one door."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, State, checked_ids
from scratchlm._support.settings import Settings, setting
from scratchlm._support.threads import parallel_map
from scratchlm.errors import SettingsError
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import Seed, TrainableModel
from scratchlm.models.parts import TIED_HELP, find_class, word_output
from scratchlm.models.probing import check_network, has_state, run_network
from scratchlm.models.saving import Classes
from scratchlm.models.sliding import DEFAULT_CONTEXT, empty_window, read_in_windows, stride
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.text import batches
from scratchlm.text.batches import Batch, Epoch
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 1024


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """For a network of your own."""

    network: str | None = setting(None, "the name of its class, in a --plugin file")
    tied: bool = setting(False, TIED_HELP)
    output_bias: bool = setting(True, "give the output layer a bias")
    sizes: dict[str, Any] = field(default_factory=dict)


class NeuralModel(TrainableModel, LanguageModel):
    """p(next token | text) = softmax(features Wᵀ + b), where a network gives the features.

    `network` is a `Layer` class, and is called as `network(len(vocabulary), rng=rng, **sizes)`.

    With no state, it puts the batch first, and reads at most `network.context` tokens (default 64):
        forward(ids (B, T)) -> (features (B, T, D), cache)
    With a state, it has `initial_state(batch)`, and puts time first:
        forward(ids (T, B), state) -> ((features (T, B, D), state), cache)

    If `forward` also takes `rng`, it gets a generator in training, and otherwise None.
    If `tied`, W is `network.embedding.weight`. `width` is D, which is found by a trial if left out.
    The protocol's state is (the latest features, the memory).
    """

    kind = "custom"
    network_prefix = "network."

    def __init__(
        self,
        vocabulary: Vocabulary,
        network: Callable[..., Layer],
        *,
        tied: bool = False,
        output_bias: bool = True,
        width: int | None = None,
        seed: Seed = 0,
        fused: bool = True,
        **sizes: object,
    ) -> None:
        if isinstance(network, Layer) or not callable(network):
            raise SettingsError(
                "pass the network's class, not an object, with its sizes as keywords"
            )
        try:
            json.dumps(sizes, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise SettingsError(f"a file could not hold these sizes: {error}") from None

        def build(rng: np.random.Generator) -> tuple[Layer, SoftmaxLoss]:
            layer = network(len(vocabulary), rng=rng, **sizes)
            size = width or check_network(layer, len(vocabulary), not isinstance(rng, ShapesOnly))
            return layer, word_output(vocabulary, layer, size, tied, rng, output_bias)

        name = getattr(network, "__name__", type(network).__name__)
        settings = NetworkSettings(name, tied, output_bias, sizes)
        super().__init__(vocabulary, settings, build, seed, fused)
        self.is_recurrent = has_state(self.network)
        self.context = (
            None if self.is_recurrent else getattr(self.network, "context", DEFAULT_CONTEXT)
        )

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        keywords = dict(settings)
        if cls.kind != NeuralModel.kind:
            return keywords
        if not (name := keywords.get("network")):
            raise SettingsError("name the network's class: pass --plugin FILE.py --network NAME")
        keywords["network"] = find_class(name, classes, f"classes=[{name}]")
        return keywords.pop("sizes", {}) | keywords

    def describe(self) -> dict[str, Any]:
        window = {"context": self.context, "stride": stride(self.context)} if self.context else {}
        return super().describe() | window

    # Training. With a state, this is truncated backpropagation through time: the state flows from
    # batch to batch, but its gradient does not. With none, each window is an example of its own.

    def epoch(self, data: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        if self.context:
            return batches.window_epoch(data.ids, batch_size, min(bptt, self.context), rng)
        return batches.stream_epoch(data.ids, batch_size, bptt)

    def initial_state(self, batch: int) -> State:
        return self.network.initial_state(batch) if self.is_recurrent else ()

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        return run_network(self.network, batch.inputs, state, rng)

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients
    ) -> State:
        if self.is_recurrent:
            return self.network.backward((d_features, d_state), cache, grads)
        self.network.backward(np.ascontiguousarray(d_features.swapaxes(0, 1)), cache, grads)
        return d_state

    def activations_of(self, inputs: Ids) -> dict[str, Floats]:
        """What the network names as it reads these T ids, or else its features.

        `Layer.activations` gives the shapes. T must not be more than `context`.
        """
        (features, _), cache = run_network(
            self.network, inputs[:, None], self.initial_state(1), None
        )
        return self.network.activations(cache) or {"features": features[:, 0]}

    # The LanguageModel protocol.

    def start(self, batch: int = 1) -> State:
        return self.advance((None, self._no_memory(batch)), np.full(batch, self.vocabulary.end_id))

    def log_probs(self, state: State) -> Floats:
        return self.output.log_probs(state[0])

    def advance(self, state: State, ids: ArrayLike) -> State:
        if self.is_recurrent and hasattr(self.network, "step"):
            return self.network.step(ids, state[1])
        features, memory = self._read(np.reshape(ids, (1, -1)), state[1])
        return features[-1], memory

    def read(self, ids: Ids) -> State:
        return self.read_on(None, np.insert(np.asarray(ids, int), 0, self.vocabulary.end_id))

    def read_on(self, state: State | None, ids: Ids) -> State:
        """The state after one token or more. With None, not even an end token comes first."""
        memory = self._no_memory(1) if state is None else state[1]
        for t in range(0, len(ids), _TOKENS_AT_ONCE):
            features, memory = self._read(ids[t : t + _TOKENS_AT_ONCE, None], memory)
        return features[-1], memory

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        self.check_vocabulary(corpus)
        if stream:
            return self._score_columns(corpus.ids[:, None], np.ones((len(corpus.ids), 1), bool))[
                :, 0
            ]
        sentences, scores = list(corpus), np.empty(len(corpus.ids))
        for group in batches.groups_by_length(np.diff(corpus.offsets), _TOKENS_AT_ONCE):
            columns = self._score_columns(*batches.padded([sentences[i] for i in group]))
            for i, column in zip(group, columns.T, strict=True):
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = column[: len(sentences[i])]
        return scores

    def fast_sample(
        self,
        state: State,
        count: int,
        temperature: float,
        banned: list[int],
        rng: np.random.Generator,
    ) -> list[int] | None:
        # A network's twin may offer this. It knows nothing of what a subclass has changed.
        sample = getattr(self.network, "_sample", None)
        is_plain = all(
            getattr(type(self), m) is getattr(NeuralModel, m) for m in ("log_probs", "advance")
        )
        return (
            sample(self.output, state, count, temperature, banned, rng)
            if sample and is_plain
            else None
        )

    def stretches(self, targets: Ids) -> Iterator[tuple[Floats, slice]]:
        """Read texts (T, B) side by side. Yield the features of a few steps, and which steps."""
        inputs, memory = batches.previous(targets), self._no_memory(targets.shape[1])
        length = _TOKENS_AT_ONCE // targets.shape[1]
        for t in range(0, len(targets), length):
            features, memory = self._read(inputs[t : t + length], memory)
            yield features, slice(t, t + length)

    def _no_memory(self, batch: int) -> State:
        return self.initial_state(batch) if self.is_recurrent else empty_window(batch)

    def _read(self, inputs: Ids, memory: State) -> tuple[Floats, State]:
        """Shapes: inputs (T, B) -> (features (T, B, D), the next memory)."""
        inputs = checked_ids(inputs, len(self.vocabulary))
        if self.context:
            features, memory = read_in_windows(self.network, self.context, inputs.T, memory)
            return features.swapaxes(0, 1), memory
        return run_network(self.network, inputs, memory, None)[0]

    def _score_columns(self, targets: Ids, mask: Mask) -> Floats:
        """log p of each token of texts (T, B), and 0 for padding."""

        def score(stretch: tuple[Floats, slice]) -> Floats:
            features, steps = stretch
            scores, kept = np.zeros(features.shape[:2]), mask[steps]
            scores[kept] = self.output.score(features[kept], targets[steps][kept])
            return scores

        # A recurrence cannot use a second core, but the softmax of earlier steps can.
        each = parallel_map if self.is_recurrent and targets.size > 4 * _TOKENS_AT_ONCE else map
        return np.concatenate(list(each(score, self.stretches(targets))))
