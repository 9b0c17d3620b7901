"""The `LanguageModel` protocol for models that read a text as one stream."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, State
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import FeatureModel
from scratchlm.models.batches import Batch, Epoch, groups_by_length, padded, previous, stream_epoch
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
        return self._read(np.full((1, batch), EOS), self.initial_state(batch))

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

    def _score_columns(self, targets: Ids) -> Floats:
        """log p of each token of texts (T, B) that lie side by side, a stretch at a time."""
        inputs, scores = previous(targets), np.zeros(targets.shape)
        memory, stretch = self.initial_state(targets.shape[1]), _TOKENS_AT_ONCE // targets.shape[1]
        for t in range(0, len(targets), stretch):
            batch = Batch(inputs[t : t + stretch], targets[t : t + stretch])
            (features, memory), _ = self.features(batch, memory, None)
            kept = batch.mask
            scores[t : t + stretch][kept] = self.output.score(features[kept], batch.targets[kept])
        return scores
