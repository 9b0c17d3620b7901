"""Self-attention for new tokens of several texts, each with a key-value cache of its own.

The heads that share their keys are the rows of one product, so each key is read once for them all.
The keys are cut into chunks at fixed positions, so that any number of threads can share even one
token (flash decoding). For a query's scores s, chunk c gives

    m_c = maxₜ sₜ      z_c = Σₜ exp(sₜ − m_c)      o_c = Σₜ exp(sₜ − m_c) vₜ

and with a_c = exp(m_c − the largest m), the context is Σ_c a_c o_c / Σ_c a_c z_c.
"""

from typing import TypeAlias

import numpy as np
from numba import carray

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.float_tile import dot_products, weighted_sums
from scratchlm.fused.kernels.norms import Norm, normalize_rows
from scratchlm.fused.kernels.products import MISFIT, WORK_OF_A_NUMBER, share_coarsely
from scratchlm.fused.kernels.scalar import ZERO, exp, pointer_to
from scratchlm.fused.kernels.softmax import exponentiate

_CHUNK, _STEPS_IN_A_TILE, _STEPS_AT_ONCE = 128, 8, 64

Heads: TypeAlias = tuple[int, int, int, int, float, Norm, Norm]
"""H, G and d; the window, or 0; the scores' scale; the norms of the queries and of the keys."""


