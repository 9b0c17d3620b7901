"""The sampling kernel, against the loop that takes one step at a time."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from threadpoolctl import threadpool_limits

from scratchlm import Corpus, GRUModel, LSTMModel, RNNModel, generate
from scratchlm.errors import InputError
from scratchlm.fused import sampling
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import decode
from tests.contract import TEXT
from tests.nn.strategies import dtypes, rngs

VOCABULARY = Corpus.from_text(TEXT).vocabulary
SIZES = {
    "embedding": st.integers(1, 2 * len(VOCABULARY)),  # The wider half makes a table.
    "hidden": st.integers(1, 20),
    "layers": st.integers(1, sampling.MOST_LAYERS),
    "tied": st.booleans(),
}


def stepped(model, state, decoding):
    model.fused = False
    return decode(model, state, decoding)


@pytest.mark.parametrize("kind", [RNNModel, GRUModel, LSTMModel])
@settings(max_examples=15)
@given(
    st.fixed_dictionaries(SIZES), st.sampled_from([1e-9, 0.5, 1, 1e99]), st.booleans(), dtypes, rngs
)
def test_it_draws_the_same_tokens(kind, sizes, temperature, unk, dtype, rng):
    model = kind(VOCABULARY, **sizes).astype(dtype)
    for parameter in model.distinct_parameters().values():
        parameter.value[...] = rng.normal(size=parameter.value.shape) / 3
    state, decoding = model.read([3, 4]), Decoding(40, temperature, unk=unk, seed=1)
    fused = model.fast_sample(state, 40, temperature, [] if unk else [0], np.random.default_rng(1))
    assert fused == stepped(model, state, decoding)


def test_a_long_text_is_the_same_with_and_without_a_helper():
    model = LSTMModel(VOCABULARY, hidden=200).astype(np.float64)
    decoding, texts = Decoding(600, temperature=0.02, seed=1), []
    for limit in (1, 2):
        with threadpool_limits(limit):
            texts.append(decode(model, model.start(), decoding))
    assert texts[0] == texts[1] == stepped(model, model.start(), decoding)


def test_what_the_kernel_does_not_know_takes_single_steps():
    class OnlyCats(LSTMModel):
        def log_probs(self, state):
            return np.where(np.array([VOCABULARY.words]) == "cat", 0, -np.inf)

    assert generate(OnlyCats(VOCABULARY, hidden=2), max_tokens=2) == "cat cat"
    deep = LSTMModel(VOCABULARY, hidden=2, layers=sampling.MOST_LAYERS + 1)
    assert len(decode(deep, deep.start(), Decoding(5))) == 5


def test_a_nan_is_an_error():
    model = LSTMModel(VOCABULARY, hidden=2)
    model.output.bias.value[4] = np.nan
    with pytest.raises(InputError):
        generate(model)
