"""Multi-head causal self-attention (Vaswani et al., 2017): each position reads those before it."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from scratchlm._support.arrays import Cache, Floats, Ids, Mask, Rng
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.nn.layer import Layer
from scratchlm.nn.layers.attention import Attention, AttentionCache
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.rotary_positions import RotaryPositions
from scratchlm.nn.parameter import Gradients

_CLAIMING = Lock()


class KeyValueCache:
    """The keys and values of one text's first `length` tokens, in each attention layer.

    No position sees a later one, so these never change as the text goes on.

    A cache behaves as a value: extending it gives a new one, and the old one can still be used.
    To avoid a copy for every token, each buffer has spare room after `length`, and the first
    extension takes that room over. Only a second extension of the same cache has to copy it.

    Shapes: each buffer (2, G, capacity, d), with the keys before the values. `buffers` is a
    list with one for each layer, or one array with them all.
    """

    def __init__(self, length: int = 0) -> None:
        self.length = length
        self.buffers: Any = []
        self._owns_spare_room = True

    def claim_spare_room(self) -> bool:
        """True for the first caller only."""
        with _CLAIMING:
            is_first, self._owns_spare_room = self._owns_spare_room, False
        return is_first


class Past:
    """The caches of B texts, during one forward pass that adds T tokens to each.

    The texts may have different lengths. Each attention layer adds its keys and values in turn,
    and `extended` then has the new caches.

    `start` says where the new tokens are: the first one's position if the texts agree on it, and
    otherwise the position of each (B, T).
    """

    def __init__(self, caches: Sequence[KeyValueCache], steps: int) -> None:
        self.lengths, self.shape = [cache.length for cache in caches], (len(caches), steps)
        self.extended = [KeyValueCache(length + steps) for length in self.lengths]
        self.start: int | Ids = self.lengths[0]
        if len(set(self.lengths)) > 1:
            self.start = np.add.outer(self.lengths, np.arange(steps))
        pairs = zip(caches, self.extended, strict=True)
        self._rows = [(old, new, old.claim_spare_room()) for old, new in pairs]

    def append(self, keys: Floats, values: Floats) -> list[Floats]:
        """Store the next layer's new keys and values, and return all that each text has there.

        Shapes: keys and values (B, G, T, d) -> for each text, (2, G, its length + T, d).
        """
        _, heads, steps, size = keys.shape
        buffers, stored = self.next_buffers(heads, size, keys.dtype), []
        for buffer, length, k, v in zip(buffers, self.lengths, keys, values, strict=True):
            stored.append(buffer[:, :, : length + steps])
            stored[-1][0, :, length:], stored[-1][1, :, length:] = k, v
        return stored

    def next_buffers(self, heads: int, size: int, dtype: DTypeLike) -> list[Floats]:
        """Each text's buffer for the next layer, with room for the new tokens."""
        buffers = []
        for old, new, in_place in self._rows:
            buffer = old.buffers[len(new.buffers)] if old.length else None
            if buffer is None or not in_place or buffer.shape[2] < new.length:
                larger = np.empty((2, heads, max(new.length, 2 * old.length), size), dtype)
                if buffer is not None:
                    larger[:, :, : old.length] = buffer[:, :, : old.length]
                buffer = larger
            new.buffers.append(buffer)
            buffers.append(buffer)
        return buffers

    def all_buffers(self, layers: int, heads: int, size: int, dtype: DTypeLike) -> list[Floats]:
        """In place of `next_buffers`: each text's for all layers, (layers, 2, G, capacity, d)."""
        for old, new, in_place in self._rows:
            new.buffers = old.buffers
            is_joined = isinstance(old.buffers, np.ndarray) and len(old.buffers) == layers
            if not (in_place and is_joined and new.length <= old.buffers.shape[3]):
                capacity = max(new.length, 2 * old.length)
                new.buffers = np.empty((layers, 2, heads, capacity, size), dtype)
                for layer in range(layers if old.length else 0):
                    new.buffers[layer, :, :, : old.length] = old.buffers[layer][:, :, : old.length]
        return [new.buffers for new in self.extended]


class SelfAttentionCache(NamedTuple):
    """`queries` and `keys` each have the caches of their norm and of their rotation."""

    qkv: Floats
    queries: tuple[Cache, Cache]
    keys: tuple[Cache, Cache]
    attention: AttentionCache
    output: Floats


