"""Skip-gram, CBOW and the loss that they share (Mikolov, Sutskever, Chen, Corrado and Dean, 2013).

Each word has two vectors: v, in `embedding`, to predict with, and u, in `output`, to be predicted
by. The v are the word vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids
from scratchlm.errors import InputError
from scratchlm.nn.layer import Layer, Parameter
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.sigmoid import sigmoid
from scratchlm.nn.parameter import Gradients


class NegativeSamplingCache(NamedTuple):
    h: Floats
    candidates: Ids
    counted: Mask
    scores: Floats


class NegativeSampling(Layer):
    """Tell the true word from K words of noise, in place of a softmax over all V words.

        loss = −log σ(u_target · h) − Σₖ log σ(−uₖ · h), summed over the batch

    A negative that happens to be the target is left out.

    Shapes: h (B, D), target (B,), negatives (B, K) -> a scalar; U (V, D).
    Gradients, with score = u · h, and label 1 for the target and 0 for noise:
        d_score = σ(score) − label,  dh = Σ d_score u,  du = d_score h.
    """

    def __init__(self, words: int, size: int, rng: np.random.Generator | None = None) -> None:
        self.weight = Parameter.uniform((words, size), 0.1, rng)

    def forward(
        self, h: Floats, target: ArrayLike, negatives: ArrayLike
    ) -> tuple[Floats, NegativeSamplingCache]:
        words, size = self.weight.value.shape
        target, negatives = checked_ids(target, words), checked_ids(negatives, words)
        if negatives.ndim != 2 or (*target.shape, size) != h.shape or len(negatives) != len(h):
            raise InputError(
                f"h, the targets and the negatives must have shapes (B, {size}), (B,) and (B, K), "
                f"not {h.shape}, {target.shape} and {negatives.shape}"
            )
        candidates = np.column_stack([target, negatives])  # (B, 1 + K)
        is_target = np.arange(candidates.shape[1]) == 0
        counted = is_target | (candidates != target[:, None])
        scores = np.einsum("bd,bkd->bk", h, self.weight.value[candidates])
        losses = np.logaddexp(0, np.where(is_target, -scores, scores))  # −log σ(x) = log(1 + e⁻ˣ)
        return losses[counted].sum(), NegativeSamplingCache(h, candidates, counted, scores)

    def backward(self, d_loss: Floats, cache: NegativeSamplingCache, grads: Gradients) -> Floats:
        h, candidates, counted, scores = cache
        d_scores = sigmoid(scores)
        d_scores[:, 0] -= 1
        d_scores *= counted * d_loss
        grads.add_rows(self.weight, candidates, np.einsum("bk,bd->bkd", d_scores, h))
        return np.einsum("bk,bkd->bd", d_scores, self.weight.value[candidates])


class SkipGramCache(NamedTuple):
    word: Ids
    output: NegativeSamplingCache


class SkipGram(Layer):
    """A word predicts its context: the loss of B pairs, each a word and one word of its context.

        loss = −log σ(u_context · v_word) − Σₖ log σ(−uₖ · v_word), summed over the pairs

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


class CBOWCache(NamedTuple):
    context: Ids
    shares: Floats
    output: NegativeSamplingCache


class CBOW(Layer):
    """The continuous bag of words: in each of B windows, M words predict the one between them.

        h = (1 / M) Σ v_context
        loss = −log σ(u_word · h) − Σₖ log σ(−uₖ · h), summed over the windows

    A mask lets windows of several lengths share a batch: M counts only the places that it keeps.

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
