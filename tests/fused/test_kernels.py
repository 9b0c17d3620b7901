"""Each fused kernel, against its plain NumPy twin, in both precisions and at awkward sizes."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import nn
from scratchlm._support.jit import OPTIONS
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.kernels import packed, scalar
from scratchlm.fused.kernels.thread_pool import work_queue
from scratchlm.fused.kernels.updates import scatter_add
from scratchlm.fused.lookup import Lookup
from scratchlm.fused.summing import add_product, column_sums
from tests.nn.strategies import assert_all_close, dtypes, random_like, rngs, run, sizes

awkward = st.integers(1, 70)


@numba.njit(**OPTIONS)
def each_function(x):
    out = np.empty((3, len(x)), x.dtype)
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = scalar.exp(x[i]), scalar.sigmoid(x[i]), scalar.tanh(x[i])
    return out


def test_the_polynomial_is_close_and_keeps_nan():
    x = np.linspace(-60, 60, 20_001, dtype=np.float32)
    exp, sigmoid, tanh = each_function(x)
    assert_allclose(exp, np.exp(x.astype(float)), rtol=5e-6)
    assert_allclose(sigmoid, nn.Sigmoid().forward(x.astype(float))[0], rtol=5e-6)
    assert_allclose(tanh, np.tanh(x.astype(float)), atol=3e-7)
    extremes = each_function(np.float32([-np.inf, 1e30, np.nan] * 20))[1:, -3:]
    assert_allclose(extremes, [[0, 1, np.nan], [-1, 1, np.nan]], atol=1e-20)


@pytest.mark.parametrize("depths", [awkward, st.integers(511, 1600)], ids=["shallow", "deep"])
@given(st.data(), st.integers(1, 20), st.integers(1, 140), st.sampled_from("CF"), dtypes, rngs)
def test_packed_product(depths, data, m, n, order, dtype, rng):
    k = data.draw(depths)
    a, b = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=(k, n)).astype(dtype, order)
    panels = packed.pack(b)
    even, odd = np.full((2, *packed.product_buffer(m, panels).shape), np.nan, dtype)
    packed.multiply(work_queue(0), a, panels, even, 0)
    packed.multiply(work_queue(0), a, panels, odd, 1)
    assert_all_close([even[:, :n]], [a @ b], dtype)
    assert np.array_equal(even, odd)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@given(sizes, st.integers(1, 14), sizes, awkward, dtypes, rngs)
def test_time_loops(kind, steps, batch, size, hidden, dtype, rng):
    layer = kind(size, hidden, rng).astype(dtype)
    twin, xs = nn.Recurrent(layer.cell), rng.normal(size=(steps, batch, size)).astype(dtype)
    inputs = xs, random_like(layer.initial_state(batch), rng), rng.random((steps, batch)) < 0.8
    assert_all_close(run(layer, inputs)[0], run(twin, inputs)[0], dtype)
    for rows in (slice(None), slice(1)):  # A batch of one has a kernel of its own.
        x, state = xs[0, rows], tuple(array[rows] for array in inputs[1])
        assert_all_close(layer.step(x, state), twin.step(x, state), dtype)


@given(sizes, st.integers(1, 9), awkward, awkward, st.floats(0, 1), st.booleans(), dtypes, rngs)
def test_a_lookup_with_dropout(steps, batch, size, outputs, p, one_mask, dtype, rng):
    table, weight = (rng.normal(size=(n, size)).astype(dtype) for n in (5, outputs))
    ids = rng.integers(5, size=(steps, batch))
    dropped = rng.random((batch, size) if one_mask else (steps, batch, size)) < p
    lookup, x = Lookup(table, ids, dropped), table[ids] * ~dropped
    dz, d_table = rng.normal(size=(steps, batch, outputs)).astype(dtype), np.zeros_like(table)
    np.add.at(d_table, ids, dz @ weight * ~dropped)
    dz, z = dz.reshape(-1, outputs), x @ weight.T
    looked_up, projected = lookup.project(weight)
    fused = [looked_up, *projected.backward(dz, weight)]
    assert_all_close(fused, [z, d_table, dz.T @ x.reshape(-1, size), dz.sum(axis=0)], dtype)


@given(sizes, awkward, st.floats(0, 0.999), st.integers(0, 10**6), dtypes)
def test_dropout_has_the_same_mask_and_leaves_the_generator_alike(batch, size, p, seed, dtype):
    x, results = np.random.default_rng(seed).normal(size=(size, batch)).astype(dtype).T, []
    for kind in (FusedDropout, nn.Dropout):
        rng = np.random.default_rng(seed)
        draws = [run(kind(p), [part, rng])[0] for part in (x, x[0], x)]
        results.append([draws, rng.random()])
    np.testing.assert_equal(*results)


@given(awkward, sizes, awkward, st.sampled_from([1, 300]), dtypes, rngs)
def test_softmax_with_its_loss(rows, size, words, spread, dtype, rng):
    layer, linear = (
        nn.fuse(nn.SoftmaxOutput(size, words, rng).astype(dtype)),
        nn.Linear(size, words),
    )
    layer.bias.value[...] = rng.normal(size=words)
    linear.weight, linear.bias = layer.weight, layer.bias
    x = spread * rng.normal(size=(rows, size)).astype(dtype)
    targets, mask = rng.integers(words, size=rows), rng.random(rows) < 0.8

    twin, loss_layer = (
        nn.Sequential(linear=linear, softmax=nn.LogSoftmax()),
        nn.NegativeLogLikelihood(),
    )
    log_probs, _ = twin.forward(x)
    (loss, d_log_probs), _ = run(loss_layer, [log_probs, targets, mask], dtype(0.7))
    _, *gradients = run(twin, [x], d_log_probs)[0]
    fused_loss, *fused_gradients = run(layer, [x, targets, mask], dtype(0.7))[0]
    assert_all_close([dtype(fused_loss), *fused_gradients], [loss, *gradients], dtype)
    scores = layer.score(x, targets).astype(dtype)
    assert_all_close(
        [layer.log_probs(x), scores], [log_probs, log_probs[range(rows), targets]], dtype
    )


@given(sizes, sizes, awkward, st.booleans(), dtypes, rngs)
def test_masked_softmax(batch, queries, keys, causal, dtype, rng):
    inputs = [3 * rng.normal(size=(batch, n, 5)).astype(dtype) for n in (queries, keys, keys)]
    inputs.append(rng.random((batch, queries, keys)) < rng.random())
    fused, plain = nn.FusedAttention(causal=causal), nn.Attention(causal=causal)
    assert_all_close(run(fused, inputs)[0], run(plain, inputs)[0], dtype)


@given(sizes, st.integers(1, 3), st.integers(1, 150), st.integers(2, 4), st.booleans(), rngs)
def test_causal_attention_with_each_shape_of_mask(batch, group, steps, axes, packed_texts, rng):
    shapes = [(batch, 2 * group, steps, 5), (batch, 2, steps, 5), (batch, 2, steps, 19)]
    inputs = [rng.normal(size=shape).astype("f", rng.choice(["C", "F"])) for shape in shapes]
    mask = rng.random((batch, 2 * group, steps, steps)) < rng.random()
    if packed_texts:  # Whole blocks of keys are then hidden.
        text = np.sort(rng.integers(3, size=steps))
        mask[...] = text[:, None] == text
    inputs.append(mask[(slice(None), *[-1] * (4 - axes))])
    fused, plain = nn.FusedAttention(causal=True), nn.Attention(causal=True)
    assert_all_close(run(fused, inputs)[0], run(plain, inputs)[0], np.float32)


@given(awkward, st.integers(1, 200), awkward, dtypes, rngs)
def test_sums_of_columns_and_of_products(m, n, k, dtype, rng):
    a, b, first = (rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, n), (m, n)])
    parameter, grads, kept = nn.Parameter(first), nn.Gradients(), first.copy()
    grads.add(parameter, first)
    for _ in range(2):
        add_product(grads, parameter, a, b)
    assert_all_close([grads[parameter], column_sums(b)], [kept + 2 * a @ b, b.sum(axis=0)], dtype)
    assert np.array_equal(first, kept)


@given(awkward, awkward, sizes, dtypes, rngs)
def test_scatter_add(rows, width, words, dtype, rng):
    ids, gradient = rng.integers(words, size=rows, dtype=np.int32), rng.normal(size=(rows, width))
    fused, plain = np.ones((2, words, width), dtype)
    scatter_add(fused, ids, gradient.astype(dtype))
    np.add.at(plain, ids, gradient)
    assert_all_close([fused], [plain], dtype)


def test_a_nan_reaches_the_loss():
    for place in (0, 20, 39):
        layer = nn.fuse(nn.SoftmaxOutput(2, 40))
        layer.bias.value[place] = np.nan
        assert np.isnan(layer.forward(np.ones((1, 2)), [5])[0])


@pytest.mark.parametrize("features", ["", "+avx512f"], ids=["a generic CPU", "AVX-512's tile"])
def test_other_processors(features, tmp_path):
    """LLVM splits a vector that is too wide, so any machine can check any tile's shape."""
    program = f"""
import numba
import numpy as np
numba.config.CPU_FEATURES = "{features}"  # For our own choice of tile, and not for the compiler.
from scratchlm.fused.kernels import registers
numba.config.CPU_FEATURES = ""
from scratchlm import nn
from scratchlm.fused import matmul
from scratchlm.nn import bfloat16
from tests.nn.strategies import assert_all_close, run
a, b = np.random.rand(7, 41).astype("f"), np.random.rand(41, 70).astype("f")
with matmul.precision("bfloat16"):
    assert_all_close([matmul.matmul(a, b)], [bfloat16.matmul(a, b)], np.float32)
for batch, hidden in [(1, 1), (7, 17), (11, 130)]:
    layer = nn.LSTM(3, hidden)
    inputs = np.random.rand(3, batch, 3).astype("f"), layer.initial_state(batch)
    assert_all_close(run(layer, inputs)[0], run(nn.Recurrent(layer.cell), inputs)[0], np.float32)
"""
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    environment = {**os.environ, **variables, "NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
