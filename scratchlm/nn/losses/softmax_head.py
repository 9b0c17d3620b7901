"""The head of a neural model: from features to the log-probability of each target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng, checked_ids, rows
from scratchlm.errors import InputError
from scratchlm.nn.layer import Layer, is_patched, readable_class
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.parameter import Gradients, Parameter, ShapesOnly

_LOGITS_AT_ONCE = 1 << 22


@dataclass
class SoftmaxCache:
    """All but `kept` are of the N kept rows. `errors` (N, V) is p − one_hot(target)."""

    kept: Mask
    linear: Cache
    errors: Floats
    summed_errors: Floats


class SoftmaxHead(Layer):
    """ℓₙ = log pₙ[targetₙ], where pₙ = softmax(linear(xₙ) + b).

    `linear` is any layer from features to V logits. With None, the features are the logits.
    The word `never`, if there is one, has probability 0. Where the mask is false, ℓ is 0.

    Shapes: x (..., in), targets (...), mask (...) -> ℓ (...); b (V,).
    Gradients: d_logitsₙ = dℓₙ (one_hot(targetₙ) − pₙ), db = Σₙ d_logitsₙ, and dx is `linear`'s.
    """

    def __init__(
        self, linear: Layer | None, words: int, *, never: int | None = None, bias: bool = True
    ) -> None:
        self.linear, self.words, self.never = linear, words, never
        self.bias = Parameter(np.zeros(words, np.float32)) if bias else None

    @property
    def weight(self) -> Parameter:
        """The matrix (V, in) of `linear`."""
        return self.linear.weight  # type: ignore[union-attr]

    def parameters(self) -> dict[str, Parameter]:
        """They are named as those of one linear layer: weight and bias."""
        found = super().parameters().items()
        return {"weight" if name == "linear.weight" else name: value for name, value in found}

    def forward(
        self, x: Floats, targets: ArrayLike, mask: Mask | None = None
    ) -> tuple[Floats, SoftmaxCache]:
        kept, x, targets = kept_rows(x, targets, mask, self.words)
        logits, linear_cache = self._project(x)
        log_probs, errors, summed_errors = self.cross_entropy(logits, self.full_bias(), targets)
        return unpack(log_probs, kept), SoftmaxCache(kept, linear_cache, errors, summed_errors)

    def backward(self, d_log_probs: Floats, cache: SoftmaxCache, grads: Gradients) -> Floats:
        d_logits = -d_log_probs[cache.kept, None].astype(cache.errors.dtype) * cache.errors
        if self.bias:
            grads.add(self.bias, d_logits.sum(axis=0))
        dx = self.linear.backward(d_logits, cache.linear, grads) if self.linear else d_logits
        return unpack(dx, cache.kept)

    def logits(self, x: Floats) -> Floats:
        """The scores whose softmax is p, for each row of x. Shape: (B, V)."""
        return self._project(x)[0] + self.full_bias()

    def log_probs(self, x: Floats) -> Floats:
        """log p of every word, for each row of x. Shape: (B, V)."""
        return log_softmax(self.logits(x))

    def score(self, x: Floats, targets: ArrayLike) -> Floats:
        """ℓ for rows x (N, in), a block at a time so that memory stays bounded. Shape: (N,)."""
        targets, scores, block = np.asarray(targets), np.empty(len(x)), rows_at_once(self.words)
        for start in range(0, len(x), block):
            some = slice(start, start + block)
            scores[some] = self._score(x[some], targets[some])
        return scores

    def is_plain_matrix(self) -> bool:
        """Whether the logits are x Wᵀ + b, with nothing hooked, patched or replaced."""
        parts = [(self, SoftmaxHead), (self.linear, Linear)]
        are_ours = all(readable_class(x) is kind and not is_patched(x) for x, kind in parts)  # type: ignore[arg-type]
        return are_ours and vars(self.linear)["bias"] is None

    def full_bias(self) -> Floats:
        """A new array with b, or zeros, and −∞ for the word `never`."""
        bias = self.bias.value.copy() if self.bias else np.zeros(self.words, np.float32)
        if self.never is not None:
            bias[self.never] = -np.inf
        return bias

    def cross_entropy(
        self, logits: Floats, bias: Floats, targets: Ids
    ) -> tuple[Floats, Floats, Floats]:
        """ℓ (N,), the errors p − one_hot(target) (N, V), and their sum over the rows (V,)."""
        log_probs, at_targets = log_softmax(logits + bias), (np.arange(len(targets)), targets)
        errors = np.exp(log_probs)
        errors[at_targets] -= 1
        return log_probs[at_targets].astype(np.float64), errors, errors.sum(axis=0)

    def matmul(self, a: Floats, b: Floats, out: Floats | None = None) -> Floats:
        """a @ b, for `SampledSoftmax`. The fused twin has a faster one."""
        return np.matmul(a, b, out=out)

    def _project(self, x: Floats) -> tuple[Floats, Cache]:
        return self.linear.forward(x) if self.linear else (x, None)

    def _score(self, x: Floats, targets: Ids) -> Floats:
        return self.forward(x, targets)[0]


def output_projection(inputs: int, words: int, rng: Rng, tied: Parameter | None = None) -> Linear:
    """x Wᵀ, for a head. If `tied` is an embedding's weight, then that is W."""
    if tied is not None and tied.stored.shape != (words, inputs):
        raise InputError(f"a tied weight must have shape {(words, inputs)}")
    linear = Linear(inputs, words, ShapesOnly(), bias=False)
    linear.weight = tied or Parameter.uniform((words, inputs), 0.1, rng)
    return linear


def rows_at_once(words: int) -> int:
    """How many rows of logits to hold at a time when scoring."""
    return max(_LOGITS_AT_ONCE // words, 256)


def kept_rows(
    x: Floats, targets: ArrayLike, mask: Mask | None, words: int
) -> tuple[Mask, Floats, Ids]:
    """The mask, and the rows of x and the targets that it keeps. So padding costs nothing."""
    targets = np.asarray(targets)
    kept = np.ones(targets.shape, bool) if mask is None else np.asarray(mask, bool)
    if not x.shape[:-1] == targets.shape == kept.shape:
        raise InputError(f"targets and their mask must have shape {x.shape[:-1]}")
    if mask is None or kept.all():
        return kept, rows(x), checked_ids(targets.ravel(), words)
    return kept, x[kept], checked_ids(targets[kept], words)


def unpack(values: Floats, kept: Mask) -> Floats:
    """The inverse of `x[kept]`, with zeros in the other places."""
    shape = (*kept.shape, *values.shape[1:])
    if len(values) == kept.size:
        return values.reshape(shape)
    x = np.zeros(shape, values.dtype)
    x[kept] = values
    return x


def log_softmax(x: Floats) -> Floats:
    """x − log Σⱼ exp xⱼ over the last axis. Subtracting the maximum only prevents overflow."""
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
