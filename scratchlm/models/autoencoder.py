"""A word autoencoder: the simplest network that learns a dense vector for each word."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, State
from scratchlm.errors import InputError
from scratchlm.models.base import FeatureModel, Rng, word_output
from scratchlm.models.settings import AutoencoderSettings
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.losses.softmax_loss import rows_at_once
from scratchlm.text.batches import Batch, Epoch, shuffled_epoch
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.vocabulary import Vocabulary


class Autoencoder(FeatureModel):
    """code = tanh(one_hot(w) E), and the target of softmax(code Wᵀ + b) is w itself.

    It sees no context, so it is no next-word model, and its codes say nothing of meaning.
    The keywords are the fields of `AutoencoderSettings`.
    """

    kind = "autoencoder"

    def __init__(self, vocabulary: Vocabulary, *, seed: int = 0, **settings: Any) -> None:
        sizes, rng = AutoencoderSettings(**settings), np.random.default_rng(seed)
        super().__init__(vocabulary, sizes)
        self.embedding = Embedding(len(vocabulary), sizes.hidden, rng)
        self.encoder = Sequential(embedding=self.embedding, tanh=Tanh())
        self.output = word_output(self.embedding, sizes.hidden, rng)

    def encode(self, words: str | Iterable[str]) -> Floats:
        """The code of each token of a string, or of a list. Shape: (N, hidden)."""
        return self._codes(self.vocabulary.encode(words))

    def decode(self, codes: ArrayLike) -> list[str]:
        """The likeliest word for each code. Shape of codes: (N, hidden)."""
        codes = np.atleast_2d(codes)
        if codes.shape[1:] != (self.settings.hidden,):
            raise InputError(
                f"codes must have shape (N, {self.settings.hidden}), not {codes.shape}"
            )
        block = rows_at_once(len(self.vocabulary))
        best = [
            self.output.log_probs(some).argmax(axis=1)
            for some in np.split(codes, range(block, len(codes), block))
        ]
        return self.vocabulary.tokens(np.concatenate(best))

    def reconstruction_accuracy(self, text: Corpus | Text | None = None) -> float:
        """The share of a text's tokens, or else of the vocabulary's words, that come back."""
        words = self.vocabulary.words
        is_right = np.equal(np.array(self.decode(self.encode(words)), object), words)
        if text is None:
            return float(is_right[3:].mean())
        return float(np.average(is_right, weights=self.dataset(text).counts()))

    def epoch(self, data: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        ids = data.ids
        return shuffled_epoch(len(ids), batch_size, rng, lambda at: Batch(ids[at], ids[at]))

    def mean_loss(self, data: Corpus) -> float:
        ids, counts = np.unique(data.ids, return_counts=True)
        return -float(np.average(self.output.score(self._codes(ids), ids), weights=counts))

    def features(self, batch: Batch, state: State, rng: Rng) -> tuple[tuple[Floats, State], Any]:
        codes, cache = self.encoder.forward(batch.inputs)
        return (codes, state), cache

    def features_backward(
        self, d_features: Floats, d_state: State, cache: Any, grads: Gradients
    ) -> State:
        self.encoder.backward(d_features, cache, grads)
        return d_state

    def _codes(self, ids: Ids) -> Floats:
        return self.encoder.forward(ids)[0]
