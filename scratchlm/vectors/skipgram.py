"""Skip-gram: a word predicts its context."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.vectors.negative_sampling import NegativeSampling, NegativeSamplingCache


class SkipGramCache(NamedTuple):
    word: Ids
    output: NegativeSamplingCache


class SkipGram(Layer):
    """The loss of B pairs, each a word and one word of its context.

        loss = −log σ(u_context · v_word) − Σₖ log σ(−uₖ · v_word), summed over the pairs

    Each word has two vectors: v, in `embedding`, to predict with, and u, in `output`, to be
    predicted by. The v are the word vectors.

    Shapes: word (B,), context (B,), negatives (B, K) -> a scalar.
    Gradients: those of `NegativeSampling`, with h = v_word.
    """

    def __init__(self, words: int, size: int, rng: np.random.Generator | None = None) -> None:
        self.embedding = Embedding(words, size, rng)
        self.output = NegativeSampling(words, size, rng)

    def forward(
        self, word: ArrayLike, context: ArrayLike, negatives: ArrayLike
    ) -> tuple[Floats, SkipGramCache]:
        h, word = self.embedding.forward(word)
        loss, output = self.output.forward(h, context, negatives)
        return loss, SkipGramCache(word, output)

    def backward(self, d_loss: Floats, cache: SkipGramCache, grads: Gradients) -> None:
        dh = self.output.backward(d_loss, cache.output, grads)
        self.embedding.backward(dh, cache.word, grads)
