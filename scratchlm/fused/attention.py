"""`Attention`, with its softmax in a kernel, and in blocks where it is causal."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Mask, rows
from scratchlm.fused.kernels.attention import causal_softmax
from scratchlm.fused.kernels.softmax import masked_softmax, softmax_backward
from scratchlm.fused.matmul import matmul
from scratchlm.nn.layers.attention import Attention, AttentionCache, broadcast_mask, group_size
from scratchlm.nn.parameter import Gradients

BLOCK = 64
"""How many queries attend at a time."""

MOST_KEYS_KEPT = 256
"""A block that ends after this many keys computes its weights again in the backward pass."""


class Block(NamedTuple):
    """Some neighbouring queries, and the keys that any of them sees."""

    queries: slice
    keys: slice


class BlocksCache(NamedTuple):
    """`mask` has the shape of all the scores. `kept` has the weights of the first few blocks."""

    layer: "FusedAttention"
    queries: Floats
    keys: Floats
    values: Floats
    mask: Mask | None
    kept: list[Floats]

    @property
    def weights(self) -> Floats:
        """All the weights, as `AttentionCache` has them, for someone who wants to look."""
        whole = Block(slice(0, self.queries.shape[-2]), slice(0, self.keys.shape[-2]))
        return _unstacked(self.weights_of(whole), self.queries)

    def blocks(self) -> list[Block]:
        n_queries, earlier = self.queries.shape[-2], self.keys.shape[-2] - self.queries.shape[-2]
        window, blocks = self.layer.window or earlier + n_queries, []
        for start in range(0, n_queries, BLOCK):
            end, first_key = min(start + BLOCK, n_queries), max(earlier + start + 1 - window, 0)
            blocks.append(Block(slice(start, end), slice(first_key, earlier + end)))
        return blocks

    def stacked(self, x: Floats, block: Block) -> Floats:
        """A block's rows of x, with the heads that share their keys one above another."""
        return x[..., block.queries, :].reshape(*self.keys.shape[:-2], -1, x.shape[-1])

    def weights_of(self, block: Block) -> Floats:
        """softmax(s Q Kᵀ), for a block's stacked queries and the keys that they see."""
        keys = self.keys[..., block.keys, :]
        scores = np.ascontiguousarray(
            matmul(self.stacked(self.queries, block), keys.swapaxes(-1, -2))
        )
        layer, scale = self.layer, self.layer._scale(self.queries)
        n_queries, n_keys = block.queries.stop - block.queries.start, keys.shape[-2]
        if self.mask is None and n_keys <= (layer.window or n_keys):
            causal_softmax(rows(scores), n_queries, scale)
            return scores
        mask = None if self.mask is None else self.mask[..., block.queries, block.keys]
        visible = layer._visible((*self.queries.shape[:-2], n_queries, n_keys), mask)
        return layer._softmax(scale * scores, visible)


class FusedAttention(Attention):
    """The same function as `Attention`.

    Causal attention takes its queries a block at a time. A block skips the keys after its end,
    which saves up to half of the work, and those before its window. And the T × T weights are
    never all in memory, so the memory that it needs is linear in T.
    """

    def forward(  # type: ignore[override]  # Its cache is its own.
        self, queries: Floats, keys: Floats, values: Floats, mask: Mask | None = None
    ) -> tuple[Floats, AttentionCache | BlocksCache]:
        is_self_attention = len(queries) == len(keys) and queries.shape[-2] <= keys.shape[-2]
        if not (self.causal and is_self_attention):
            return super().forward(queries, keys, values, mask)
        group_size(queries, keys, values)
        if mask is not None:
            mask = broadcast_mask(mask, (*queries.shape[:-1], keys.shape[-2]))
        cache = BlocksCache(self, queries, keys, values, mask, [])
        shape = (*queries.shape[:-1], values.shape[-1])
        context = np.empty_like(queries, np.result_type(queries, keys, values), shape=shape)
        for block in cache.blocks():
            weights = cache.weights_of(block)
            attended = matmul(weights, values[..., block.keys, :])
            context[..., block.queries, :] = _unstacked(attended, queries)
            if block.keys.stop <= MOST_KEYS_KEPT:
                cache.kept.append(weights)
        return context, cache

    def backward(
        self, d_context: Floats, cache: AttentionCache | BlocksCache, grads: Gradients
    ) -> tuple[Floats, Floats, Floats]:
        if isinstance(cache, AttentionCache):
            return super().backward(d_context, cache, grads)
        _, queries, keys, values, _, kept = cache
        d_queries, d_keys, d_values = (
            np.zeros_like(x, d_context.dtype) for x in (queries, keys, values)
        )
        for n, block in enumerate(cache.blocks()):
            seen = (..., block.keys, slice(None))
            weights = kept[n] if n < len(kept) else cache.weights_of(block)
            d_attended = cache.stacked(d_context, block)
            matmul(weights.swapaxes(-1, -2), d_attended, d_values[seen], d_values[seen])
            d_weights = matmul(self._scale(queries) * d_attended, values[seen].swapaxes(-1, -2))
            d_scores = self._softmax_backward(d_weights, weights)
            d_queries[..., block.queries, :] = _unstacked(matmul(d_scores, keys[seen]), queries)
            stacked = cache.stacked(queries, block)
            matmul(d_scores.swapaxes(-1, -2), stacked, d_keys[seen], d_keys[seen])
        return d_queries, d_keys, d_values

    def _softmax(self, scores: Floats, visible: Mask) -> Floats:
        weights = rows(scores)
        masked_softmax(weights, rows(visible))
        return weights.reshape(scores.shape)

    def _softmax_backward(self, d_weights: Floats, weights: Floats) -> Floats:
        d_scores = d_weights.reshape(rows(weights).shape)
        softmax_backward(d_scores, rows(weights))
        return d_scores.reshape(weights.shape)


def _unstacked(x: Floats, queries: Floats) -> Floats:
    """The inverse of `BlocksCache.stacked`: each query head has its own place again."""
    return x.reshape(*queries.shape[:-2], -1, x.shape[-1])
