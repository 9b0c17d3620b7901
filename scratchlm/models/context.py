"""The `LanguageModel` protocol for models that see only the last few words of a sentence."""

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, State, checked_ids
from scratchlm.inference.protocol import LanguageModel
from scratchlm.models.base import TrainableModel
from scratchlm.nn.losses.softmax_head import rows_at_once
from scratchlm.text.batches import Batch, Epoch, shuffled_epoch
from scratchlm.text.corpus import Corpus


class ContextModel(TrainableModel, LanguageModel):
    """p(w | the k words before it), with `<s>` standing for those before the sentence's start.

    Every token is an example of its own, so a batch is inputs (N, k) and targets (N,), drawn at
    random. The network maps contexts (k, N) to features (N, D).
    The protocol's state is the context, (B, k), oldest word first.
    """

    @property
    def window(self) -> int:
        """k."""
        return vars(self.settings)["window"]

    def epoch(self, data: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        return shuffled_epoch(data.tokens, batch_size, rng, lambda at: self.examples(data, at))

    def start(self, batch: int = 1) -> State:
        return (np.full((batch, self.window), self.vocabulary.start_id, np.int32),)

    def log_probs(self, state: State) -> Floats:
        return self.output.log_probs(self._features_of(state[0].T))

    def logits(self, state: State) -> Floats:
        return self.output.logits(self._features_of(state[0].T))

    def advance(self, state: State, ids: ArrayLike) -> State:
        latest = checked_ids(ids, len(self.vocabulary))[:, None]
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        return (np.where(latest == end, start, np.hstack([state[0], latest])[:, 1:]),)

    def score(self, corpus: Corpus, *, stream: bool = True) -> Floats:
        corpus.require_vocabulary(self.vocabulary)
        scores, block = [], min(rows_at_once(len(self.vocabulary)), 4096)
        for start in range(0, corpus.tokens, block):
            batch = self.examples(corpus, np.arange(start, min(start + block, corpus.tokens)))
            scores.append(self.output.score(self._features_of(batch.inputs.T), batch.targets))
        return np.concatenate(scores)

    def examples(self, corpus: Corpus, positions: Ids) -> Batch:
        """The tokens at these positions, and their contexts."""
        start, end = self.vocabulary.start_id, self.vocabulary.end_id
        ids = corpus.take(positions - self.window, self.window + 1)  # The text is a ring.
        latest_first, weights = ids[:, ::-1][:, 1:], corpus.take_weights(positions, 1)
        is_outside = np.logical_or.accumulate(latest_first == end, axis=1)
        contexts = np.where(is_outside, start, latest_first)[:, ::-1]
        return Batch(contexts, ids[:, -1], None if weights is None else weights[:, 0])

    def _features_of(self, contexts: Ids) -> Floats:
        return self.network.forward(contexts)[0]
