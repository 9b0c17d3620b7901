from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, MaxentModel, nn
from scratchlm.errors import ModelFileError
from tests.contract import TEXT, check_language_model
from tests.nn.strategies import rngs

FIT = {"valid_fraction": 0, "epochs": 400, "lr": 0.3, "progress": False}


def repeats(history, word):
    return word in history


def length(history, word):
    return len(word) / 3


def ngrams(history, word):
    """The n-grams that end in a word, with at most one <s>."""
    found = [(*history[start:], word) for start in range(len(history) + 1)]
    return [ngram for ngram in found if "<s>" not in ngram[1:]]


def examples(model, corpus):
    batch = model.examples(corpus, np.arange(len(corpus.ids)))
    return batch, [tuple(corpus.vocabulary.tokens(ids)) for ids in batch.inputs]


def feature_counts(model, corpus):
    """(observed, expected), by feature."""
    (batch, histories), observed, expected = examples(model, corpus), Counter(), Counter()
    for history, target, log_probs in zip(
        histories, batch.targets, model.log_probs((batch.inputs,)), strict=True
    ):
        for i, word in enumerate(corpus.vocabulary):
            values = dict.fromkeys(ngrams(history, word), 1) | {"repeats": repeats(history, word)}
            for feature, value in values.items():
                observed[feature] += value * (i == target)
                expected[feature] += value * np.exp(log_probs[i])
    return observed, expected


@pytest.mark.parametrize("variance", [0, 2])
def test_fitted_expected_counts_equal_the_observed_less_the_priors_pull(variance):
    corpus = Corpus.from_text("a b a c\nb a a\nc c b a b\na\nb b c\n")
    model = MaxentModel(corpus.vocabulary, features=[repeats], order=3, prior_variance=variance)
    scratchlm.train(model, corpus, **FIT)
    observed, expected = feature_counts(model, corpus)
    for feature, weight in model.feature_weights().items():
        pull = weight / variance if variance else 0
        assert expected[feature] == pytest.approx(observed[feature] - pull, abs=0.02), feature


@given(
    st.lists(st.text("abc", max_size=5).map(list), min_size=1).filter(any), st.integers(1, 4), rngs
)
def test_the_kernels_equal_a_sum_over_listed_features(sentences, order, rng):
    corpus = Corpus.from_text(sentences)
    model = MaxentModel(corpus.vocabulary, order=order).astype(np.float64)
    model.prepare(corpus)
    weight = model.ngrams.weight
    weight.value = rng.normal(size=len(weight.value))
    features = [tuple(corpus.vocabulary.tokens(ids)) for ids in model.ngrams.ngrams(slice(None))]
    batch, histories = examples(model, corpus)
    words = corpus.vocabulary.tokens(batch.targets)
    seen = {g for h, w in zip(histories, words, strict=True) for g in ngrams(h, w) if len(g) > 1}
    assert sorted(features) == sorted(seen)

    batch, histories = examples(
        model, Corpus.from_text("c a b b a\nz a", vocabulary=model.vocabulary)
    )
    fires = np.array(
        [[[f in ngrams(h, w) for f in features] for w in model.vocabulary] for h in histories]
    )
    scores, cache = model.ngrams.forward(batch.inputs.T)
    assert_allclose(scores, fires @ weight.value, atol=1e-12)
    d_scores, grads = rng.normal(size=scores.shape), nn.Gradients()
    model.ngrams.backward(d_scores, cache, grads)
    assert_allclose(grads[weight], np.tensordot(d_scores, fires, 2), atol=1e-12)


@given(st.integers(1, 3), st.booleans(), rngs)
def test_the_gradient_of_ones_own_features(order, with_ngrams, rng):
    corpus = Corpus.from_text(TEXT)
    model = MaxentModel(
        corpus.vocabulary, features=[repeats, length], ngrams=with_ngrams, order=order
    )
    model.prepare(corpus)
    model.functions.weight.value[...] = rng.normal(size=2)
    assert nn.check_gradients(model, model.epoch(corpus, 5, 1, rng).batch(0), (), max_entries=4)


def test_ones_own_features_are_saved_by_name(tmp_path):
    corpus = Corpus.from_text(TEXT)
    model = MaxentModel(corpus.vocabulary, features=[repeats, length], ngrams=False)
    scratchlm.train(model, corpus, **{**FIT, "epochs": 20})
    assert set(model.feature_weights()) == {"repeats", "length"}
    assert model.feature_weights()["repeats"] < 0
    check_language_model(model, tmp_path, features=[length, repeats])
    with pytest.raises(ModelFileError, match="your own length"):
        scratchlm.load(tmp_path / "model.npz", features=[repeats])
