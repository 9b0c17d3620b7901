"""Sequence to sequence: a language model of the target that is conditioned on a source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State, checked_ids
from scratchlm._support.settings import takes
from scratchlm.errors import InputError, option
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import Seed, TrainableModel, word_head
from scratchlm.models.parts import MakeCell, find_cell, named_cell
from scratchlm.models.saving import Classes
from scratchlm.models.seq2seq.network import Seq2SeqNetwork, Seq2SeqSettings, Source
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.storage import Record
from scratchlm.text.batches import Batch, Epoch, after, bucketed_epoch, groups_by_length, padded
from scratchlm.text.parallel import ParallelCorpus, as_parallel
from scratchlm.text.vocabulary import Vocabulary


class Seq2SeqModel(TrainableModel):
    """p(yₜ | y₁ … yₜ₋₁, source) = softmax(featuresₜ Wᵀ + b), with those of `Seq2SeqNetwork`.

    `vocabulary` is the target's, and W is its embedding if tied. `cell` is a name or your own
    class.
    """

    kind = "seq2seq"
    settings: Seq2SeqSettings
    network: Seq2SeqNetwork

    @takes(Seq2SeqSettings)
    def __init__(
        self,
        source_vocabulary: Vocabulary,
        vocabulary: Vocabulary,
        *,
        cell: str | MakeCell = "lstm",
        seed: Seed = 0,
        fused: bool = True,
        **options: Any,
    ) -> None:
        name, make_cell = named_cell(cell, Seq2SeqSettings(**options).hidden)
        sizes = Seq2SeqSettings(cell=name, **options)

        def build(rng: Rng) -> tuple[Layer, SoftmaxHead]:
            network = Seq2SeqNetwork(len(source_vocabulary), len(vocabulary), make_cell, sizes, rng)
            return network, word_head(vocabulary, network, sizes.embedding_size, sizes.tied, rng)

        super().__init__(vocabulary, sizes, build, seed, fused)
        self.source_vocabulary, self.classes = source_vocabulary, {"cell=": make_cell}
        self.classes[type(source_vocabulary.tokenizer).__name__] = type(source_vocabulary.tokenizer)

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        def guess(features: Floats) -> Ids:
            return self.output.log_probs(features).argmax(axis=1)

        source, mask, inputs = map(self._turned, (batch.source, batch.source_mask, batch.inputs))
        features, cache = self.network.forward(source, mask, inputs, guess, rng)
        return (features, state), cache

    def activations_of(self, source: Ids, inputs: Ids) -> dict[str, Floats]:
        """What the network names, as it encodes `source` (S,) and decodes `inputs` (T,)."""
        batch = replace(self._batch([source], [inputs]), inputs=inputs[None])
        return self.network.activations(self.features(batch, (), None)[1])

    def given(self, source: str | Iterable[str]) -> LanguageModel:
        """The language model of one source sentence's translations."""
        return _Conditioned(self, _sentence(self.source_vocabulary, source))

    def attention_weights(self, source: str, target: str) -> Floats:
        """Where each target token looked. Shape: (target tokens, source tokens), with `</s>`s."""
        if self.attention is None:
            raise InputError(f"this model was made with {option('attention', False)}: it has none")
        inputs = np.roll(_sentence(self.vocabulary, target), 1)
        return self.activations_of(_sentence(self.source_vocabulary, source), inputs)["attention"]

    def score(self, corpus: ParallelCorpus) -> Floats:
        """log p of each target token, given its source and the true tokens before it."""
        sources, targets = list(corpus.source), list(corpus.target)
        scores: dict[int, Floats] = {}
        for group in groups_by_length(corpus.lengths(), 2048):
            batch = self._batch([sources[i] for i in group], [targets[i] for i in group])
            (features, _), _ = self.features(batch, (), None)
            kept = np.asarray(batch.mask)
            flat = self.output.score(features.swapaxes(0, 1)[kept], batch.targets[kept])
            scores.update(zip(group, np.split(flat, kept.sum(axis=1).cumsum()[:-1]), strict=True))
        return np.concatenate([scores[i] for i in range(len(corpus))])

    def dataset(self, text: Any) -> ParallelCorpus:
        corpus = as_parallel(text, self.source_vocabulary, self.vocabulary)
        return corpus.without_longer_than(self.settings.max_length)

    def epoch(
        self, data: ParallelCorpus, batch_size: int, bptt: int, rng: np.random.Generator
    ) -> Epoch:
        sources, targets = list(data.source), list(data.target)

        def gather(pairs: Ids) -> Batch:
            return self._batch([sources[n] for n in pairs], [targets[n] for n in pairs])

        lengths = np.diff(data.source.offsets) + np.diff(data.target.offsets)
        return bucketed_epoch(lengths, batch_size, rng, gather)

    def scored(self, data: ParallelCorpus) -> Iterator[tuple[Floats, Batch]]:
        ids = data.target.ids[None]
        yield self.score(data)[None], Batch(np.roll(ids, 1), ids)

    def _batch(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Batch:
        """Sentence pairs, with each true target token as the input for the next."""
        (ids, mask), (source, source_mask) = padded(targets), padded(sources)
        inputs, weights = after(self.vocabulary.end_id, ids), mask.astype(np.float32)
        return Batch(inputs, ids, weights, source=source, source_mask=source_mask)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "source_vocabulary": len(self.source_vocabulary)}

    def header(self) -> dict[str, Any]:
        return super().header() | {"source_vocabulary": self.source_vocabulary.to_json()}

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        sizes = Seq2SeqSettings(**settings)
        return {**settings, "cell": find_cell(sizes.cell, sizes.hidden, classes)}

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> "Seq2SeqModel":
        source = Vocabulary.from_json(record.header["source_vocabulary"], classes)
        keywords = cls.keywords(record.header["settings"], classes)
        return cls(source, vocabulary, seed=ShapesOnly(), fused=False, **keywords)


class _Conditioned(LanguageModel):
    """The decoder, given one source. Its state is (the latest features, the cells' states)."""

    def __init__(self, model: Seq2SeqModel, source: Ids) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.fused, mask = model.fused, np.ones((len(source), 1), bool)
        (self.states, self.first), _ = model.encoder.forward(source[:, None], mask)

    def start(self, batch: int = 1) -> State:
        return self.advance(
            ((), self.select(self.first, [0] * batch)), [self.vocabulary.end_id] * batch
        )

    def log_probs(self, state: State) -> Floats:
        return self.model.output.log_probs(state[0])

    def advance(self, state: State, ids: ArrayLike) -> State:
        ids, cells = checked_ids(ids, len(self.vocabulary)), state[1]
        if (ends := ids == self.vocabulary.end_id).any():  # A translation starts afresh.
            cells = tuple(np.where(ends[:, None], self.first, cells))
        states = np.broadcast_to(self.states, (len(ids), *self.states.shape[1:]))
        return self.model.network.step(ids, cells, Source(states, np.ones(states.shape[:2], bool)))


def _sentence(vocabulary: Vocabulary, text: str | Iterable[str]) -> Ids:
    return np.append(vocabulary.encode(text), vocabulary.end_id)
