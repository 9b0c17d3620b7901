"""Whole-model gradient checks, and the LanguageModel contract, for each kind of model."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.errors import ModelFileError
from scratchlm.models.stream import StreamModel
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import CandidateSampler
from scratchlm.text.batches import PAD
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.nn.strategies import random_like, rngs

CORPUS = Corpus.from_text(TEXT)
PAIRS = list(zip(TEXT.splitlines(), HELD_OUT.splitlines(), strict=True))

size, one_or_two = st.integers(1, 4), st.integers(1, 2)
NEURAL = {"embedding": size, "dropout": st.sampled_from([0, 0.3]), "tied": st.booleans()}
DEEP = {**NEURAL, "hidden": size, "layers": one_or_two}
RECURRENT = {**DEEP, "variational": st.booleans(), "weight_dropout": st.sampled_from([0, 0.3])}
CELL = st.sampled_from(["rnn", "lstm"])
SETTINGS = {
    "RNNModel": RECURRENT,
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


def random_model(name, draw, rng):
    """A model of random sizes and weights, and its data."""
    vocabularies = [CORPUS.vocabulary] * (2 if name == "Seq2SeqModel" else 1)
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
    batch = batch._replace(
        targets=np.where(rng.random(batch.targets.shape) < 0.2, PAD, batch.targets)
    )
    if sampled and model.can_sample:
        batch = batch._replace(candidates=CandidateSampler(data.counts(), 5).draw(rng))
    if isinstance(model, StreamModel) and choices.draw(st.booleans()):
        batch = batch._replace(penalty=ActivationPenalty(0.7, 1.3))
    report = nn.check_gradients(model, batch, state, rng, max_entries=4)
    assert report.passed, report


@settings(max_examples=12)
@given(st.sampled_from([0, 0.05, 0.2]), st.booleans(), st.booleans(), rngs)
def test_gradients_when_the_inputs_are_looked_up(dropout, variational, tied, rng):
    corpus = Corpus.from_text("a b b a\n" * 10)
    sizes = {"hidden": 4, "dropout": dropout, "variational": variational, "tied": tied}
    model = scratchlm.LSTMModel(corpus.vocabulary, **sizes)
    inputs = model.epoch(corpus, 4, 8, rng).batch(0), model.initial_state(4)
    (loss, _), (cache, *_) = model.forward(*inputs, np.random.default_rng(1))
    assert cache.inputs.is_lookup
    report = nn.check_gradients(model, *inputs, rng, max_entries=4)
    assert report.passed, report
    model.fused = None  # Which makes it embed first, and then project.
    assert model.forward(*inputs, np.random.default_rng(1))[0][0] == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize("name", NEXT_WORD_MODELS)
@settings(max_examples=5)
@given(st.data(), rngs)
def test_the_contract(name, tmp_path, choices, rng):
    model, _ = random_model(name, choices.draw, rng)
    check_language_model(model, tmp_path, recurrent="variational" in SETTINGS[name])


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
        with pytest.raises(ModelFileError, match="cell=LeakyCell"):
            scratchlm.load(tmp_path / "model.npz", **wrong)
