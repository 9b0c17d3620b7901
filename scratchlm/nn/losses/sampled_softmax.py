"""The sampled softmax: a training loss whose cost hardly grows with the vocabulary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.losses.softmax_loss import unpack_rows
from scratchlm.nn.losses.softmax_output import SoftmaxOutput


@dataclass(frozen=True)
class Candidates:
    """A sample of distinct words, in order, and the log of the probability q of drawing each."""

    ids: Ids
    log_chances: Floats


class CandidateSampler:
    """Includes each word w independently, with probability q(w) = min(1, c (count(w) + 1)^0.75).

    c is such that about `size` words are drawn. So frequent words are always there.
    """

    def __init__(self, counts: Ids, size: int) -> None:
        weights = (counts + 1.0) ** 0.75
        # If exactly the k heaviest words were certain, c would be this. The true c is the largest.
        lighter = np.cumsum(np.sort(weights))[::-1][:size]
        c = np.max((size - np.arange(len(lighter))) / lighter)
        self.chances = np.minimum(c * weights, 1).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> Candidates:
        """A new sample, which all the positions of a batch share."""
        ids = np.flatnonzero(rng.random(len(self.chances), dtype=np.float32) < self.chances)
        return Candidates(ids, np.log(self.chances[ids]))


class SampledCache(NamedTuple):
    """Column 0 of `d_logits` (N, 1 + S) is each row's own target. The rest are the candidates."""

    kept: Mask
    x: Floats
    targets: Ids
    candidates: Ids
    candidate_weights: Floats
    d_logits: Floats
    d_bias: Floats


class SampledSoftmaxOutput(SoftmaxOutput):
    """`SoftmaxOutput` that, given candidates, estimates the softmax's denominator from them.

        Z = Σ_w exp s(w)  ≈  exp s(target) + Σ_{candidates w ≠ target} exp s(w) / q(w)

    with s(w) = x · W[w] + b[w]. The estimate of Z is unbiased. Only the rows of W for the targets
    and the candidates are read, or get a gradient. `log_probs` and `score` stay exact.
    """

    def forward(
        self,
        x: Floats,
        targets: ArrayLike,
        mask: Mask | None = None,
        candidates: Candidates | None = None,
    ) -> tuple[Floats, object]:
        if candidates is None:
            return super().forward(x, targets, mask)
        kept, x, targets = self._kept_rows(x, targets, mask)
        weight, bias, ids = self.weight.value, self._bias(), candidates.ids
        candidate_weights = weight[ids]
        logits = np.empty((len(x), 1 + len(ids)), x.dtype)
        logits[:, 0] = np.einsum("nd,nd->n", x, weight[targets]) + bias[targets]
        self._matmul(x, candidate_weights.T, out=logits[:, 1:])
        place = ids.searchsorted(targets)
        drawn = np.flatnonzero(np.append(ids, -1)[place] == targets)
        logits[drawn, 1 + place[drawn]] = -np.inf  # Column 0 has counted it.
        corrected = np.concatenate([[0], bias[ids] - candidates.log_chances], dtype=x.dtype)
        log_probs, d_logits, d_bias = self._cross_entropy(logits, corrected, np.zeros_like(targets))
        cache = SampledCache(kept, x, targets, ids, candidate_weights, d_logits, d_bias)
        return -log_probs.sum() / max(len(x), 1), cache

    def backward(self, d_loss: Floats, cache: object, grads: Gradients) -> Floats:
        if not isinstance(cache, SampledCache):
            return super().backward(d_loss, cache, grads)
        kept, x, targets, ids, candidate_weights, d_logits, d_bias = cache
        factor = float(d_loss) / max(len(x), 1)
        d_target, d_candidates, scaled = d_logits[:, :1], d_logits[:, 1:], factor * x
        grads.add_rows(self.weight, targets, d_target * scaled)
        grads.add_rows(self.weight, ids, self._matmul(d_candidates.T, scaled))
        if self.bias:
            grads.add_rows(self.bias, targets, factor * d_target[:, 0])
            grads.add_rows(self.bias, ids, factor * d_bias[1:])
        dx = d_target * self.weight.value[targets] + self._matmul(d_candidates, candidate_weights)
        return unpack_rows(factor * dx, kept)
