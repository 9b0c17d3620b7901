"""The fused twin of `decode`'s loop, for a recurrent model that samples from all its words.

Each token reads every weight once, and little else takes time. So the loop is one kernel, in which
two threads share the reading. It draws the tokens that `decode` would, but for rounding.

With few words, as with characters, the first layer's x W_ihᵀ + b is a row of E W_ihᵀ + b. That
table is made once, and no token then reads those weights.
"""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, State
from scratchlm._support.jit import inline, kernel
from scratchlm.errors import InputError
from scratchlm.fused.kernels import gru, jobs, lstm, rnn
from scratchlm.fused.kernels.packed import multiply, pack, product_buffer
from scratchlm.fused.kernels.softmax import exponentiate
from scratchlm.fused.kernels.thread_pool import share, work_queue
from scratchlm.inference.kernels import draw
from scratchlm.nn.layers.embedding import Embedding
from scratchlm.nn.layers.linear import Linear
from scratchlm.nn.layers.stack import Stack
from scratchlm.nn.losses.softmax_head import SoftmaxHead
from scratchlm.nn.parameter import Parameter

MOST_LAYERS = 4
_TOKENS_AT_ONCE = 256
"""Ctrl-C takes effect only between the calls of a kernel."""


class Product(NamedTuple):
    """out = x weightᵀ + bias, on contiguous arrays of one dtype. x and out have one row."""

    weight: Floats
    x: Floats
    bias: Floats
    out: Floats


class Weights(NamedTuple):
    """The layers of a recurrent language model, from first to last."""

    embedding: Embedding
    rnn: Stack
    projection: Linear | None
    output: SoftmaxHead


def sample(
    model: Weights,
    state: State,
    total: int,
    temperature: float,
    banned: list[int],
    rng: np.random.Generator,
) -> list[int] | None:
    """`total` tokens from a batch of one state, or None if a logit is not finite."""
    table, cells = model.embedding.weight.value, [layer.cell for layer in model.rnn.layers]
    dtype, (width, hidden) = table.dtype, cells[0].weight_hh.value.shape

    def product(weight: Parameter, x: Floats, bias: Floats, out: Floats) -> Product:
        if weight.value.shape != (len(out), len(x)) or bias.shape != out.shape:
            raise InputError(f"a weight of shape {weight.value.shape} does not fit its neighbours")
        matrix = np.require(weight.value, dtype, ["C", "W"])
        return Product(matrix, x[None], bias.astype(dtype), out[None])

    # Each layer's arguments for its cell's `step` kernel, with T = B = 1.
    z, recurrent = (
        np.empty((len(cells), 1, 1, width), dtype),
        np.empty((len(cells), 1, width), dtype),
    )
    states = np.zeros((len(cells), 2, 2, 1, hidden), dtype)
    states[:, : cells[0].state_arrays, 0] = state[1]
    hs, looked_up = states[:, 0, 0, 0], np.empty(table.shape[1], dtype)
    features = np.array(state[0][0], dtype) if model.projection else hs[-1]

    bias = model.output.full_bias()
    bias[banned] = -np.inf
    in_order = [product(model.output.weight, features, bias, np.empty(len(bias), dtype))]
    for k, cell in enumerate(cells):
        x = hs[k - 1] if k else looked_up
        in_order.append(product(cell.weight_ih, x, cell.bias_ih.value, z[k, 0, 0]))
        in_order.append(product(cell.weight_hh, hs[k], cell.bias_hh.value, recurrent[k, 0]))
    if projection := model.projection:
        shift = projection.bias.value if projection.bias else np.zeros_like(features)
        in_order.append(product(projection.weight, hs[-1], shift, features))
    schedule = np.array([2] * len(cells) + [1 if projection else 0])
    if len(table) <= table.shape[1]:  # The new table is then no larger than the weights.
        first, schedule[0] = in_order.pop(1), 1
        table, looked_up = _for_every_word(first, table), first.out[0]

    # A tuple's length is part of its type, so padding it lets one compilation serve every model.
    padded = (*in_order, *[in_order[0]] * (2 * MOST_LAYERS + 2 - len(in_order)))
    inverse_temperature = dtype.type(1 / min(temperature, 1e30))
    arguments = padded, schedule, table, looked_up, z, recurrent, states, inverse_temperature
    ids: list[int] = []
    while count := min(total - len(ids), _TOKENS_AT_ONCE):
        queue = work_queue(sum(found.weight.size for found in in_order))
        if not _sample(queue, *arguments, rng.random(count), drawn := np.empty(count, np.int32)):
            return None
        ids += drawn.tolist()
    return ids


