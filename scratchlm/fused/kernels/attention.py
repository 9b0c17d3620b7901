"""The loops of self-attention. The equations are in `nn/layers/attention.py`.

Causal attention takes one head's queries a block at a time, so their weights stay in the cache
from the first product to the last. The backward pass computes those weights again.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numba import carray

from scratchlm._support.arrays import Floats, Mask
from scratchlm._support.jit import inline
from scratchlm.fused.kernels.blocked import NOTHING, ROOM, Rows, factor_of, multiply, rows_of
from scratchlm.fused.kernels.packing import Factor
from scratchlm.fused.kernels.scalar import ONE, ZERO, pointer_to
from scratchlm.fused.kernels.softmax import exponentiate
from scratchlm.fused.kernels.thread_pool import shared

Heads: TypeAlias = tuple[int, int, int, int, int]
"""An array (B, heads, T, d) of float32 with contiguous rows: its address, three strides, and d."""


class Sizes(NamedTuple):
    """`group` query heads share each of the `kv_heads`. Their blocks are dealt out into `parts`."""

    batch: int
    kv_heads: int
    group: int
    parts: int
    queries: int
    keys: int
    block: int
    window: int


@shared
def attend(
    function: int,
    sizes: Sizes,
    scale: np.float32,
    mask: Mask,
    arrays: tuple[Heads, Heads, Heads, Heads],
    gradients: tuple[Heads, Heads, Heads],
    start: int,
    end: int,
) -> None:
    """With arrays = (Q, K, V, context), write the context. `function` is for `multiply`.

    If the `gradients` (dQ, dK, dV) have addresses, the last array is d_context instead. dQ is
    written, and each part writes a dK and a dV of its own, in (parts × B, kv_heads, T, d).
    An item is one part of one key head of one text. The mask (B, H, T_q, T_k) may be empty, and
    each of its first three axes may have the length 1.
    """
    (q, k, v, context), (dq, dk, dv) = arrays, gradients
    batch, kv_heads, group, parts, n_queries, n_keys, block, window = sizes
    room, scratch = np.empty(ROOM, np.float32), np.empty((2, block * n_keys), np.float32)
    for item in range(start, end):
        text, key_head, part = item // (kv_heads * parts), item // parts % kv_heads, item % parts
        own = part * batch + text
        for key in range(n_keys if dq[0] else 0):
            _vector(dk, own, key_head, key)[:] = 0
            _vector(dv, own, key_head, key)[:] = 0
        for unit in range(part, group * -(-n_queries // block), parts):
            head, top = key_head * group + unit % group, unit // group * block
            height, position = min(block, n_queries - top), n_keys - n_queries + top
            first = _first_key(
                mask, text, head, top, height, max(position + 1 - window, 0), position
            )
            width = position + height - first
            queries, outer = (
                _rows(q, text, head, top, height),
                _rows(context, text, head, top, height),
            )
            keys, values = (
                _rows(k, text, key_head, first, width),
                _rows(v, text, key_head, first, width),
            )

            weights = scratch[0, : height * width].reshape(height, width)
            multiply(function, room, _turned(queries), _turned(keys), NOTHING, rows_of(weights))
            for i in range(height):
                seen = max(position + i + 1 - window - first, 0), position + i + 1 - first
                _softmax(weights[i], seen, _mask_row(mask, text, head, top + i)[first:], scale)
            if not dq[0]:
                multiply(function, room, factor_of(weights.T), values, NOTHING, _result(outer))
                continue

            d_values = _result(_rows(dv, own, key_head, first, width))
            multiply(function, room, factor_of(weights), outer, d_values, d_values)
            d_scores = scratch[1, : height * width].reshape(height, width)
            multiply(function, room, _turned(outer), _turned(values), NOTHING, rows_of(d_scores))
            for i in range(height):
                _softmax_backward(d_scores[i], weights[i], scale)
            d_queries = _result(_rows(dq, text, head, top, height))
            multiply(function, room, factor_of(d_scores.T), keys, NOTHING, d_queries)
            d_keys = _result(_rows(dk, own, key_head, first, width))
            multiply(function, room, factor_of(d_scores), queries, d_keys, d_keys)


@inline
def _rows(x: Heads, text: int, head: int, top: int, height: int) -> Factor:
    """x[text, head, top : top + height] as the right factor, or its transpose as the left one."""
    return x[0] + 4 * (text * x[1] + head * x[2] + top * x[3]), height, x[4], x[3], 1, 4


@inline
def _vector(x: Heads, text: int, head: int, position: int) -> Floats:
    return carray(pointer_to(_rows(x, text, head, position, 1)[0]), x[4])


@inline
def _turned(x: Factor) -> Factor:
    return x[0], x[2], x[1], x[4], x[3], x[5]


@inline
def _result(x: Factor) -> Rows:
    return x[0], x[3]


@inline
def _mask_row(mask: Mask, text: int, head: int, query: int) -> Mask:
    return mask[
        min(text, len(mask) - 1), min(head, mask.shape[1] - 1), min(query, mask.shape[2] - 1)
    ]


@inline
def _first_key(mask: Mask, text: int, head: int, top: int, height: int, low: int, high: int) -> int:
    """The first key from `low` to `high` that one of a block's queries sees, or `high`."""
    for query in range(top, top + height):
        row, key = _mask_row(mask, text, head, query), low
        while key < min(high, len(row)) and not row[key]:
            key += 1
        high = key
    return high


@inline
def _softmax(row: Floats, seen: tuple[int, int], visible: Mask, scale: np.float32) -> None:
    """softmax(scale × row) over the range `seen`, where `visible` is true or is empty."""
    row[: seen[0]] = -np.inf
    row[seen[1] :] = -np.inf
    count = 0 if len(visible) else 1
    scores, visible = row[seen[0] : seen[1]], visible[seen[0] : seen[1]]
    for j in range(len(visible)):
        scores[j] = scores[j] if visible[j] else -np.inf
        count += visible[j]
    share = ONE / exponentiate(row, scale)[1]
    for j in range(len(row)):
        row[j] = row[j] * share if count else ZERO


@inline
def _softmax_backward(d_row: Floats, row: Floats, scale: np.float32) -> None:
    mean = ZERO
    for j in range(len(row)):
        mean += row[j] * d_row[j]
    for j in range(len(row)):
        d_row[j] = scale * row[j] * (d_row[j] - mean)


@shared
def rotate(x: Heads, heads: int, cos: Floats, sin: Floats, y: Heads, start: int, end: int) -> None:
    """Turn the first R entries of each vector of x, and copy the rest. An item is one vector.

    Shapes: x and y (B, heads, T, d); cos and sin (B or 1, T, R/2).
    """
    _, steps, half = cos.shape
    for item in range(start, end):
        n, t, h = item // (steps * heads), item // heads % steps, item % heads
        given, turned = _vector(x, n, h, t), _vector(y, n, h, t)
        c, s = cos[n % len(cos), t], sin[n % len(cos), t]
        a, b, first, second = given[:half], given[half:], turned[:half], turned[half:]
        for i in range(half):
            first[i], second[i] = a[i] * c[i] - b[i] * s[i], a[i] * s[i] + b[i] * c[i]
        rest, copy = given[2 * half :], turned[2 * half :]
        for i in range(len(rest)):
            copy[i] = rest[i]
