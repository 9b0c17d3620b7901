"""Sequence to sequence: a language model of the target that is conditioned on a source."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, Mask, State, checked_ids, map_leaves
from scratchlm.errors import InputError
from scratchlm.fused.attention import FusedAttention
from scratchlm.fused.recurrent import FUSED_LAYERS
from scratchlm.inference.protocol import LanguageModel, select
from scratchlm.models.base import (
    FeatureModel,
    Rng,
    TrainableModel,
    readout,
    recurrent_stack,
    word_output,
)
from scratchlm.models.encoder import Encoder
from scratchlm.models.settings import Seq2SeqSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.storage import Record
from scratchlm.text.batches import PAD, Batch, Epoch, bucketed_epoch, groups_by_length, pair_batch
from scratchlm.text.parallel import ParallelCorpus, as_parallel
from scratchlm.text.vocabulary import EOS, Vocabulary


class Source(NamedTuple):
    """The encoder's states (B, S, H), and which of them are not padding (B, S)."""

    states: Floats
    mask: Mask


class Seq2SeqCache(NamedTuple):
    encoder: Any
    embed: Any
    rnn: Any
    attention: Any
    readout: Any


class Seq2SeqModel(FeatureModel):
    """The encoder's final state starts the decoder, which then attends to all its states sⱼ.

        hₜ = cell(E[yₜ₋₁], hₜ₋₁)
        contextₜ = Σⱼ softmaxⱼ(hₜ · sⱼ) sⱼ
        p(yₜ | y₁ … yₜ₋₁, source) = softmax(tanh([hₜ; E[yₜ₋₁]; contextₜ] Uᵀ + d) Wᵀ + b)

    Without attention there is no context. `vocabulary` is the target's, and W is E if tied.
    The keywords are the fields of `Seq2SeqSettings`.
    """

    kind = "seq2seq"

    def __init__(
        self,
        source_vocabulary: Vocabulary,
        vocabulary: Vocabulary,
        *,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        sizes, rng = Seq2SeqSettings(**settings), np.random.default_rng(seed)
        super().__init__(vocabulary, sizes)
        size, hidden = sizes.embedding or sizes.hidden, sizes.hidden
        self.source_vocabulary = source_vocabulary
        self.encoder = Encoder(len(source_vocabulary), sizes, rng)
        self.embedding = Embedding(len(vocabulary), size, rng)
        self.rnn = recurrent_stack(FUSED_LAYERS[sizes.cell], hidden, sizes, rng)
        self.embed = Sequential(words=self.embedding, dropout=self.rnn.dropout)
        self.attention = FusedAttention(scaled=False) if sizes.attention else None
        self.readout = readout(
            hidden + size + hidden * sizes.attention, size, self.rnn.dropout, rng
        )
        self.output = word_output(self.embedding, None if sizes.tied else size, rng)

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        assert batch.source is not None
        (states, first), encoder = self.encoder.forward(batch.source, rng)
        source, inputs = Source(states, np.transpose(batch.source != PAD)), batch.inputs
        if rng is not None and self.settings.teacher_forcing < 1:
            inputs = self._with_own_guesses(inputs, first, source, rng)
        xs, embed = self.embed.forward(inputs, rng)
        (hs, _), rnn = self.rnn.forward(xs, first, None, rng)
        features, attention, read = self._read_out(hs, xs, source, rng)
        return (features, state), Seq2SeqCache(
            (encoder, source, first), embed, rnn, attention, read
        )

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        (encoder, source, first), hidden = cache.encoder, self.settings.hidden
        d_joined = self.readout.backward(d_features, cache.readout, grads)
        d_hs, d_xs, d_context = np.split(d_joined, [hidden, hidden + d_features.shape[-1]], axis=-1)
        d_states = np.zeros_like(source.states)
        if self.attention:
            d_context = d_context.swapaxes(0, 1)
            d_queries, d_keys, d_values = self.attention.backward(d_context, cache.attention, grads)
            d_hs, d_states = d_hs + d_queries.swapaxes(0, 1), d_keys + d_values
        d_last = map_leaves(np.zeros_like, first)
        d_inputs, d_first = self.rnn.backward((d_hs, d_last), cache.rnn, grads)
        self.embed.backward(d_xs + d_inputs, cache.embed, grads)
        self.encoder.backward((d_states, d_first), encoder, grads)
        return d_state

    def _read_out(
        self, hs: Floats, xs: Floats, source: Source, rng: Rng
    ) -> tuple[Floats, Any, Any]:
        """(features, attention's cache, the readout's cache). Shapes of hs and xs: (T, B, ·)."""
        parts, attention = [hs, xs], None
        if self.attention:
            states, mask = source
            context, attention = self.attention.forward(hs.swapaxes(0, 1), states, states, mask)
            parts.append(context.swapaxes(0, 1))
        features, read = self.readout.forward(np.concatenate(parts, axis=-1), rng)
        return features, attention, read

    def step(self, ids: ArrayLike, cells: State, source: Source) -> tuple[Floats, State]:
        """Decode one token of each sentence: (the features for the next, the cells' states)."""
        x, _ = self.embedding.forward(ids)
        h, cells = self.rnn.step(x, cells)
        return self._read_out(h[None], x[None], source, None)[0][0], cells

    def _with_own_guesses(
        self, inputs: Ids, cells: State, source: Source, rng: np.random.Generator
    ) -> Ids:
        """Replace some of the true inputs with the word that the decoder finds likeliest there.

        No gradient passes through that choice, so training then treats them like any inputs.
        """
        inputs = inputs.copy()
        for t in range(1, len(inputs)):
            features, cells = self.step(inputs[t - 1], cells, source)
            guessed = rng.random(len(features)) >= self.settings.teacher_forcing
            inputs[t, guessed] = self.output.log_probs(features[guessed]).argmax(axis=1)
        return inputs

    def given(self, source: str) -> LanguageModel:
        """The language model of one source sentence's translations."""
        return _Conditioned(self, _sentence(self.source_vocabulary, source))

    def attention_weights(self, source: str, target: str) -> Floats:
        """Where each target token looked. Shape: (target tokens, source tokens), with `</s>`s."""
        if self.attention is None:
            raise InputError("this model was trained with --no-attention, so it has no weights")
        batch = pair_batch(
            [_sentence(self.source_vocabulary, source)], [_sentence(self.vocabulary, target)]
        )
        return self.features(batch, (), None)[1].attention.weights[0]

    def score(self, corpus: ParallelCorpus) -> Floats:
        """log p of each target token, given its source and the true tokens before it."""
        sources, targets = list(corpus.source), list(corpus.target)
        scores: dict[int, Floats] = {}
        for group in groups_by_length(corpus.lengths(), 2048):
            batch = pair_batch([sources[i] for i in group], [targets[i] for i in group])
            (features, _), _ = self.features(batch, (), None)
            kept = batch.mask.T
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

    def mean_loss(self, data: ParallelCorpus) -> float:
        return -float(self.score(data).mean())

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "source_vocabulary": len(self.source_vocabulary)}

    def to_record(self) -> Record:
        record = super().to_record()
        record.header["source_vocabulary"] = self.source_vocabulary.to_json()
        return record

    @classmethod
    def _untrained(cls, vocabulary: Vocabulary, record: Record, user_code: Any) -> TrainableModel:
        source_vocabulary = Vocabulary.from_json(record.header["source_vocabulary"])
        return cls(source_vocabulary, vocabulary, **record.header["settings"])


class _Conditioned(LanguageModel):
    """The decoder, given one source. Its state is (the latest features, the cells' states)."""

    def __init__(self, model: Seq2SeqModel, source: Ids) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        (self.states, self.first), _ = model.encoder.forward(source[:, None])

    def start(self, batch: int = 1) -> State:
        return self.advance(((), select(self.first, [0] * batch)), [EOS] * batch)

    def log_probs(self, state: State) -> Floats:
        return self.model.output.log_probs(state[0])

    def advance(self, state: State, ids: ArrayLike) -> State:
        ids, cells = checked_ids(ids, len(self.vocabulary)), state[1]
        if EOS in ids:  # A translation starts afresh.
            cells = tuple(np.where((ids == EOS)[:, None], self.first, cells))
        states = np.broadcast_to(self.states, (len(ids), *self.states.shape[1:]))
        return self.model.step(ids, cells, Source(states, np.ones(states.shape[:2], bool)))


def _sentence(vocabulary: Vocabulary, text: str) -> Ids:
    return np.append(vocabulary.encode(text), EOS)
