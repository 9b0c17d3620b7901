"""New tokens of several texts through all the `TransformerBlock`s: one step, or a prompt.

The weights push Python's own data out of the cache, so for a single token even one call for each
block would take a fifth of the time. For many, the threads also share the work between products.
"""

from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.fused.kernels import jobs
from scratchlm.fused.kernels.activations import gelu, swiglu
from scratchlm.fused.kernels.cached_attention import Heads, attend
from scratchlm.fused.kernels.norms import Norm, normalize_rows
from scratchlm.fused.kernels.products import MISFIT, WORK_OF_A_NUMBER, Weights, product
from scratchlm.fused.kernels.thread_pool import share

Parts: TypeAlias = tuple[Norm, Weights, Heads, Weights, Norm, Weights, bool, Weights]
"""A block's layers in order. The flag says that the activation is SwiGLU, and not GELU."""

ROOM_FOR_PARTS = 256
"""How many int64s `save_parts` may write."""


@kernel
def save_parts(parts: Parts, row: Ids) -> None:
    """Write where a block's arrays are. The caller must keep them alive."""
    jobs.save(parts, row)


@kernel
def run_blocks(
    queue: Ids, x: Floats, texts: Ids, rotation: Floats, like: Parts, table: Ids
) -> Floats:
    """The last block's output. Each has a row of the table, with parts of the same type as `like`.

    `attend` explains `texts` and `rotation`. Shapes: x (B T, D) -> (B T, D).
    """
    for layer in range(len(table)):
        x = _block(queue, x, texts, rotation, jobs.restore(like, table[layer]))
        for b in range(len(texts)):  # The next layer's buffer follows this one's.
            texts[b, 0] += 2 * like[2][1] * texts[b, 1] * like[2][2] * x.itemsize
    return x


@inline
def _block(queue: Ids, stream: Floats, texts: Ids, rotation: Floats, parts: Parts) -> Floats:
    attention_norm, qkv, heads, output, feed_forward_norm, up, is_gated, down = parts
    normed = np.empty_like(stream)
    _add_and_normalize(queue, stream, stream[:0], attention_norm, normed)
    context = attend(queue, product(queue, qkv, normed), heads, texts, rotation)
    h = product(queue, output, context)
    _add_and_normalize(queue, h, stream, feed_forward_norm, normed)
    inner = product(queue, up, normed)
    active = np.empty((len(h), inner.shape[1] // (1 + is_gated)), np.float32)
    _activate(queue, inner, active)
    y = product(queue, down, active)
    _add_and_normalize(queue, y, h, attention_norm, normed[:0])
    return y


@inline
def _add_and_normalize(queue: Ids, x: Floats, more: Floats, norm: Norm, y: Floats) -> None:
    """x += more, and then y = norm(x). Either step is left out if its array has no rows."""
    if x.shape[1] != y.shape[1] or (len(y) and len(norm[0]) != x.shape[1]):
        raise ValueError(MISFIT)
    share(queue, jobs.bind(_some_sums, (x, more, norm, y)), len(x), WORK_OF_A_NUMBER * x.size)


@inline
def _some_sums(x: Floats, more: Floats, norm: Norm, y: Floats, start: int, end: int) -> None:
    for n in range(start, min(end, len(more))):
        total, added = x[n], more[n]
        for i in range(len(total)):
            total[i] += added[i]
    if len(y):
        normalize_rows(x[start:end], norm, y[start:end])


@inline
def _activate(queue: Ids, x: Floats, y: Floats) -> None:
    share(queue, jobs.bind(_some_activations, (x, y)), len(x), WORK_OF_A_NUMBER * x.size)


@inline
def _some_activations(x: Floats, y: Floats, start: int, end: int) -> None:
    if x.shape == y.shape:
        for n in range(start, end):
            gelu(x[n], y[n])
    else:
        swiglu(x[start:end].reshape(end - start, 2, y.shape[1]), y[start:end])
