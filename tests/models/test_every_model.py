"""Whole-model gradient checks, and the LanguageModel contract, for each kind of model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.errors import ModelFileError, TooLargeError
from scratchlm.nn.losses.sampled_softmax import CandidateSampler, SampledSoftmax
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.models.own_networks import mean_loss
from tests.nn.strategies import assert_all_close, random_like, rngs

CORPUS = Corpus.from_text(TEXT)
PAIRS = list(zip(TEXT.splitlines(), HELD_OUT.splitlines(), strict=True))

size, one_or_two = st.integers(1, 4), st.integers(1, 2)
NEURAL = {"embedding": size, "dropout": st.sampled_from([0, 0.3]), "tied": st.booleans()}
DEEP = {**NEURAL, "hidden": size, "layers": one_or_two}
RECURRENT = {**DEEP, "variational": st.booleans(), "weight_dropout": st.sampled_from([0, 0.3])}
CELL = st.sampled_from(["rnn", "gru", "lstm"])
SETTINGS = {
    "RNNModel": RECURRENT,
    "GRUModel": RECURRENT,
    "LSTMModel": RECURRENT,
    "AttentionModel": {**RECURRENT, "window": st.integers(1, 6), "cell": CELL},
    "LogBilinearModel": {**NEURAL, "window": size},
    "WindowModel": {
        **DEEP,
        "window": size,
        "hidden": st.sampled_from([0, 3]),
        "embedding": st.sampled_from([None, 2]),
    },
    "MaxentModel": {"order": size, "prior_variance": st.sampled_from([0, 0.5])},
    "Autoencoder": {"hidden": size},
    "Seq2SeqModel": {
        **RECURRENT,
        "hidden": st.sampled_from([2, 4]),
        "cell": CELL,
        "attention": st.booleans(),
        "bidirectional": st.booleans(),
        "teacher_forcing": st.sampled_from([1, 0.5, 0]),
    },
}
NEXT_WORD_MODELS = [name for name in SETTINGS if name not in ("Autoencoder", "Seq2SeqModel")]


def random_model(name, draw, rng, vocabulary=CORPUS.vocabulary):
    """A model of random sizes and weights, and its data."""
    vocabularies = [vocabulary] * (2 if name == "Seq2SeqModel" else 1)
    model = getattr(scratchlm, name)(*vocabularies, **draw(st.fixed_dictionaries(SETTINGS[name])))
    data = model.dataset(PAIRS if name == "Seq2SeqModel" else CORPUS)
    model.prepare(data)
    for parameter in model.distinct_parameters().values():
        parameter.value[...] = rng.normal(size=parameter.value.shape) / 2
    return model, data


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=12)
@given(st.data(), st.integers(1, 4), st.integers(1, 6), st.booleans(), rngs)
def test_gradients(name, choices, batch_size, bptt, sampled, rng):
    model, data = random_model(name, choices.draw, rng)
    batch = model.epoch(data, batch_size, bptt, rng).batch(0)
    state = random_like(model.initial_state(batch_size), rng)
    (_, state), _ = model.forward(batch, state)  # What a real batch hands on.
    batch = replace(batch, weights=(rng.random(batch.targets.shape) < 0.8).astype(float))
    if sampled and model.output.is_plain_matrix():
        model = WithSampledSoftmax(model, CandidateSampler(data.counts(), 5).draw(rng))
    report = nn.check_gradients(model, batch, state, rng, max_entries=4)
    assert report.passed, report


class WithSampledSoftmax(nn.Layer):
    def __init__(self, model, candidates):
        self.model, self.candidates = model, candidates

    def forward(self, batch, state, rng):
        head = SampledSoftmax(self.model.output, self.candidates)
        return self.model.forward(batch, state, rng, head)

    def backward(self, d_output, cache, grads):
        return self.model.backward(d_output, cache, grads)


@settings(max_examples=12)
@given(st.sampled_from([0, 0.05, 0.2]), st.booleans(), st.booleans(), rngs)
def test_gradients_when_the_inputs_are_looked_up(dropout, variational, tied, rng):
    corpus = Corpus.from_text("a b b a\n" * 10)
    sizes = {"hidden": 4, "dropout": dropout, "variational": variational, "tied": tied}
    model = scratchlm.LSTMModel(corpus.vocabulary, **sizes)
    inputs = model.epoch(corpus, 4, 8, rng).batch(0), model.initial_state(4)
    (log_probs, _), (cache, *_) = model.forward(*inputs, np.random.default_rng(1))
    assert cache["embedding"].is_lookup
    report = nn.check_gradients(model, *inputs, rng, max_entries=4)
    assert report.passed, report
    model.fused = False
    assert_allclose(model.forward(*inputs, np.random.default_rng(1))[0][0], log_probs, rtol=1e-5)


@pytest.mark.parametrize("name", NEXT_WORD_MODELS)
@settings(max_examples=5)
@given(st.data(), rngs)
def test_the_contract(name, tmp_path, choices, rng):
    model, _ = random_model(name, choices.draw, rng)
    check_language_model(model, tmp_path, recurrent="variational" in SETTINGS[name])


@pytest.mark.parametrize("name", NEXT_WORD_MODELS)
@settings(max_examples=2)
@given(st.data(), rngs)
def test_the_contract_with_no_unk_and_one_token_for_start_and_end(name, tmp_path, choices, rng):
    words = [*CORPUS.vocabulary.words[3:], "zebra", "<|end|>"]
    vocabulary = scratchlm.Vocabulary(words, unk=None, start="<|end|>", end="<|end|>")
    model, _ = random_model(name, choices.draw, rng, vocabulary)
    check_language_model(model, tmp_path, recurrent=model.is_recurrent)


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=4)
@given(st.data(), rngs)
def test_the_readable_layers_agree_with_their_twins(name, choices, rng):
    model, data = random_model(name, choices.draw, rng)
    model, batch, results = model.astype(np.float64), model.epoch(data, 4, 6, rng).batch(0), []
    for model.fused in (True, False):
        output, cache = model.forward(batch, model.initial_state(4), np.random.default_rng(0))
        d_output = random_like(output, np.random.default_rng(0))
        model.backward(d_output, cache, grads := nn.Gradients())
        results.append([output[0], *(grads[p] for p in model.parameters().values())])
    assert_all_close(*results, np.float64)


@settings(max_examples=5)
@given(st.data(), rngs)
def test_the_contract_of_a_decoder_given_its_source(tmp_path, choices, rng):
    model, data = random_model("Seq2SeqModel", choices.draw, rng)
    check_language_model(model.given("the cat sat"))
    alone = [scratchlm.score_sentences(model.given(source), target)[0] for source, target in PAIRS]
    assert_allclose(np.add.reduceat(model.score(data), data.target.offsets[:-1]), alone, rtol=1e-4)
    model.save(tmp_path / "model.npz")
    assert_allclose(scratchlm.load(tmp_path / "model.npz").score(data), model.score(data), rtol=0)


@pytest.mark.parametrize("kind", [scratchlm.LSTMModel, scratchlm.AttentionModel])
def test_memory_is_carried_through_a_long_stream(kind):
    model, corpus = kind(CORPUS.vocabulary, hidden=3), Corpus.from_text(TEXT * 180)
    stepped = scratchlm.LanguageModel.score(model, corpus)
    assert_allclose(model.score(corpus), stepped, rtol=1e-4)
    assert_allclose(model.log_probs(model.read(corpus.ids[:-1]))[0, 2], stepped[-1], rtol=1e-4)


class LeakyCell(nn.RNNCell):
    def forward(self, x, state):
        (h,), cache = super().forward(x, state)
        return ((h + state[0]) / 2,), cache

    def backward(self, d_state, cache, grads):
        dx, (dh,) = super().backward((d_state[0] / 2,), cache, grads)
        return dx, (dh + d_state[0] / 2,)


def test_a_cell_of_ones_own_trains_and_is_saved_by_name(tmp_path):
    model = scratchlm.RecurrentModel(CORPUS.vocabulary, cell=LeakyCell, hidden=8)
    history = scratchlm.train(model, TEXT * 20, batch_size=4, lr=0.05, epochs=3, progress=False)
    assert history[-1]["valid_loss"] < history[0]["valid_loss"]
    check_language_model(model, tmp_path, recurrent=True, cell=LeakyCell)
    for wrong in ({}, {"cell": nn.RNNCell}):
        with pytest.raises(ModelFileError, match="your own LeakyCell"):
            scratchlm.load(tmp_path / "model.npz", **wrong)


@pytest.mark.parametrize("name", ["AttentionModel", "Seq2SeqModel"])
def test_a_cell_of_ones_own_works_with_attention(name, tmp_path):
    vocabularies = [CORPUS.vocabulary] * (2 if name == "Seq2SeqModel" else 1)
    model = getattr(scratchlm, name)(*vocabularies, cell=LeakyCell, hidden=4)
    text = PAIRS if name == "Seq2SeqModel" else TEXT
    scratchlm.train(
        model, text, text, batch_size=2, epochs=1, output=tmp_path / "m", progress=False
    )
    loaded = scratchlm.load(tmp_path / "m", classes=[LeakyCell])
    assert type(loaded.rnn.layers[0].cell) is LeakyCell
    assert mean_loss(loaded, text) == model.history[-1]["valid_loss"]
    with pytest.raises(ModelFileError, match="LeakyCell"):
        scratchlm.load(tmp_path / "m")


@pytest.mark.parametrize("hidden", [10**6, 10**12, 10**30])
def test_weights_beyond_memory_are_refused_before_they_are_made(hidden):
    with pytest.raises(TooLargeError, match="lower hidden"):
        scratchlm.LSTMModel(CORPUS.vocabulary, hidden=hidden)


def test_a_half_precision_model_opens_again(tmp_path):
    model = scratchlm.LSTMModel(CORPUS.vocabulary, hidden=4).astype(np.float16)
    model.save(tmp_path / "m")
    assert_allclose(scratchlm.load(tmp_path / "m").score(CORPUS), model.score(CORPUS), atol=0.01)


def test_a_subclass_is_saved_by_name(tmp_path):
    class Mine(scratchlm.LSTMModel):
        pass

    Mine(CORPUS.vocabulary, hidden=2).save(tmp_path / "m")
    assert type(scratchlm.load(tmp_path / "m", classes=[Mine])) is Mine
    assert type(scratchlm.load(tmp_path / "m")) is scratchlm.LSTMModel  # It changes nothing.
