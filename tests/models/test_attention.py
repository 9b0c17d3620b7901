import numpy as np
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scratchlm import AttentionModel, Vocabulary
from scratchlm.text.batches import Batch
from tests.nn.strategies import rngs

VOCABULARY = Vocabulary(list("abcdef"))


@given(st.integers(1, 7), st.integers(1, 9), rngs)
def test_no_position_sees_the_future(t, window, rng):
    model = AttentionModel(VOCABULARY, hidden=4, window=window)
    inputs = rng.integers(3, 8, size=(8, 2))
    changed = np.concatenate([inputs[:t], inputs[t:] + 1])
    before, after = (
        model.features(Batch(ids.T, ids.T), model.initial_state(2), None)[0][0]
        for ids in (inputs, changed)
    )
    assert_array_equal(before[:t], after[:t])
    assert (before[t] != after[t]).any()


def test_each_position_attends_to_its_window_itself_included():
    weights = AttentionModel(VOCABULARY, hidden=4, window=2).attention_weights("a b c")
    assert_array_equal(weights > 0, np.eye(4) + np.eye(4, k=-1))
    assert_allclose(weights.sum(axis=1), 1, rtol=1e-6)