def _for_every_word(product: Product, table: Floats) -> Floats:
    """The product's result with each row of the table as x. BLAS would leave threads spinning."""
    panels = pack(product.weight.T)
    results = product_buffer(len(table), panels)
    multiply(work_queue(panels.size), np.ascontiguousarray(table), panels, results, 0)
    return results[:, : len(product.bias)] + product.bias


@kernel
def _sample(
    queue: Ids,
    in_order: tuple[Product, ...],
    schedule: Ids,
    table: Floats,
    looked_up: Floats,
    z: Floats,
    recurrent: Floats,
    states: Floats,
    inverse_temperature: np.floating,
    uniforms: Floats,
    drawn: Ids,
) -> bool:
    """A round of products is the logits, `schedule[k]` for layer k, and then any projection.

    The drawn word's row of the table goes to `looked_up`, which is the first layer's x or its z.
    """
    logits, (layers, arrays, _, _, hidden) = in_order[0].out[0], states.shape
    no_bias, mask = np.zeros(4 * hidden, z.dtype), np.ones((1, 1), np.bool_)
    for t in range(len(drawn)):
        # Numba would compile it again for literal numbers.
        done = _multiply_next(queue, in_order, np.int64(0), np.int64(1))
        if not exponentiate(logits, inverse_temperature)[1] >= 1:
            return False
        drawn[t] = draw(logits, uniforms[t])
        row = table[drawn[t]]
        for j in range(len(row)):
            looked_up[j] = row[j]
        for k in range(layers):
            done = _multiply_next(queue, in_order, done, schedule[k])
            if z.shape[3] == 4 * hidden:
                lstm.step(0, z[k], no_bias, recurrent[k], states[k], mask, 0, 1)
            elif z.shape[3] == 3 * hidden:
                gru.step(0, z[k], no_bias, recurrent[k], states[k], mask, 0, 1)
            else:
                rnn.step(0, z[k], no_bias, recurrent[k], states[k], mask, 0, 1)
            for i in range(arrays):
                for j in range(hidden):
                    states[k, i, 0, 0, j] = states[k, i, 1, 0, j]
        _multiply_next(queue, in_order, done, schedule[-1])
    return True


@kernel
def _multiply_next(
    queue: Ids, in_order: tuple[Product, ...], done: np.int64, count: np.int64
) -> np.int64:
    for k in range(done, done + count):
        weight, x, bias, out = in_order[k]
        _multiply(queue, weight, bias, x[0], out[0])
    return done + count


@kernel
def _multiply(queue: Ids, weight: Floats, bias: Floats, x: Floats, out: Floats) -> None:
    share(queue, jobs.bind(_some_rows, (weight, bias, x, out)), len(weight), weight.nbytes)


@inline
def _some_rows(weight: Floats, bias: Floats, x: Floats, out: Floats, start: int, end: int) -> None:
    """Rows `start` to `end` of out = weight x + bias.

    They go four at a time, from far apart. With rows this short, that keeps more fetches under way
    than the transformer's tile does, which reads neighbouring rows.
    """
    quarter, last = (end - start + 3) // 4, end - 1
    for a in range(start, start + quarter):
        b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        sum_a = sum_b = sum_c = sum_d = x.dtype.type(0)
        for j in range(len(x)):
            sum_a += weight[a, j] * x[j]
            sum_b += weight[b, j] * x[j]
            sum_c += weight[c, j] * x[j]
            sum_d += weight[d, j] * x[j]
        out[a], out[b] = sum_a + bias[a], sum_b + bias[b]
        out[c], out[d] = sum_c + bias[c], sum_d + bias[d]
