"""Dot-product attention: a weighted average of values, weighted by how well keys fit a query."""

from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Mask
from scratchlm.errors import InputError
from scratchlm.nn.gradients import Gradients
from scratchlm.nn.layer import Layer


class AttentionCache(NamedTuple):
    queries: Floats
    keys: Floats
    values: Floats
    weights: Floats


class Attention(Layer):
    """context = A V, where A = softmax(s Q Kᵀ) over the keys that a query may see.

    s is 1 / √D if `scaled`, and otherwise 1. A query that may see no key gets zeros.
    The mask is true where a key is kept: (B, T_k) for padding, or (B, T_q, T_k) for any pattern.
    If `causal`, the queries are the last T_q positions, and none sees a later key.

    Shapes: Q (B, T_q, D), K (B, T_k, D), V (B, T_k, D_v) -> context (B, T_q, D_v).
    Gradients: dV = Aᵀ d_context, dA = d_context Vᵀ, dS = A (dA − Σ A dA),
    dQ = s dS K, dK = s dSᵀ Q.
    """

    def __init__(self, *, scaled: bool = True, causal: bool = False) -> None:
        self.scaled = scaled
        self.causal = causal

    def forward(
        self, queries: Floats, keys: Floats, values: Floats, mask: Mask | None = None
    ) -> tuple[Floats, AttentionCache]:
        scores = queries @ keys.swapaxes(1, 2) * self._scale(queries)
        weights = self._softmax(scores, self._visible(scores.shape, mask))
        return weights @ values, AttentionCache(queries, keys, values, weights)

    def backward(
        self, d_context: Floats, cache: AttentionCache, grads: Gradients
    ) -> tuple[Floats, Floats, Floats]:
        queries, keys, values, weights = cache
        d_values = weights.swapaxes(1, 2) @ d_context
        d_weights = d_context @ values.swapaxes(1, 2)
        d_scores = self._softmax_backward(d_weights, weights) * self._scale(queries)
        return d_scores @ keys, d_scores.swapaxes(1, 2) @ queries, d_values

    def _softmax(self, scores: Floats, visible: Mask) -> Floats:
        highest = scores.max(axis=-1, keepdims=True, where=visible, initial=-np.inf)
        exps = np.exp(scores - highest, where=visible, out=np.zeros_like(scores))
        # The highest score adds e⁰ = 1, so only a row with nothing visible sums to less.
        return exps / np.maximum(exps.sum(axis=-1, keepdims=True), 1)

    def _softmax_backward(self, d_weights: Floats, weights: Floats) -> Floats:
        return weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))

    def _scale(self, queries: Floats) -> float:
        return queries.shape[-1] ** -0.5 if self.scaled else 1.0

    def _visible(self, shape: tuple[int, ...], mask: Mask | None) -> Mask:
        batch, n_queries, n_keys = shape
        visible = np.ones(shape, bool)
        if mask is not None:
            if np.shape(mask) not in (shape, (batch, n_keys)):
                raise InputError(f"the mask must have shape {(batch, n_keys)} or {shape}")
            visible &= np.asarray(mask, bool).reshape(batch, -1, n_keys)
        if self.causal:
            visible &= np.tri(n_queries, n_keys, n_keys - n_queries, dtype=bool)
        return visible
