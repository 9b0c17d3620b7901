import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import evaluate
from scratchlm.errors import SettingsError
from scratchlm.ngram import train_ngram
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.ngram.reference import all_contexts, corpora, count, distributions, zipf_text

smoothings = st.sampled_from(["kneser-ney", "katz", "witten-bell", "absolute", "add-k"])


def stored(model):
    """Each n-gram above the unigrams, with its probability."""
    trie, tokens = model._table.trie, model.vocabulary.tokens
    return {
        tuple(tokens(ngram)): math.exp(model._table.log_prob[node])
        for n in range(2, model.order + 1)
        for nodes in trie.blocks(n)
        for node, ngram in zip(nodes, trie.ngrams(nodes, n), strict=True)
    }


def check_pruned(model, whole):
    kept = stored(model)
    assert kept.items() <= stored(whole).items()
    assert all(ngram[1:] in kept and ngram[:-1] in kept for ngram in kept if len(ngram) > 2)
    assert_allclose(distributions(model, all_contexts(model)).sum(axis=1), 1, rtol=1e-5)


@given(corpora, smoothings, st.lists(st.integers(0, 3), min_size=1, max_size=3).map(sorted))
def test_cutoffs(corpus, smoothing, cutoffs):
    order = len(cutoffs) + 1
    model = train_ngram(corpus, order, smoothing, cutoffs=[0, *cutoffs])
    counts = count(corpus, order)
    assert set(stored(model)) == {g for g in counts if g[1:] and counts[g] > cutoffs[len(g) - 2]}
    check_pruned(model, train_ngram(corpus, order, smoothing))


@given(corpora, smoothings, st.integers(1, 4), st.sampled_from([1e-4, 1e-3, 1e-2, 10]))
def test_entropy_pruning_stays_normalised(corpus, smoothing, order, threshold):
    whole = train_ngram(corpus, order, smoothing)
    before = whole._table.log_backoff.copy()
    check_pruned(whole.pruned(threshold), whole)
    assert np.array_equal(whole._table.log_backoff, before)


def test_entropy_pruning_equals_the_relative_entropy_summed_over_every_word():
    model = train_ngram(zipf_text(60, words=12), 3, "witten-bell")
    words, ngrams, threshold = list(model.vocabulary), stored(model), 2e-3
    expected = set()
    for *h, w in (ngram for ngram in ngrams if len(ngram) == 3):
        p, lower = (np.array([model.prob(v, context) for v in words]) for context in (h, h[1:]))
        stays = np.array([(*h, v) in ngrams and v != w for v in words])
        q = np.where(stays, p, lower * p[~stays].sum() / lower[~stays].sum())
        p_h = model.prob(h[0].replace("<s>", "</s>")) * model.prob(h[1], h[:1])
        if math.expm1(p_h * p[p > 0] @ np.log(p[p > 0] / q[p > 0])) >= threshold:
            expected.add((*h, w))
    assert 10 < len(expected) < 100
    assert {ngram for ngram in stored(model.pruned(threshold)) if len(ngram) == 3} == expected


def test_a_higher_threshold_gives_a_smaller_and_worse_model():
    corpus = zipf_text(500)
    models = [train_ngram(corpus, 3, "witten-bell", prune=t) for t in (None, 1e-5, 1e-4, 1e-3)]
    assert np.all(np.diff([len(stored(model)) for model in models]) < 0)
    assert np.all(np.diff([evaluate(model, corpus).perplexity for model in models]) > 0)


def test_stupid_backoff_keeps_its_weight_under_cutoffs():
    model = train_ngram("a b\na b\na c", 2, "stupid-backoff", cutoffs=[0, 1])
    assert model.prob("c", "a") == pytest.approx(0.4 / 9)
    with pytest.raises(SettingsError, match="prune does not apply"):
        model.pruned(1e-7)


@pytest.mark.parametrize("options", [{"cutoffs": [0, 0, 1]}, {"cutoffs": [0, 9]}, {"prune": 0.01}])
def test_the_contract(options, tmp_path):
    check_language_model(train_ngram(TEXT + HELD_OUT, 4, **options), tmp_path)
