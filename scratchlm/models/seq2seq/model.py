"""Sequence to sequence: a language model of the target that is conditioned on a source."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, State, checked_ids
from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import InputError
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import Seed, TrainableModel
from scratchlm.models.parts import MakeCell, find_cell, named_cell, word_output
from scratchlm.models.saving import Classes
from scratchlm.models.seq2seq.network import Seq2SeqNetwork, Seq2SeqSettings, Source
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_loss import SoftmaxLoss
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.storage import Record
from scratchlm.text.batches import Batch, Epoch, bucketed_epoch, groups_by_length, pair_batch
from scratchlm.text.parallel import ParallelCorpus, as_parallel
from scratchlm.text.vocabulary import Vocabulary


class Seq2SeqModel(TrainableModel):
    """p(yₜ | y₁ … yₜ₋₁, source) = softmax(featuresₜ Wᵀ + b), with those of `Seq2SeqNetwork`.

    `vocabulary` is the target's, and W is its embedding if tied. `cell` is a name or your own
    class. `Seq2SeqSettings` explains the keywords.
    """

    kind = "seq2seq"

    @suggests_keywords
    def __init__(
        self,
        source_vocabulary: Vocabulary,
        vocabulary: Vocabulary,
        *,
        cell: str | MakeCell = "lstm",
        bidirectional: bool = True,
        attention: bool = True,
        teacher_forcing: float = 1.0,
        max_length: int = 200,
        embedding: int | None = None,
        hidden: int = 256,
        layers: int = 1,
        dropout: float = 0.3,
        tied: bool = True,
        variational: bool = False,
        weight_dropout: float = 0.0,
        seed: Seed = 0,
        fused: bool = True,
    ) -> None:
        cell, make_cell = named_cell(cell, hidden)
        sizes = Seq2SeqSettings.pick(locals())

        def build(rng: Rng) -> tuple[Layer, SoftmaxLoss]:
            network = Seq2SeqNetwork(len(source_vocabulary), len(vocabulary), make_cell, sizes, rng)
            return network, word_output(vocabulary, network, sizes.embedding_size, tied, rng)

        super().__init__(vocabulary, sizes, build, seed, fused)
        self.source_vocabulary = source_vocabulary

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Cache]:
        def guess(features: Floats) -> Ids:
            return self.output.log_probs(features).argmax(axis=1)

        features, cache = self.network.forward(
            batch.source, batch.source_mask, batch.inputs, guess, rng
        )
        return (features, state), cache

    def activations_of(self, source: Ids, inputs: Ids) -> dict[str, Floats]:
        """What the network names, as it encodes `source` (S,) and decodes `inputs` (T,)."""
        batch = pair_batch([source], [inputs])._replace(inputs=inputs[:, None])
        return self.network.activations(self.features(batch, (), None)[1])

    def given(self, source: str | Iterable[str]) -> LanguageModel:
        """The language model of one source sentence's translations."""
        return _Conditioned(self, _sentence(self.source_vocabulary, source))

    def attention_weights(self, source: str, target: str) -> Floats:
        """Where each target token looked. Shape: (target tokens, source tokens), with `</s>`s."""
        if self.attention is None:
            raise InputError("this model was trained with --no-attention, so it has no weights")
        inputs = np.roll(_sentence(self.vocabulary, target), 1)
        return self.activations_of(_sentence(self.source_vocabulary, source), inputs)["attention"]

    def score(self, corpus: ParallelCorpus) -> Floats:
        """log p of each target token, given its source and the true tokens before it."""
        sources, targets = list(corpus.source), list(corpus.target)
        scores: dict[int, Floats] = {}
        for group in groups_by_length(corpus.lengths(), 2048):
            batch = pair_batch([sources[i] for i in group], [targets[i] for i in group])
            (features, _), _ = self.features(batch, (), None)
            kept = np.transpose(np.asarray(batch.mask))
            flat = self.output.score(features.swapaxes(0, 1)[kept], batch.targets.T[kept])
            scores.update(zip(group, np.split(flat, kept.sum(axis=1).cumsum()[:-1]), strict=True))
        return np.concatenate([scores[i] for i in range(len(corpus))])

    def dataset(self, text: Any) -> ParallelCorpus:
        corpus = as_parallel(text, self.source_vocabulary, self.vocabulary)
        return corpus.without_longer_than(self.settings.max_length)

    def epoch(
        self, data: ParallelCorpus, batch_size: int, bptt: int, rng: np.random.Generator
    ) -> Epoch:
        return bucketed_epoch(list(data.source), list(data.target), batch_size, rng)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "source_vocabulary": len(self.source_vocabulary)}

    def to_record(self) -> Record:
        record = super().to_record()
        record.header["source_vocabulary"] = self.source_vocabulary.to_json()
        return record

    @classmethod
    def keywords(cls, settings: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
        sizes = Seq2SeqSettings(**settings)
        return {**settings, "cell": find_cell(sizes.cell, sizes.hidden, classes)}

    @classmethod
    def _empty(cls, vocabulary: Vocabulary, record: Record, classes: Classes) -> TrainableModel:
        source = Vocabulary.from_json(record.header["source_vocabulary"], classes)
        return cls(
            source,
            vocabulary,
            seed=ShapesOnly(),
            **cls.keywords(record.header["settings"], classes),
        )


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
