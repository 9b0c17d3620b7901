"""The continuous bag of words: past and future words predict the one between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.vectors.negative_sampling import NegativeSampling, NegativeSamplingCache


class CBOWCache(NamedTuple):
    context: Ids
    shares: Floats
    output: NegativeSamplingCache


class CBOW(Layer):
    """The loss of B windows, each a word and the M words around it.

        h = (1 / M) Σ v_context
        loss = −log σ(u_word · h) − Σₖ log σ(−uₖ · h), summed over the windows

    The v, in `embedding`, are the word vectors. The u are in `output`. A mask lets windows of
    several lengths share a batch: M counts only the places that it keeps.

    Shapes: context (B, M), word (B,), negatives (B, K), mask (B, M) -> a scalar.
    Gradients: those of `NegativeSampling`, and dv_context = dh / M.
    """

    def __init__(self, words: int, size: int, rng: np.random.Generator | None = None) -> None:
        self.embedding = Embedding(words, size, rng)
        self.output = NegativeSampling(words, size, rng)

    def forward(
        self, context: ArrayLike, word: ArrayLike, negatives: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, CBOWCache]:
        kept = np.ones(np.shape(context), bool) if mask is None else np.asarray(mask, bool)
        if kept.ndim != 2 or kept.shape != np.shape(context):
            raise InputError("the context and its mask must both have shape (B, M)")
        v, context = self.embedding.forward(np.where(kept, context, 0))
        shares = (kept / np.maximum(kept.sum(axis=1, keepdims=True), 1)).astype(v.dtype)  # 1 / M
        h = np.einsum("bm,bmd->bd", shares, v)
        loss, output = self.output.forward(h, word, negatives)
        return loss, CBOWCache(context, shares, output)

    def backward(self, d_loss: Floats, cache: CBOWCache, grads: Gradients) -> None:
        dh = self.output.backward(d_loss, cache.output, grads)
        self.embedding.backward(np.einsum("bm,bd->bmd", cache.shares, dh), cache.context, grads)
