"""Dot-product attention: a weighted average of values, weighted by how well keys fit a query."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Mask
from scratchlm.errors import InputError, SettingsError
from scratchlm.nn.layer import Layer
from scratchlm.nn.parameter import Gradients


class AttentionCache(NamedTuple):
    queries: Floats
    keys: Floats
    values: Floats
    weights: Floats


class Attention(Layer):
    """context = A V, where A = softmax(s Q Kᵀ) over the keys that a query may see.

    s is `scale` if given, or 1 / √D if `scaled`, or else 1. A query that may see no key gets zeros.
    The mask is true where a key is kept: (B, T_k) for padding, (B, T_q, T_k) for a pattern in each
    row, or (B, H, T_q, T_k) for one in each head. An axis of size 1 stands for all of its entries.
    If `causal`, the queries are the last T_q positions, and none sees a later key. With a `window`
    too, each sees only that many keys, of which its own is the last (sliding-window attention).

    Shapes: Q (B, T_q, D), K (B, T_k, D), V (B, T_k, D_v) -> context (B, T_q, D_v).
    Gradients: dV = Aᵀ d_context, dA = d_context Vᵀ, dS = A ⊙ (dA − Σₖ Aₖ dAₖ) over the keys k,
    dQ = s dS K, dK = s dSᵀ Q.

    Each array may have an axis of heads after B, and every head then attends by itself. K and V
    may have fewer heads than Q. Each of theirs then serves a group of neighbouring query heads,
    and its gradient is the sum over that group.
    """

    def __init__(
        self,
        *,
        scaled: bool = True,
        causal: bool = False,
        window: int | None = None,
        scale: float | None = None,
    ) -> None:
        if window is not None and not (causal and window >= 1):
            raise SettingsError("a window needs causal attention, and must hold at least one key")
        self.scaled, self.causal, self.window, self.scale = scaled, causal, window, scale

    def forward(
        self, queries: Floats, keys: Floats, values: Floats, mask: Mask | None = None
    ) -> tuple[Floats, AttentionCache]:
        group = group_size(queries, keys, values)
        scores = queries @ _repeat(keys, group).swapaxes(-1, -2) * self._scale(queries)
        weights = self._softmax(scores, self._visible(scores.shape, mask))
        return weights @ _repeat(values, group), AttentionCache(queries, keys, values, weights)

    def backward(
        self, d_context: Floats, cache: AttentionCache, grads: Gradients
    ) -> tuple[Floats, Floats, Floats]:
        queries, keys, values, weights = cache
        group = group_size(queries, keys, values)
        d_values = weights.swapaxes(-1, -2) @ d_context
        d_weights = d_context @ _repeat(values, group).swapaxes(-1, -2)
        d_scores = self._softmax_backward(d_weights, weights) * self._scale(queries)
        d_queries = d_scores @ _repeat(keys, group)
        d_keys = d_scores.swapaxes(-1, -2) @ queries
        return d_queries, _repeat_backward(d_keys, group), _repeat_backward(d_values, group)

    def _softmax(self, scores: Floats, visible: Mask) -> Floats:
        highest = scores.max(axis=-1, keepdims=True, where=visible, initial=-np.inf)
        exps = np.exp(scores - highest, where=visible, out=np.zeros_like(scores))
        # The highest score adds e⁰ = 1, so only a row with nothing visible sums to less.
        return exps / np.maximum(exps.sum(axis=-1, keepdims=True), 1)

    def _softmax_backward(self, d_weights: Floats, weights: Floats) -> Floats:
        return weights * (d_weights - (weights * d_weights).sum(axis=-1, keepdims=True))

    def _scale(self, queries: Floats) -> float:
        return self.scale or (queries.shape[-1] ** -0.5 if self.scaled else 1.0)

    def _visible(self, shape: tuple[int, ...], mask: Mask | None) -> Mask:
        n_queries, n_keys = shape[-2:]
        visible = np.ones(shape, bool)
        if mask is not None:
            visible &= broadcast_mask(mask, shape)
        if self.causal:
            visible &= np.tri(n_queries, n_keys, n_keys - n_queries, dtype=bool)
        if self.window:
            visible &= ~np.tri(n_queries, n_keys, n_keys - n_queries - self.window, dtype=bool)
        return visible


def broadcast_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """A view of the mask in the shape of the scores. The axes that it lacks go after its first."""
    mask = np.asarray(mask, bool)
    if 2 <= mask.ndim <= len(shape):
        with suppress(ValueError):
            missing = tuple(range(1, 1 + len(shape) - mask.ndim))
            return np.broadcast_to(np.expand_dims(mask, missing), shape)
    raise InputError(f"the mask must have a shape that fits {shape}, not {mask.shape}")


def group_size(queries: Floats, keys: Floats, values: Floats) -> int:
    """How many query heads share each head of keys and values."""
    group = queries.shape[1] // keys.shape[1] if queries.ndim == keys.ndim == 4 else 1
    if (
        queries.ndim not in (3, 4)
        or keys.shape[:-1] != values.shape[:-1]
        or queries.shape[1:-2] != tuple(group * heads for heads in keys.shape[1:-2])
    ):
        raise InputError(
            f"queries of shape {queries.shape} cannot attend to keys of shape {keys.shape} "
            f"and values of shape {values.shape}"
        )
    return group


def _repeat(x: Floats, group: int) -> Floats:
    return x if group == 1 else x.repeat(group, axis=1)


def _repeat_backward(dy: Floats, group: int) -> Floats:
    return dy if group == 1 else dy.reshape(len(dy), -1, group, *dy.shape[2:]).sum(axis=2)
