"""The neural cache and dynamic evaluation, which learn from the text that they score."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, LSTMModel, NeuralCache, nn
from scratchlm.adaptation.dynamic import AnchoredRMS, DynamicSettings, dynamic_scores
from scratchlm.errors import InputError
from tests.contract import HELD_OUT, TEXT, check_language_model

CORPUS = Corpus.from_text(TEXT * 2)
MODEL = LSTMModel(CORPUS.vocabulary, hidden=8)
REPETITIVE = "dog ran dog ran\n" * 40


@settings(max_examples=5)
@given(st.integers(1, 30), st.floats(0, 100), st.floats(0, 0.9))
def test_the_caches_contract(tmp_path, size, sharpness, weight):
    cache = NeuralCache(MODEL, size=size, sharpness=sharpness, weight=weight)
    check_language_model(cache, tmp_path, recurrent=True)


def test_a_flat_cache_counts_the_last_words_across_stretches():
    corpus = Corpus.from_text(TEXT * 50)
    ids, p = corpus.ids, np.exp(MODEL.score(corpus))
    recent = [p[0], *(np.mean(ids[max(t - 9, 0) : t] == ids[t]) for t in range(1, len(ids)))]
    scores = NeuralCache(MODEL, size=9, sharpness=0, weight=0.25).score(corpus)
    assert_allclose(np.exp(scores), 0.75 * p + 0.25 * np.array(recent), rtol=1e-5)


@pytest.mark.parametrize(
    "score",
    [
        NeuralCache(MODEL, size=5).score,
        lambda corpus: dynamic_scores(MODEL, corpus, DynamicSettings(0.5, 4)),
        lambda corpus: dynamic_scores(MODEL, corpus, DynamicSettings(0.02, 4, "rms")),
        lambda corpus: dynamic_scores(NeuralCache(MODEL, size=5), corpus, DynamicSettings(0.5, 4)),
    ],
    ids=["cache", "sgd", "rms", "both"],
)
@settings(max_examples=10)
@given(st.integers(0, len(CORPUS.ids) - 2))
def test_only_earlier_tokens_are_used(score, t):
    """Whatever comes at t and later, the scores before t stay, and those at t sum to 1."""
    before, total = score(CORPUS)[:t], 0
    for word in {*range(len(CORPUS.vocabulary))} - {1}:
        ids = [*CORPUS.ids[:t], *[word] * 5, 2]
        scores = score(Corpus(ids, CORPUS.vocabulary))
        assert_allclose(scores[:t], before, atol=1e-5)
        total += np.exp(scores[t])
    assert total == pytest.approx(1, abs=1e-4)


def test_both_help_on_repetitive_text_and_leave_the_model_alone():
    weights, plain = MODEL.state_dict(), scratchlm.evaluate(MODEL, REPETITIVE).perplexity
    mixture = scratchlm.mix([MODEL, scratchlm.train_ngram(CORPUS, smoothing="witten-bell")])
    assert scratchlm.evaluate(NeuralCache.fit(MODEL, REPETITIVE), REPETITIVE).perplexity < plain / 2
    for model, rule, lr in [(MODEL, "sgd", 1), (mixture, "sgd", 1), (MODEL, "rms", 0.05)]:
        adapted = scratchlm.evaluate_dynamically(
            model, REPETITIVE, dynamic_rule=rule, dynamic_lr=lr
        ).perplexity
        assert adapted < 0.7 * scratchlm.evaluate(model, REPETITIVE).perplexity
    assert_array_equal(MODEL.embedding.weight.value, weights["embedding.weight"])


def test_dynamic_evaluation_under_a_cache_is_each_alone_at_the_extremes():
    cache, fast = NeuralCache(MODEL, size=9), DynamicSettings(0.5, 4)
    frozen = dynamic_scores(cache, CORPUS, DynamicSettings(1e-12, 4))
    assert_allclose(frozen, cache.score(CORPUS), atol=1e-5)
    weightless = dynamic_scores(NeuralCache(MODEL, weight=0), CORPUS, fast)
    assert_allclose(weightless, dynamic_scores(MODEL, CORPUS, fast), atol=1e-6)


def test_the_rms_rule_is_its_equation():
    layer, rng = nn.Linear(3, 2).astype(np.float64), np.random.default_rng(0)
    layer.fused_like_this = nn.fuse
    optimizer, trained, square = AnchoredRMS(layer, lr=0.1), layer.weight.value.copy(), 0
    w = trained
    for t in range(1, 5):
        g, grads = rng.normal(size=w.shape), nn.Gradients()
        grads.add(layer.weight, g)
        optimizer.step(grads)
        square = 0.999 * square + 0.001 * g**2
        w = w + 0.01 * (trained - w) - 0.1 * g / (np.sqrt(square / (1 - 0.999**t)) + 1e-4)
        assert_allclose(layer.weight.value, w)


def test_other_models_are_refused():
    window = scratchlm.WindowModel(CORPUS.vocabulary, hidden=2)
    for call in (lambda: NeuralCache(window), lambda: scratchlm.evaluate_dynamically(window, TEXT)):
        with pytest.raises(InputError, match="needs a recurrent model"):
            call()


def test_adapting_is_asked_for_and_labelled(cli, saved, tmp_path):
    text, lstm, cached, mixed = tmp_path / "t", saved / "lstm.npz", tmp_path / "c", tmp_path / "m"
    text.write_text(HELD_OUT)
    assert (
        cli("cache", lstm, "--valid", text, "-o", cached, "--size", 7, "--json").json()["size"] == 7
    )
    assert cli("mix", cached, saved / "rnn.npz", "--valid", text, "-o", mixed).status == 0
    assert "adaptive" not in cli("eval", lstm, text, "--json").json()
    for arguments in (
        [cached, text],
        [mixed, text],
        [lstm, text, "--dynamic"],
        [cached, text, "--dynamic"],
    ):
        assert cli("eval", *arguments, "--json").json()["adaptive"] is True
