"""The sampled softmax: a training loss whose cost hardly grows with the vocabulary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.nn.layer import Layer
from scratchlm.nn.losses.softmax_head import SoftmaxHead, kept_rows, unpack
from scratchlm.nn.parameter import Gradients


@dataclass(frozen=True)
class Candidates:
    """A sample of distinct words, in order, and the log of the probability q of drawing each."""

    ids: Ids
    log_probabilities: Floats


class CandidateSampler:
    """Includes each word w independently, with probability q(w) = min(1, c (count(w) + 1)^0.75).

    c is such that about `size` words are drawn. So frequent words are always there.
    """

    def __init__(self, counts: Ids, size: int) -> None:
        weights = (counts + 1.0) ** 0.75
        # If exactly the k heaviest words were certain, c would be this. The true c is the largest.
        lighter = np.cumsum(np.sort(weights))[::-1][:size]
        c = np.max((size - np.arange(len(lighter))) / lighter)
        self.probabilities = np.minimum(c * weights, 1).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> Candidates:
        """A new sample, which all the positions of a batch share."""
        ids = np.flatnonzero(
            rng.random(len(self.probabilities), dtype=np.float32) < self.probabilities
        )
        return Candidates(ids, np.log(self.probabilities[ids]))


class SampledCache(NamedTuple):
    """Column 0 of `errors` (N, 1 + S) is each row's own target. The rest are the candidates."""

    kept: Mask
    x: Floats
    targets: Ids
    candidate_weights: Floats
    errors: Floats


class SampledSoftmax(Layer):
    """Stands in for a `SoftmaxHead`, and estimates the softmax's denominator from candidates.

        Z = Σ_w exp s(w)  ≈  exp s(target) + Σ_{candidates w ≠ target} exp s(w) / q(w)

    with s(w) = x · W[w] + b[w]. The estimate of Z is unbiased. Only the rows of W for the targets
    and the candidates are read, or get a gradient.

    Shapes and gradients: those of the head, with 1 + S columns of logits in place of V.
    """

    def __init__(self, head: SoftmaxHead, candidates: Candidates) -> None:
        self.head, self.candidates = head, candidates

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, SampledCache]:
        head, ids = self.head, self.candidates.ids
        kept, x, targets = kept_rows(x, targets, mask, head.words)
        weight, bias = head.weight.value, head.full_bias()
        candidate_weights = weight[ids]
        logits = np.empty((len(x), 1 + len(ids)), x.dtype)
        logits[:, 0] = np.einsum("nd,nd->n", x, weight[targets]) + bias[targets]
        head.matmul(x, candidate_weights.T, out=logits[:, 1:])
        place = ids.searchsorted(targets)
        drawn = np.flatnonzero(np.append(ids, -1)[place] == targets)
        logits[drawn, 1 + place[drawn]] = -np.inf  # Column 0 has counted it.
        corrected = np.append(0, bias[ids] - self.candidates.log_probabilities).astype(x.dtype)
        log_probs, errors, _ = head.cross_entropy(logits, corrected, np.zeros_like(targets))
        return unpack(log_probs, kept), SampledCache(kept, x, targets, candidate_weights, errors)

    def backward(self, d_log_probs: Floats, cache: SampledCache, grads: Gradients) -> Floats:
        head, ids = self.head, self.candidates.ids
        kept, x, targets, candidate_weights, errors = cache
        # d_logits = factors ⊙ errors. The factors go on x and dx instead, which are smaller.
        factors = -d_log_probs[kept, None].astype(x.dtype)
        of_target, of_candidates, scaled = errors[:, :1], errors[:, 1:], factors * x
        grads.add_rows(head.weight, targets, of_target * scaled)
        grads.add_rows(head.weight, ids, head.matmul(of_candidates.T, scaled))
        if head.bias:
            grads.add_rows(head.bias, targets, (factors * of_target)[:, 0])
            grads.add_rows(head.bias, ids, (factors[:, 0] @ errors)[1:])
        dx = of_target * head.weight.value[targets] + head.matmul(of_candidates, candidate_weights)
        return unpack(factors * dx, kept)
