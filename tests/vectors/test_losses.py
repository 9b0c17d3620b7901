import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm.errors import InputError
from scratchlm.nn import Gradients, check_gradients
from scratchlm.vectors import CBOW, NegativeSampling, SkipGram

sizes = st.integers(1, 4)
cases = given(words=st.integers(2, 6), size=sizes, batch=sizes, k=sizes, seed=st.integers(0, 99))


def spread(layer):
    """Weights large enough that the sigmoids are far from linear."""
    for parameter in layer.parameters().values():
        parameter.value *= 15
    return layer


def log_sigmoid(x):
    return -math.log(1 + math.exp(-x))


@cases
def test_negative_sampling_gradients(words, size, batch, k, seed):
    rng = np.random.default_rng(seed)
    layer = spread(NegativeSampling(words, size, rng))
    ids = rng.integers(words, size=(batch, 1 + k))
    assert check_gradients(layer, rng.normal(size=(batch, size)), ids[:, 0], ids[:, 1:])


@cases
def test_skipgram_gradients(words, size, batch, k, seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(words, size=(batch, 2 + k))
    assert check_gradients(spread(SkipGram(words, size, rng)), ids[:, 0], ids[:, 1], ids[:, 2:])


@cases
def test_cbow_gradients(words, size, batch, k, seed):
    rng = np.random.default_rng(seed)
    ids, mask = rng.integers(words, size=(batch, 4 + k)), rng.random((batch, 3)) < 0.7
    assert check_gradients(spread(CBOW(words, size, rng)), ids[:, :3], ids[:, 3], ids[:, 4:], mask)


def test_skipgram_loss_is_the_formula_less_negatives_that_are_the_target():
    layer = spread(SkipGram(5, 3, np.random.default_rng(0)))
    v, u = layer.embedding.weight.value, layer.output.weight.value
    expected = -log_sigmoid(u[2] @ v[1]) - log_sigmoid(-u[3] @ v[1]) - log_sigmoid(-u[4] @ v[1])
    assert layer.forward([1], [2], [[3, 2, 4]])[0] == pytest.approx(expected, rel=1e-5)


def test_cbow_loss_is_the_formula_over_the_words_that_the_mask_keeps():
    layer = spread(CBOW(5, 3, np.random.default_rng(0)))
    v, u = layer.embedding.weight.value, layer.output.weight.value
    h = (v[0] + v[4]) / 2
    expected = pytest.approx(-log_sigmoid(u[2] @ h) - log_sigmoid(-u[3] @ h), rel=1e-5)
    assert layer.forward([[0, 4]], [2], [[3]])[0] == expected
    assert layer.forward([[0, -1, 4]], [2], [[3]], [[True, False, True]])[0] == expected


def test_huge_scores_stay_finite_and_float32():
    layer = NegativeSampling(2, 1)
    layer.weight.value[:] = [[-100], [100]]
    loss, cache = layer.forward(np.array([[10]], np.float32), [0], [[1]])
    dh = layer.backward(1.0, cache, Gradients())
    assert_allclose([loss, dh[0, 0]], [2000, 200])
    assert loss.dtype == dh.dtype == np.float32


@pytest.mark.parametrize(
    "layer, inputs",
    [
        (SkipGram, ([1, 2], [1], [[0], [0]])),
        (SkipGram, ([1], [1], [0, 2])),
        (SkipGram, ([1], [1], [[3]])),
        (CBOW, ([1, 2], [1], [[0]])),
        (CBOW, ([[1, 2]], [1], [[0]], [[True]])),
    ],
)
def test_wrong_shapes_and_ids_are_refused(layer, inputs):
    with pytest.raises(InputError, match=r"shape|out of range"):
        layer(3, 2).forward(*inputs)
