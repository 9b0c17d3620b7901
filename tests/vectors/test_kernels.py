import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm.nn import Gradients
from scratchlm.vectors import CBOW, SkipGram
from scratchlm.vectors.kernels.alias import alias_table, look_up
from scratchlm.vectors.kernels.descent import descend
from scratchlm.vectors.kernels.rows import zero_rows
from scratchlm.vectors.windows import Windows


def random_windows(rng, words, length, reach, negative):
    centres, reaches = np.arange(length), rng.integers(0, reach + 1, (2, length))
    starts, stops = (
        np.maximum(centres - reaches[0], 0),
        np.minimum(centres + reaches[1] + 1, length),
    )
    ids = rng.integers(words, size=(length, 1 + negative), dtype=np.int32)
    return Windows(ids[:, 0].copy(), starts, stops, ids[:, 1:].copy())


def fused(layer, windows, rates):
    """The kernel's (loss, predictions, v, u), starting from the layer's weights."""
    words, size = layer.embedding.weight.value.shape
    v, u = zero_rows(words, size), zero_rows(words, size)
    v["numbers"][:, :size] = layer.embedding.weight.value
    u["numbers"][:, :size] = layer.output.weight.value
    h = zero_rows((windows.stops - windows.starts).max() - 1, size)
    totals = descend(v, u, windows, rates, isinstance(layer, CBOW), h)
    assert not v["numbers"][:, size:].any() and not u["numbers"][:, size:].any()
    return *totals, v["numbers"][:, :size], u["numbers"][:, :size]


def readable(layer, windows, rates):
    """The same, from the layer's own forward and backward passes."""
    layer, total, predictions = layer.astype(np.float64), 0, 0
    v, u = layer.embedding.weight, layer.output.weight
    for t, (centre, start, stop, negatives) in enumerate(zip(*windows, strict=True)):
        around = np.delete(windows.words[start:stop], t - start)
        if m := len(around):
            if isinstance(layer, CBOW):
                inputs, v_factor = ([around], [centre], [negatives]), m
            else:
                inputs, v_factor = (around, [centre] * m, [negatives] * m), 1
            loss, cache = layer.forward(*inputs)
            layer.backward(1.0, cache, grads := Gradients())
            v.value -= rates[t] * v_factor * grads[v]
            u.value -= rates[t] * grads[u]
            total, predictions = total + loss, predictions + len(inputs[1])
    return total, predictions, v.value, u.value


@pytest.mark.parametrize("kind", [SkipGram, CBOW])
@given(
    words=st.integers(2, 30),
    size=st.sampled_from([1, 7, 16, 100, 112]),
    length=st.integers(1, 20),
    reach=st.integers(1, 8),
    negative=st.integers(1, 12),
    seed=st.integers(0, 99),
)
def test_the_kernel_descends_the_layers_gradient(kind, words, size, length, reach, negative, seed):
    rng = np.random.default_rng(seed)
    layer, windows = kind(words, size, rng), random_windows(rng, words, length, reach, negative)
    for parameter in layer.parameters().values():
        parameter.value *= 5
    rates = rng.choice(np.array([0, 0.01, 0.03], np.float32), length)
    for got, want in zip(
        fused(layer, windows, rates), readable(layer, windows, rates), strict=True
    ):
        assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_the_loss_keeps_growing_past_where_a_float32_would_freeze():
    layer, length, reach, negative = SkipGram(2, 1), 2000, 40, 100
    layer.embedding.weight.value[:] = 1
    layer.output.weight.value[:, 0] = 10, 10
    centres = np.arange(length)
    starts, stops = np.maximum(centres - reach, 0), np.minimum(centres + reach + 1, length)
    ids = np.zeros(length, np.int32), np.ones((length, negative), np.int32)
    windows = Windows(ids[0], starts, stops, ids[1])
    loss, pairs, _, _ = fused(layer, windows, np.zeros(length, np.float32))
    assert loss > 2**27
    assert loss / pairs == pytest.approx(np.logaddexp(0, -10) + 100 * np.logaddexp(0, 10), rel=1e-6)


@given(st.integers(1, 50), st.integers(1, 300))
def test_rows_are_whole_cache_lines(rows, size):
    matrix = zero_rows(rows, size)["numbers"]
    assert len(matrix) == rows and size <= matrix.shape[1] < size + 16
    assert matrix.ctypes.data % 64 == matrix.shape[1] * 4 % 64 == 0


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any))
def test_evenly_spread_points_fall_on_each_word_in_proportion(weights):
    p, n = np.array(weights) / sum(weights), 100_000
    points, words = np.append(np.arange(n) / n, np.nextafter(1, 0)), np.empty(n + 1, np.int32)
    look_up(points, *alias_table(p), words)
    shares = np.bincount(words, minlength=len(p)) / n
    assert_allclose(shares, p, atol=(len(p) + 2) / n)
    assert not shares[p == 0].any()
