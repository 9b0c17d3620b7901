"""The `LanguageModel` protocol for models that read a text as one stream."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, State
from scratchlm._threads import parallel_map
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import FeatureModel
from scratchlm.text.batches import (
    PAD,
    Batch,
    Epoch,
    groups_by_length,
    padded,
    previous,
    stream_epoch,
)
from scratchlm.text.corpus import Corpus
from scratchlm.text.vocabulary import EOS

_TOKENS_AT_ONCE = 1024


class StreamModel(FeatureModel, LanguageModel):
    """A neural model whose memory carries on across sentences.

    Training is truncated backpropagation through time: the state flows from batch to batch, but
    its gradient does not. The protocol's state is (the latest features, the memory).
    """

    def epoch(self, data: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        return stream_epoch(data.ids, batch_size, bptt)

    def mean_loss(self, data: Corpus) -> float:
        return -float(self.score(data).mean())

    def start(self, batch: int = 1) -> State:
        return self.advance((None, self.initial_state(batch)), np.full(batch, EOS))

    def log_probs(self, state: State) -> Floats:
        return self.output.log_probs(state[0])

    def advance(self, state: State, ids: ArrayLike) -> State:
        return self._read(np.reshape(ids, (1, -1)), state[1])

    def read(self, ids: Ids) -> State:
        state = self.start()
        for t in range(0, len(ids), _TOKENS_AT_ONCE):
            state = self._read(np.reshape(ids[t : t + _TOKENS_AT_ONCE], (-1, 1)), state[1])
        return state

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        self.check_vocabulary(corpus)
        if stream:
            return self._score_columns(corpus.ids[:, None])[:, 0]
        sentences, scores = list(corpus), np.empty(len(corpus.ids))
        for group in groups_by_length(np.diff(corpus.offsets), _TOKENS_AT_ONCE):
            columns = self._score_columns(padded([sentences[i] for i in group]))
            for i, column in zip(group, columns.T, strict=True):
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = column[: len(sentences[i])]
        return scores

    def _read(self, inputs: Ids, memory: State) -> State:
        (features, memory), _ = self.features(Batch(inputs, inputs), memory, None)
        return features[-1], memory

    def stretches(self, targets: Ids) -> Iterator[tuple[Floats, Ids]]:
        """Read texts (T, B) side by side. Yield (features, targets), a stretch at a time."""
        inputs, memory = previous(targets), self.initial_state(targets.shape[1])
        length = _TOKENS_AT_ONCE // targets.shape[1]
        for t in range(0, len(targets), length):
            batch = Batch(inputs[t : t + length], targets[t : t + length])
            (features, memory), _ = self.features(batch, memory, None)
            yield features, batch.targets

    def _score_columns(self, targets: Ids) -> Floats:
        """log p of each token of texts (T, B), and 0 for padding."""

        def score(stretch: tuple[Floats, Ids]) -> Floats:
            features, ids = stretch
            scores, kept = np.zeros(ids.shape), ids != PAD
            scores[kept] = self.output.score(features[kept], ids[kept])
            return scores

        # The recurrence cannot use a second core, but earlier stretches' softmax can, meanwhile.
        each = parallel_map if targets.size > 4 * _TOKENS_AT_ONCE else map
        return np.concatenate(list(each(score, self.stretches(targets))))
