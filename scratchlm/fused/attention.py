"""`Attention`, with its softmax in a kernel, and all of it in one where it is causal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Element, Floats, Mask, rows
from scratchlm.fused.kernels.attention import Heads, Sizes, attend, rotate
from scratchlm.fused.kernels.blocked import multiplier
from scratchlm.fused.kernels.softmax import masked_softmax, softmax_backward
from scratchlm.fused.matmul import word_type
from scratchlm.fused.summing import column_sums
from scratchlm.nn.layers.attention import Attention, AttentionCache, broadcast_mask, group_size
from scratchlm.nn.parameter import Gradients

BLOCK = 64
"""How many queries attend at a time."""

_ITEMS = 16
"""With fewer key heads than this in a batch, the backward pass splits each, for more threads."""

_NO_MASK, _NO_GRADIENTS = np.zeros((1, 1, 1, 0), bool), ((0,) * 5,) * 3


class BlocksCache(NamedTuple):
    """The inputs alone, since the backward pass computes the weights again."""

    layer: "FusedAttention"
    queries: Floats
    keys: Floats
    values: Floats
    mask: Mask | None

    @property
    def weights(self) -> Floats:
        """All the weights, as `AttentionCache` has them, for someone who wants to look."""
        return Attention.forward(*self)[1].weights


class FusedAttention(Attention):
    """The same function as `Attention`.

    Causal attention in float32 takes its queries a block at a time. A block skips the keys after
    its end, which saves up to half of the work, and those before its window or its mask. And the
    T × T weights are never all in memory, so the memory that it needs is linear in T.
    """

    def forward(  # type: ignore[override]  # Its cache is its own.
        self, queries: Floats, keys: Floats, values: Floats, mask: Mask | None = None
    ) -> tuple[Floats, AttentionCache | BlocksCache]:
        group_size(queries, keys, values)
        arrays = queries, keys, values
        fits = len(queries) == len(keys) and queries.shape[-1] == keys.shape[-1]
        is_self_attention = self.causal and fits and queries.shape[-2] <= keys.shape[-2]
        if not (is_self_attention and all(x.dtype == np.float32 and x.size for x in arrays)):
            return super().forward(queries, keys, values, mask)
        if mask is not None:
            mask = broadcast_mask(mask, (*queries.shape[:-1], keys.shape[-2]))
        queries, keys, values = map(_with_plain_rows, arrays)
        cache = BlocksCache(self, queries, keys, values, mask)
        context = _like(cache.queries, values.shape[-1])
        self._attend(cache, context, _NO_GRADIENTS, -(-queries.shape[-2] // BLOCK))
        return context, cache

    def backward(
        self, d_context: Floats, cache: AttentionCache | BlocksCache, grads: Gradients
    ) -> tuple[Floats, Floats, Floats]:
        if isinstance(cache, AttentionCache):
            return super().backward(d_context, cache, grads)
        _, queries, keys, values, _ = cache
        d_context = np.broadcast_to(d_context, (*queries.shape[:-1], values.shape[-1]))
        batch, kv_heads, steps, _ = _with_heads(keys).shape
        units = _with_heads(queries).shape[1] // kv_heads * -(-queries.shape[-2] // BLOCK)
        parts = min(-(-_ITEMS // (batch * kv_heads)), units)
        d_queries = _like(queries, queries.shape[-1])
        shapes = [(parts * batch, kv_heads, steps, x.shape[-1]) for x in (keys, values)]
        sums = [np.empty(shape, np.float32) for shape in shapes]
        gradients = tuple(map(_heads, (d_queries, *sums)))
        self._attend(cache, _with_plain_rows(d_context), gradients, parts)
        if parts > 1:
            sums = [column_sums(x.reshape(parts, -1)) for x in sums]
        return d_queries, sums[0].reshape(keys.shape), sums[1].reshape(values.shape)

    def _attend(
        self, cache: BlocksCache, context: Floats, gradients: tuple[Heads, ...], parts: int
    ) -> None:
        _, queries, keys, values, mask = cache
        (batch, heads, n_queries, _), (_, kv_heads, n_keys, _) = (
            _with_heads(x).shape for x in (queries, keys)
        )
        window = int(self.window or n_keys)
        sizes = Sizes(batch, kv_heads, heads // kv_heads, parts, n_queries, n_keys, BLOCK, window)
        attend(
            batch * kv_heads * parts,
            batch * heads * n_queries * n_keys,
            multiplier(word_type(queries.dtype)),
            sizes,
            np.float32(self._scale(queries)),
            _NO_MASK if mask is None else _without_repeats(_with_heads(mask)),
            tuple(map(_heads, (queries, keys, values, context))),
            gradients,
        )

    def _softmax(self, scores: Floats, visible: Mask) -> Floats:
        weights = rows(scores)
        masked_softmax(weights, rows(visible))
        return weights.reshape(scores.shape)

    def _softmax_backward(self, d_weights: Floats, weights: Floats) -> Floats:
        d_scores = d_weights.reshape(rows(weights).shape)
        softmax_backward(d_scores, rows(weights))
        return d_scores.reshape(weights.shape)


def rotated(x: Floats, cos: Floats, sin: Floats) -> Floats:
    """Rotary positions in float32. Shapes: x (B, H, T, d); cos and sin (B or 1, T, R/2)."""
    x, y = _with_plain_rows(x), _like(x, x.shape[-1])
    rotate(x.size // x.shape[-1], x.size, _heads(x), x.shape[1], cos, sin, _heads(y))
    return y


def joined_heads(*parts: Floats) -> Floats:
    """Arrays (B, heads, T, d) of float32 -> one array (B, T, all their heads × d)."""
    batch, _, steps, size = parts[0].shape
    if len(parts) == 1:  # The kernel's results need no copy.
        return parts[0].swapaxes(1, 2).reshape(batch, steps, -1)
    joined = np.empty((batch, steps, sum(x.shape[1] for x in parts), size), np.float32)
    first, no_angles = 0, np.empty((1, steps, 0), np.float32)
    for x in map(_with_plain_rows, parts):
        place = _heads(joined[:, :, first:].swapaxes(1, 2))
        rotate(x.size // size, x.size, _heads(x), x.shape[1], no_angles, no_angles, place)
        first += x.shape[1]
    return joined.reshape(batch, steps, -1)


def _with_heads(x: NDArray[Element]) -> NDArray[Element]:
    return x if x.ndim == 4 else x[:, None]


def _with_plain_rows(x: Floats) -> Floats:
    is_plain = x.dtype == np.float32 and x.strides[-1] == 4 and x.flags.aligned
    return x if is_plain else np.array(x, np.float32, order="C")


def _like(queries: Floats, size: int) -> Floats:
    """Room for a vector for each query. A position's heads lie side by side, ready to be joined."""
    batch, heads, steps, _ = _with_heads(queries).shape
    room = np.empty((batch, steps, heads, size), np.float32).swapaxes(1, 2)
    return room if queries.ndim == 4 else room[:, 0]


def _heads(x: Floats) -> Heads:
    """Numbers in place of the array, so that one compiled kernel serves every layout."""
    text, head, row, _ = _with_heads(x).strides
    return x.ctypes.data, text // 4, head // 4, row // 4, x.shape[-1]


def _without_repeats(mask: Mask) -> Mask:
    """A contiguous copy, in which each of the first three axes that was broadcast has length 1."""
    return mask[tuple(slice(None if stride else 1) for stride in mask.strides[:3])].copy()
