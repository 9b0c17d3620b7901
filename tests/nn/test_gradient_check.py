"""The checker finds backward passes that are wrong on purpose, and says where."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from scratchlm import nn
from scratchlm.errors import InputError
from tests.nn.strategies import random_like, rngs

several = st.integers(2, 4)


class MissingTranspose(nn.Linear):
    def backward(self, dy, x, grads):
        super().backward(dy, x, grads)
        return dy @ self.weight.value.T


class Assigning(nn.Embedding):
    def backward(self, dy, ids, grads):
        d_weight = np.zeros_like(self.weight.value)
        d_weight[ids] = dy
        grads.add(self.weight, d_weight)


class Forgetful(nn.LSTMCell):
    def backward(self, d_state, cache, grads):
        return super().backward((d_state[0], 0 * d_state[1]), cache, grads)


class Spoiled(nn.Tanh):
    def __init__(self, spoil):
        self.spoil = spoil

    def backward(self, dy, y, grads):
        return self.spoil(super().backward(dy, y, grads))


@given(several, rngs)
def test_a_missing_transpose_in_a_square_layer(size, rng):
    report = nn.check_gradients(MissingTranspose(size, size, rng), rng.normal(size=(2, size)))
    assert (report.failed, bool(report)) == (["x"], False)


@given(several, rngs)
def test_assigning_to_a_repeated_id_in_a_large_table(size, rng):
    report = nn.check_gradients(Assigning(500, size, rng), np.array([7, 3, 7]), max_entries=20)
    assert report.failed == ["weight"]
    assert report.errors["weight"].index[0] == 7


@given(several, several, rngs)
def test_a_dropped_cell_gradient(inputs, hidden, rng):
    cell = Forgetful(inputs, hidden, rng)
    state = random_like(cell.initial_state(2), rng)
    report = nn.check_gradients(cell, rng.normal(size=(2, inputs)), state, max_entries=4)
    assert "state[1]" in report.failed


@pytest.mark.parametrize("factor", [1.001, 0, np.nan])
def test_the_one_wrong_entry_is_pointed_at(factor):
    factors = np.ones((2, 3))
    factors[1, 2] = factor
    report = nn.check_gradients(Spoiled(lambda dx: dx * factors), np.zeros((2, 3)))
    assert (report.failed, report.errors["x"].index) == (["x"], (1, 2))
    assert "WRONG" in str(report)


@pytest.mark.parametrize(
    ("spoil", "message"), [(np.transpose, "shape"), (lambda dx: None, "one for each")]
)
def test_a_gradient_of_the_wrong_form_is_explained(spoil, message):
    with pytest.raises(InputError, match=message):
        nn.check_gradients(Spoiled(spoil), np.zeros((2, 3)))


def test_checking_changes_neither_the_layer_nor_the_inputs():
    layer, x = nn.Linear(3, 2), np.ones((1, 3), np.float32)
    before = layer.state_dict()
    assert list(nn.check_gradients(layer, x).errors) == ["x", "weight", "bias"]
    assert_array_equal(layer.weight.value, before["weight"], strict=True)
    assert_array_equal(x, np.ones((1, 3), np.float32), strict=True)