class SelfAttention(Layer):
    """H heads attend side by side, each with its own queries, and a linear layer mixes them.

        Q₁ … Q_H, K₁ … K_G, V₁ … V_G = x W_qkvᵀ + b_qkv, cut into heads
        headₕ = softmax(Qₕ Kᵀ / √d) V, over the positions up to the query's own
        y = [head₁; …; head_H] W_outputᵀ + b_output

    G is `kv_heads`. Usually G = H, and each head has its own K and V. With a smaller G, groups of
    H / G heads share them (grouped-query attention). Before they meet, each Q and K may go
    through a norm, which keeps their dot products small, and be turned by `rotary`.
    `window` and `scale` are those of `Attention`.

    Shapes: x (B, T, D) -> y (B, T, D); W_qkv ((H + 2G) d, D); W_output (D, H d). The size d of a
    head is D / H, unless it is given.
    Gradients: those of the parts, from the last to the first.

    Three more inputs are optional. `mask` hides keys, as in `Attention`, and `positions` (B, T)
    replaces 0 … T − 1. With the two, one row can hold several texts that do not see each other.
    `past` has the keys and values of earlier tokens, when generating. It has no backward pass.
    """

    def __init__(
        self,
        size: int,
        heads: int,
        rng: Rng = None,
        *,
        kv_heads: int | None = None,
        head_size: int | None = None,
        bias: bool = True,
        output_bias: bool | None = None,
        query_norm: Layer | None = None,
        key_norm: Layer | None = None,
        rotary: RotaryPositions | None = None,
        window: int | None = None,
        scale: float | None = None,
    ) -> None:
        self.heads, self.kv_heads = heads, kv_heads or heads
        self.head_size = checked_head_size(size, heads, self.kv_heads, head_size, bool(rotary))
        self.qkv = Linear(size, (heads + 2 * self.kv_heads) * self.head_size, rng, bias=bias)
        self.query_norm, self.key_norm, self.rotary = query_norm, key_norm, rotary
        self.attention = Attention(causal=True, window=window, scale=scale)
        output_bias = bias if output_bias is None else output_bias
        self.output = Linear(heads * self.head_size, size, rng, bias=output_bias)

    def forward(
        self,
        x: Floats,
        past: Past | None = None,
        mask: Mask | None = None,
        positions: Ids | None = None,
    ) -> tuple[Floats, SelfAttentionCache]:
        qkv, qkv_cache = self.qkv.forward(x)
        ends = [self.heads, self.heads + self.kv_heads]
        queries, keys, values = np.split(self._split_heads(qkv), ends, axis=1)
        start = start_of(past, positions)
        queries, query_cache = self._prepare(queries, self.query_norm, start)
        keys, key_cache = self._prepare(keys, self.key_norm, start)
        if self.rotary:
            values = values.copy()  # A view would keep all of qkv until the backward pass.
        context, attention_cache = self._attend(queries, keys, values, past, mask)
        y, output_cache = self.output.forward(self._join_heads(context))
        return y, SelfAttentionCache(
            qkv_cache, query_cache, key_cache, attention_cache, output_cache
        )

    def backward(self, dy: Floats, cache: SelfAttentionCache, grads: Gradients) -> Floats:
        d_context = self._split_heads(self.output.backward(dy, cache.output, grads))
        d_queries, d_keys, d_values = self.attention.backward(d_context, cache.attention, grads)
        d_queries = self._prepare_backward(d_queries, self.query_norm, cache.queries, grads)
        d_keys = self._prepare_backward(d_keys, self.key_norm, cache.keys, grads)
        d_qkv = self._join_heads(d_queries, d_keys, d_values)
        return self.qkv.backward(d_qkv, cache.qkv, grads)

    def activations(self, cache: SelfAttentionCache) -> dict[str, Floats]:
        return {"attention": cache.attention.weights[0]}

    def _prepare(self, x: Floats, norm: Layer | None, start: int | Ids) -> tuple[Floats, Cache]:
        """rotary(norm(x)), for the queries or the keys."""
        x, norm_cache = norm.forward(x) if norm else (x, None)
        x, rotation = self.rotary.forward(x, start) if self.rotary else (x, None)
        return x, (norm_cache, rotation)

    def _prepare_backward(
        self, dy: Floats, norm: Layer | None, cache: Cache, grads: Gradients
    ) -> Floats:
        norm_cache, rotation = cache
        dy = self.rotary.backward(dy, rotation, grads) if self.rotary else dy
        return norm.backward(dy, norm_cache, grads) if norm else dy

    def _attend(
        self, queries: Floats, keys: Floats, values: Floats, past: Past | None, mask: Mask | None
    ) -> tuple[Floats, Cache]:
        """Texts that have a past may differ in length, so each attends to its own keys alone."""
        stored = past.append(keys, values) if past else []
        if past is None or not any(past.lengths):
            return self.attention.forward(queries, keys, values, mask)
        if mask is not None:
            raise InputError("a mask cannot be used with a key-value cache")
        contexts = [
            self.attention.forward(q[None], k[None], v[None])[0]
            for q, (k, v) in zip(queries, stored, strict=True)
        ]
        return np.concatenate(contexts), None

    def _split_heads(self, x: Floats) -> Floats:
        """(B, T, heads × d) -> (B, heads, T, d)."""
        return x.reshape(*x.shape[:2], -1, self.head_size).swapaxes(1, 2)

    def _join_heads(self, *parts: Floats) -> Floats:
        """Arrays (B, heads, T, d) -> one array (B, T, all their heads × d)."""
        joined = np.concatenate([part.swapaxes(1, 2) for part in parts], axis=2)
        return joined.reshape(*joined.shape[:2], -1)


def start_of(past: Past | None, positions: Ids | None) -> int | Ids:
    """Where the tokens are, in the form that `RotaryPositions` and `LearnedPositions` take."""
    if positions is not None:
        return positions
    return past.start if past else 0


def checked_head_size(
    size: int, heads: int, kv_heads: int, head_size: int | None, is_rotary: bool
) -> int:
    """The size of a head. Sizes that do not fit together are refused."""
    if heads < 1 or (head_size is None and size % heads):
        raise SettingsError(
            f"{option('heads', heads)} must divide the width of the model, which is {size}"
        )
    if kv_heads < 1 or heads % kv_heads:
        raise SettingsError(f"{option('kv_heads', kv_heads)} must divide {option('heads', heads)}")
    head_size = head_size or size // heads
    if is_rotary and head_size % 2:
        raise SettingsError(
            f"rotary positions need heads of an even size, and these have size {head_size}: "
            f"change {option('heads')} or the width"
        )
    return head_size
