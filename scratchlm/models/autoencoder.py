"""A word autoencoder: the simplest network that learns a dense vector for each word."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Rng
from scratchlm._support.settings import Settings, setting, takes
from scratchlm.errors import InputError
from scratchlm.models.base import Seed, TrainableModel, word_head
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sequential import Sequential
from scratchlm.nn.layers.tanh import Tanh
from scratchlm.nn.losses.softmax_head import SoftmaxHead, rows_at_once
from scratchlm.nn.parameter import Parameter
from scratchlm.text.batches import Batch, Epoch, shuffled_epoch
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class AutoencoderSettings(Settings):
    """The size of an `Autoencoder`."""

    hidden: int = setting(32, "the size of a word's code", at_least=1)


class Autoencoder(TrainableModel):
    """code = tanh(one_hot(w) E), and the target of softmax(code Wᵀ + b) is w itself.

    It sees no context, so it is no next-word model, and its codes say nothing of meaning.
    """

    kind = "autoencoder"
    network_prefix = "encoder."
    settings: AutoencoderSettings

    @takes(AutoencoderSettings)
    def __init__(
        self, vocabulary: Vocabulary, *, seed: Seed = 0, fused: bool = True, **options: Any
    ) -> None:
        sizes = AutoencoderSettings(**options)

        def build(rng: Rng) -> tuple[Layer, SoftmaxHead]:
            embedding = Embedding(len(vocabulary), sizes.hidden, rng)
            encoder = Sequential(embedding=embedding, tanh=Tanh())
            return encoder, word_head(vocabulary, encoder, sizes.hidden, False, rng)

        super().__init__(vocabulary, sizes, build, seed, fused)

    def parameters(self) -> dict[str, Parameter]:
        """The embedding has the same first name as in every other model."""
        return {"embedding.weight": self.embedding.weight} | super().parameters()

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
            return float(np.delete(is_right, list(self.vocabulary.special_ids)).mean())
        return float(np.average(is_right, weights=self.dataset(text).counts()))

    def epoch(self, data: Corpus, batch_size: int, bptt: int, rng: np.random.Generator) -> Epoch:
        def gather(places: Ids) -> Batch:
            ids = data.take(places, 1)[:, 0]
            return Batch(ids, ids)

        return shuffled_epoch(data.tokens, batch_size, rng, gather)

    def scored(self, data: Corpus) -> Iterator[tuple[Floats, Batch]]:
        """Each distinct word once, with its count as its weight."""
        ids = np.flatnonzero(counts := data.counts())
        yield self.output.score(self._codes(ids), ids), Batch(ids, ids, counts[ids].astype(float))

    def _codes(self, ids: Ids) -> Floats:
        return self.network.forward(ids)[0]
