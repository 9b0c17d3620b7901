"""From a network to a language model. Our architectures and a user's come through this one door."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, State, checked_ids
from scratchlm._support.machine import parallel_map
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.inference.protocol import Continuation, LanguageModel, Summary
from scratchlm.models.base import TIED_HELP, Dataset, Seed, TrainableModel, word_head
from scratchlm.models.network_checks import check_network
from scratchlm.models.packing import PackedCache, pack_batch
from scratchlm.models.prefix_tree import score_in_trees
from scratchlm.models.saving import Classes, find_class
from scratchlm.models.stateful import Stateful
from scratchlm.models.windowed import DEFAULT_CONTEXT, Windowed, stride
from scratchlm.nn.layer import Layer, shortcut
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import Gradients, ShapesOnly
from scratchlm.storage import Record
from scratchlm.text.batches import Batch, Epoch, after, groups_by_length, padded
from scratchlm.text.corpus import Corpus
from scratchlm.text.examples import Example, Examples
from scratchlm.text.vocabulary import Vocabulary

_TOKENS_AT_ONCE = 1024


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """For a network of your own."""

    network: str | None = setting(None, "the name of its class, in a `plugin` file")
    tied: bool = setting(False, TIED_HELP)
    output_bias: bool = setting(True, "give the output layer a bias")
    sizes: dict[str, Any] = field(default_factory=dict)


class NeuralModel(TrainableModel, LanguageModel):
    """p(next token | text) = softmax(features Wᵀ + b), where a network gives the features.

    `network` is a `Layer` class, and is called as `network(len(vocabulary), rng=rng, **sizes)`.
    It is `Stateful` if it has `initial_state`. Otherwise it is `Windowed`, and reads at most
    `network.context` tokens (default 64). Those two classes give the shapes.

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

        def build(rng: np.random.Generator) -> tuple[Layer, SoftmaxHead]:
            layer, has_weights = (
                network(len(vocabulary), rng=rng, **sizes),
                not isinstance(rng, ShapesOnly),
            )
            size = width or check_network(_runner(layer), len(vocabulary), has_weights)
            return layer, word_head(vocabulary, layer, size, tied, rng, output_bias)

        name = getattr(network, "__name__", type(network).__name__)
        settings = NetworkSettings(name, tied, output_bias, sizes)
        super().__init__(vocabulary, settings, build, seed, fused)
        self.classes[name] = network
        self.context = getattr(self.runner, "context", None)
        self.time_first = self.is_recurrent = self.context is None

    @property
    def runner(self) -> Stateful | Windowed:
        """What runs the network: in training, and on a text of any length."""
        return _runner(self.network, self.context)

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        keywords = dict(settings)
        if cls.kind != NeuralModel.kind:
            return keywords
        if not (name := keywords.get("network")):
            raise SettingsError(
                f"name the network's class: pass {option('classes')} and {option('network')}"
            )
        keywords["network"] = find_class(name, classes)
        return keywords.pop("sizes", {}) | keywords

    def describe(self) -> dict[str, Any]:
        window = {"context": self.context, "stride": stride(self.context)} if self.context else {}
        return super().describe() | window

    def header(self) -> dict[str, Any]:
        is_shortened = self.context != getattr(_runner(self.network), "context", None)
        return super().header() | ({"context": self.context} if is_shortened else {})

    def restore(self, record: Record) -> None:
        super().restore(record)
        if self.context and "context" in record.header:
            self.context = min(max(int(record.header["context"]), 1), self.context)

    # Training.

    def dataset(self, text: Any) -> Dataset:
        if isinstance(text, Sequence) and text and isinstance(text[0], Example):
            text = Examples(text, self.vocabulary)
        if not isinstance(text, Examples):
            return super().dataset(text)
        if self.context and (longest := text.lengths.max()) > self.context:
            raise InputError(
                f"example {text.lengths.argmax()} has {longest:,} tokens, and this model reads at "
                f"most {self.context:,}: shorten it, or leave it out"
            )
        return text

    def prepare(self, data: Dataset, bptt: int | None = None) -> None:
        """A new model that trains on short windows learns no longer ones, so it reads none."""
        super().prepare(data)
        if self.context and bptt and not self.is_trained and isinstance(data, Corpus):
            self.context = min(self.context, bptt)

    def epoch(self, data: Dataset, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        if isinstance(data, Examples):
            return data.epoch(batch_size, rng)
        epoch = self.runner.epoch(data, batch_size, bptt, rng)
        vocabulary = self.vocabulary  # A chat model's end token also ends each turn, so it stays.
        if vocabulary.first_id == vocabulary.end_id or len(vocabulary.end_ids) > 1:
            return epoch

        def gather(rows: Ids) -> Batch:
            return replace(batch := epoch.gather(rows), inputs=self._as_read(batch.inputs))

        return replace(epoch, gather=gather)

    def initial_state(self, batch: int) -> State:
        return self.runner.initial_state(batch)

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        if batch.weights is not None and (row := pack_batch(self.network, batch)):
            features, cache = self.network.forward(
                row.inputs, rng, mask=row.mask, positions=row.positions
            )
            return (row.spread(features, batch.inputs.shape[1]), state), PackedCache(row, cache)
        return self.runner.forward(
            batch.inputs, state or self.initial_state(len(batch.inputs)), rng
        )

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Cache, grads: Gradients
    ) -> State:
        if isinstance(cache, PackedCache):
            d_features, cache = cache.row.spread_backward(d_features), cache.network
        return self.runner.backward(d_features, d_state, cache, grads)

    def scored(self, data: Dataset) -> Iterator[tuple[Floats, Batch]]:
        if not isinstance(data, Examples):
            return super().scored(data)
        return (
            (self.forward(batch)[0][0], batch) for batch in data.in_batches(_TOKENS_AT_ONCE // 2)
        )

    def activations_of(self, inputs: Ids) -> dict[str, Floats]:
        """What the network names as it reads these T ids, or else its features.

        `Layer.activations` gives the shapes. T must not be more than `context`.
        """
        (features, _), cache = self.runner.forward(inputs[None], self.initial_state(1), None)
        return self.network.activations(cache) or {"features": features.reshape(len(inputs), -1)}

    # The LanguageModel protocol.

    def start(self, batch: int = 1) -> State:
        first = np.full(batch, self.vocabulary.first_id)
        return self.advance((None, self.runner.empty_memory(batch)), first)

    def log_probs(self, state: State) -> Floats:
        return self.output.log_probs(state[0])

    def logits(self, state: State) -> Floats:
        return self.output.logits(state[0]) if self._keeps("log_probs") else super().logits(state)

    def advance(self, state: State, ids: ArrayLike) -> State:
        return self.runner.step(self._as_read(checked_ids(ids, len(self.vocabulary))), state[1])

    def read(self, ids: Ids) -> State:
        if not self._keeps("advance"):
            return super().read(ids)
        return self.read_on(
            None, self._as_read(np.insert(np.asarray(ids, int), 0, self.vocabulary.first_id))
        )

    def read_prompt(self, ids: Ids) -> State:
        vocabulary = self.vocabulary
        if len(ids) and not vocabulary.starts_prompts:
            return self.read_on(None, ids)
        if vocabulary.first_id == vocabulary.end_id:
            return self.read(ids)
        return self.read_on(None, np.insert(ids, 0, vocabulary.first_id))  # An end token stays.

    def read_on(self, state: State | None, ids: Ids) -> State:
        ids, runner = np.atleast_2d(checked_ids(ids, len(self.vocabulary))), self.runner
        memory = runner.empty_memory(len(ids)) if state is None else state[1]
        if not self._keeps("advance"):
            return super().read_on(state or (None, memory), ids)
        for t in range(0, ids.shape[1], _TOKENS_AT_ONCE):
            features, memory = runner.read(ids[:, t : t + _TOKENS_AT_ONCE], memory)
        return features[:, -1].copy(), memory  # A view would keep every token's features alive.

    def read_and_predict(self, state: State | None, ids: Ids) -> tuple[Floats, State]:
        if not self._keeps("log_probs", "advance"):
            return super().read_and_predict(state, ids)
        memory = self.runner.empty_memory(1) if state is None else state[1]
        features, memory = self.runner.read(checked_ids(ids, len(self.vocabulary))[None], memory)
        return self.output.log_probs(features[0]), (features[:, -1], memory)

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        if not self._keeps("log_probs", "advance"):
            return super().score(corpus, stream=stream)
        corpus.require_vocabulary(self.vocabulary)
        if stream:
            return self._score_rows(corpus.ids[None], np.ones((1, corpus.tokens), bool))[0]
        sentences, scores = list(corpus), np.empty(corpus.tokens)
        for group in groups_by_length(np.diff(corpus.offsets), _TOKENS_AT_ONCE):
            rows = self._score_rows(*padded([sentences[i] for i in group]))
            for i, row in zip(group, rows, strict=True):
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = row[: len(sentences[i])]
        return scores

    def fast_sample(
        self,
        state: State,
        count: int,
        temperature: float,
        banned: list[int],
        rng: np.random.Generator,
    ) -> list[int] | None:
        sample = shortcut(self.network, "sample_in_one_kernel")  # A network's twin may offer this.
        if sample and self._keeps("log_probs", "advance"):
            return sample(self.output, state, count, temperature, banned, rng)
        return None

    def fast_continuations(
        self, texts: Sequence[Continuation], summary: Summary | None
    ) -> Iterable[tuple[int, Floats]]:
        if (
            self.context
            and hasattr(self.network, "extend_rows")
            and self._keeps("log_probs", "advance")
        ):
            return score_in_trees(self.network, self.output, self.context, texts, summary)
        return ()

    def chunks(self, targets: Ids) -> Iterator[tuple[Floats, slice]]:
        """Read texts (B, T) side by side. Yield features (B, ·, D) for a slice of the steps."""
        inputs, runner = self._as_read(after(self.vocabulary.first_id, targets)), self.runner
        memory, length = runner.empty_memory(len(targets)), _TOKENS_AT_ONCE // len(targets)
        for t in range(0, targets.shape[1], length):
            features, memory = runner.read(inputs[:, t : t + length], memory)
            yield features, slice(t, t + length)

    def _score_rows(self, targets: Ids, mask: Mask) -> Floats:
        """log p of each token of texts (B, T), and 0 for padding."""

        def score(chunk: tuple[Floats, slice]) -> Floats:
            features, steps = chunk
            scores, kept = np.zeros(features.shape[:2]), mask[:, steps]
            scores[kept] = self.output.score(features[kept], targets[:, steps][kept])
            return scores

        # A recurrence cannot use a second core, but the softmax of earlier steps can.
        each = parallel_map if self.is_recurrent and targets.size > 4 * _TOKENS_AT_ONCE else map
        return np.concatenate(list(each(score, self.chunks(targets))), axis=1)

    def _as_read(self, ids: Ids) -> Ids:
        """Where a tokenizer starts every text with a start token, that follows each text's end."""
        vocabulary = self.vocabulary
        if vocabulary.first_id == vocabulary.end_id or not vocabulary.starts_prompts:
            return ids
        return np.where(ids == vocabulary.end_id, vocabulary.first_id, ids)

    def _keeps(self, *methods: str) -> bool:
        """Whether no subclass or patch has changed these methods, which a faster path skips."""
        found = (getattr(getattr(self, name), "__func__", None) for name in methods)
        return all(f is _AS_WRITTEN[name] for f, name in zip(found, methods, strict=True))


_AS_WRITTEN = dict(vars(NeuralModel))


def _runner(network: Layer, context: int | None = None) -> Stateful | Windowed:
    if hasattr(network, "initial_state"):
        return Stateful(network)
    return Windowed(network, context or getattr(network, "context", None) or DEFAULT_CONTEXT)