@kernel
def attend(queue: Ids, qkv: Floats, heads: Heads, texts: Ids, rotation: Floats) -> Floats:
    """The contexts. The new keys and values are added to the buffers, which must have room.

    A row of `texts` is the address of a buffer (2, G, capacity, d), its capacity, and its length.
    Shapes: qkv (B T, (H + 2G) d); rotation (2, B T, R/2), cos θ and sin θ -> (B T, H d).
    """
    count, groups, size = heads[:3]
    fits = qkv.shape[1] == (count + 2 * groups) * size and count % groups == 0
    if not fits or len(heads[5][0]) not in (0, size) or len(heads[6][0]) not in (0, size):
        raise ValueError(MISFIT)
    queries = np.empty(
        (len(texts), groups, len(qkv) // len(texts), count // groups, size), np.float32
    )
    context = np.zeros((len(qkv), count * size), np.float32)
    _prepare(queue, qkv, heads, texts, rotation, queries)
    for first in range(0, queries.shape[2], _STEPS_AT_ONCE):
        steps, chunks = min(queries.shape[2] - first, _STEPS_AT_ONCE), 0
        for b in range(len(texts)):
            chunks = max(chunks, -(-(texts[b, 2] + first + steps) // _CHUNK))
        parts = np.empty(
            (len(texts), groups, chunks, steps * count // groups, size + 2), np.float32
        )
        _attend(queue, queries, heads, texts, first, parts, context)
    return context


@inline
def _buffer(texts: Ids, b: int, heads: Heads) -> Floats:
    return carray(pointer_to(texts[b, 0]), (2, heads[1], texts[b, 1], heads[2]))


@inline
def _seen(position: int, heads: Heads) -> tuple[int, int]:
    """The keys that a query sees, as a range."""
    return max(position + 1 - heads[3], 0) if heads[3] else 0, position + 1


@inline
def _prepare(
    queue: Ids, qkv: Floats, heads: Heads, texts: Ids, rotation: Floats, queries: Floats
) -> None:
    job = jobs.bind(_prepare_tokens, (qkv, heads, texts, rotation, queries))
    share_coarsely(queue, job, len(qkv), WORK_OF_A_NUMBER * qkv.size)


@inline
def _prepare_tokens(
    qkv: Floats, heads: Heads, texts: Ids, rotation: Floats, queries: Floats, start: int, end: int
) -> None:
    """Normalize and turn each query and key, and put it in its place. Values are only copied."""
    (count, groups, size), each = heads[:3], queries.shape[3]
    normed = np.empty((count + groups, size), np.float32)
    for n in range(start, end):
        (b, t), given = divmod(n, queries.shape[2]), qkv[n].reshape(count + 2 * groups, size)
        buffer, position, cos, sin = (
            _buffer(texts, b, heads),
            texts[b, 2] + t,
            rotation[0, n],
            rotation[1, n],
        )
        normalize_rows(given[:count], heads[5], normed[:count])
        normalize_rows(given[count : count + groups], heads[6], normed[count:])
        for h in range(count + 2 * groups):
            x, half = (normed[h], len(cos)) if h < count + groups else (given[h], 0)
            kind, g = divmod(h - count, groups)
            y = queries[b, h // each, t, h % each] if h < count else buffer[kind, g, position]
            x_later, y_later = x[half:], y[half:]
            for i in range(size):
                y[i] = x[i]
            for i in range(half):
                y[i] = x[i] * cos[i] - x_later[i] * sin[i]
                y_later[i] = x[i] * sin[i] + x_later[i] * cos[i]


@inline
def _attend(
    queue: Ids,
    queries: Floats,
    heads: Heads,
    texts: Ids,
    first: int,
    parts: Floats,
    context: Floats,
) -> None:
    """`parts` has o, m and z for each chunk and query, from step `first` on."""
    batch, groups, chunks, rows, size = parts.shape
    steps, keys = rows // queries.shape[3], 0
    for b in range(batch):  # An array's `sum` would make Numba import SciPy, which takes 16 MB.
        keys += texts[b, 2] + first + 1 + steps // 2
    items = batch * groups * chunks * -(-steps // _STEPS_IN_A_TILE)
    job = jobs.bind(_read_chunks, (queries, heads, texts, first, parts))
    share_coarsely(queue, job, items, 8 * groups * rows * size * keys)
    job = jobs.bind(_join_chunks, (queries, heads, texts, first, parts, context))
    share_coarsely(queue, job, batch * steps, 2 * parts.size)


@inline
def _read_chunks(
    queries: Floats, heads: Heads, texts: Ids, first: int, parts: Floats, start: int, end: int
) -> None:
    (_, groups, chunks, rows, _), (each, size) = parts.shape, queries.shape[3:]
    tiles = -(-rows // (each * _STEPS_IN_A_TILE))
    scores = np.empty((each * _STEPS_IN_A_TILE, _CHUNK), np.float32)
    for item in range(start, end):
        b, g = divmod(item // (tiles * chunks), groups)
        chunk, tile = divmod(item % (tiles * chunks), tiles)
        step = tile * _STEPS_IN_A_TILE
        steps, position = min(rows // each - step, _STEPS_IN_A_TILE), texts[b, 2] + first + step
        low = max(_seen(position, heads)[0], chunk * _CHUNK)
        high = min(position + steps, (chunk + 1) * _CHUNK)
        if low >= high:
            continue
        buffer, weights = _buffer(texts, b, heads), scores[: steps * each, : high - low]
        out = parts[b, g, chunk, step * each : (step + steps) * each]
        some = queries[b, g, first + step : first + step + steps].reshape(steps * each, size)
        dot_products(some, buffer[0, g, low:high], weights)
        for i in range(len(weights)):
            oldest, last = _seen(position + i // each, heads)
            left, right, row = max(oldest - low, 0), max(min(last, high) - low, 0), scores[i]
            if left < right:
                out[i, size], out[i, size + 1] = exponentiate(row[left:right], np.float32(heads[4]))
            row[:left], row[right : high - low] = ZERO, ZERO
        weighted_sums(weights, buffer[1, g, low:high], out[:, :size])


@inline
def _join_chunks(
    queries: Floats,
    heads: Heads,
    texts: Ids,
    first: int,
    parts: Floats,
    context: Floats,
    start: int,
    end: int,
) -> None:
    all_steps, each, size = queries.shape[2:]
    for item in range(start, end):
        b, t = divmod(item, parts.shape[3] // each)
        oldest, last = _seen(texts[b, 2] + first + t, heads)
        for h in range(heads[0]):
            found = parts[b, h // each, oldest // _CHUNK : -(-last // _CHUNK)]
            row, y = t * each + h % each, context[b * all_steps + first + t, h * size :]
            highest, total = found[0, row, size], ZERO
            for c in range(len(found)):
                highest = max(highest, found[c, row, size])
            for c in range(len(found)):
                part = found[c, row]
                weight = exp(np.float32(heads[4]) * (part[size] - highest))
                total += weight * part[size + 1]
                for i in range(size):
                    y[i] += weight * part[i]
            for i in range(size):
                y[i] /= total
