import math

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from scratchlm import Corpus, Tokenizer, Vocabulary, evaluate, score_sentences
from scratchlm.errors import InputError, ScratchlmWarning, SettingsError
from scratchlm.ngram import train_ngram
from scratchlm.ngram.settings import SMOOTHINGS
from tests.ngram.reference import (
    Reference,
    all_contexts,
    corpora,
    count,
    distributions,
    orders,
    zipf_text,
)

METHODS = [(name, {}) for name in SMOOTHINGS if name != "jelinek-mercer"] + [
    ("add-k", {"k": 0.05}),
    ("absolute", {"discount": 0.75}),
    ("kneser-ney", {"discount": 1}),
    ("jelinek-mercer", {"lambdas": [0.9, 0.6, 0.3, 0.0]}),
]
SMOOTHED = [(name, options) for name, options in METHODS if name not in ("mle", "stupid-backoff")]
TINY = "a b c\na c"


def train(corpus, order, name, options, **more):
    fitting = {key: v[:order] if key == "lambdas" else v for key, v in options.items()}
    return train_ngram(corpus, order, name, **fitting, **more)


def check_formula(corpus, order, name, options, contexts=None):
    model, slow = train(corpus, order, name, options), Reference(corpus, order, name, **options)
    contexts = contexts or all_contexts(model)
    found = distributions(model, contexts, slow.words)
    assert_allclose(found, [[slow.p(w, h) for w in slow.words] for h in contexts], rtol=1e-5)
    if model.normalized:
        assert_allclose(found.sum(axis=1), 1, rtol=1e-5)
    return found


@pytest.mark.parametrize(("name", "options"), METHODS)
@given(corpora, orders)
def test_each_method_equals_its_formula_and_sums_to_one(name, options, corpus, order):
    found = check_formula(corpus, order, name, options)
    assert name == "mle" or found.min() > 0


@pytest.mark.parametrize("name", ["kneser-ney", "katz", "absolute"])
def test_estimated_discounts_equal_their_formulas(name):
    corpus = zipf_text(500)
    contexts = [ngram for ngram in count(corpus[:8], 2) if len(ngram) == 2 and "</s>" not in ngram]
    check_formula(corpus, 3, name, {}, [*contexts, ("<s>",), ("<unk>", "w1")])
    top = train_ngram(corpus, 3, name).describe()["ngrams"][2]
    assert top["discounts"][0] != 0.5


@pytest.mark.parametrize(("name", "options"), SMOOTHED)
def test_an_unknown_word_has_mass_and_is_counted(name, options):
    result = evaluate(train(TINY, 3, name, options), "a z")
    assert (result.oov, result.tokens) == (1, 3)
    assert 1 < result.perplexity < 1000


def test_one_end_marker_is_scored():
    assert evaluate(train_ngram(TINY, 3, "mle"), "a c").perplexity == pytest.approx(2 ** (1 / 3))


@pytest.mark.parametrize(("name", "options"), METHODS)
def test_the_start_marker_is_never_predicted(name, options):
    assert train(TINY, 3, name, options).prob("<s>", "a") == 0


@pytest.mark.parametrize("corpus", [TINY, Corpus.from_text("abracadabra\n" * 9, Tokenizer("char"))])
def test_kneser_ney_falls_back_with_a_warning(corpus):
    with pytest.warns(ScratchlmWarning, match="order 1, 2, 3 give no usable discounts"):
        model = train_ngram(corpus)
    assert model.describe()["ngrams"][2]["discounts"] == [0.5, 1, 1.5]


def test_good_turing_on_singletons_is_a_distribution():
    model = train_ngram("a b c", 1, "katz")
    assert [model.prob(w) for w in ("a", "</s>", "<unk>")] == pytest.approx([1 / 8, 1 / 8, 1 / 2])


def test_katz_with_a_context_that_every_word_followed():
    model = train_ngram("a a\na b\na <unk>\na", 2, "katz")
    assert model.prob("b", "a") == pytest.approx(1 / 5)
    assert np.isfinite(model._table.log_backoff).all()
    assert_allclose(distributions(model, all_contexts(model)).sum(axis=1), 1, rtol=1e-6)


def test_katz_leaves_room_when_every_count_is_trusted():
    model = train_ngram("a b\n" * 9, 2, "katz")
    assert model.prob("b", "a") == pytest.approx(9 / 10)
    assert model.prob("a", "a") > 0


def test_maximum_likelihood_names_the_unseen_ngram():
    with pytest.warns(ScratchlmWarning, match='"a b b" in sentence 2 has probability 0'):
        assert evaluate(train_ngram(TINY, 3, "mle"), "a c\na b b").perplexity == math.inf
    with pytest.warns(ScratchlmWarning, match='"<s> c" in sentence 2'):
        evaluate(train_ngram(TINY, 3, "mle"), "a c\nc")


def test_stupid_backoff_scores_but_has_no_perplexity():
    model = train_ngram(TINY, 3, "stupid-backoff")
    # c after <s>, a after the unseen <s> c, and </s> after the unseen c a.
    expected = (0.4 * 2 / 7) * (0.4**2 * 2 / 7) ** 2
    assert math.exp(score_sentences(model, "c a")[0]) == pytest.approx(expected)
    with pytest.raises(InputError, match="no perplexity"):
        evaluate(model, "a")


@pytest.mark.parametrize(("name", "options"), SMOOTHED)
def test_a_closed_vocabulary(name, options):
    corpus = Corpus.from_text(TINY, vocabulary=Vocabulary(["a", "b", "c", "never"]))
    model = train(corpus, 2, name, options, closed_vocabulary=True)
    assert model.prob("<unk>", "a") == 0 < model.prob("never", "a")
    assert_allclose(distributions(model, all_contexts(model)).sum(axis=1), 1, rtol=1e-6)


def test_add_one_as_in_a_textbook():
    assert train_ngram(TINY, 2, "add-k").prob("b", "a") == pytest.approx(2 / (2 + 5))
    closed = train_ngram(TINY, 2, "add-k", closed_vocabulary=True)
    assert closed.prob("b", "a") == pytest.approx(2 / (2 + 4))


@pytest.mark.parametrize("closed", [False, True])
def test_unk_in_the_training_text_is_a_word(closed):
    model = train_ngram("a <unk> b\na c", 2, "mle", closed_vocabulary=closed)
    assert (model.prob("zebra", "a"), model.prob("b", "zebra")) == pytest.approx((0.5, 1))


def test_fitted_lambdas_beat_their_neighbours():
    corpus, valid = zipf_text(600), zipf_text(600, seed=1)

    def perplexity(lambdas):
        return evaluate(train_ngram(corpus, 3, "jelinek-mercer", lambdas=lambdas), valid).perplexity

    fitted = train_ngram(corpus, 3, "jelinek-mercer", valid=valid)
    best = np.array(fitted.describe()["lambdas"])
    assert evaluate(fitted, valid).perplexity == perplexity(best)
    for step in [*0.01 * np.eye(3), *-0.01 * np.eye(3)]:
        assert perplexity(best + step) > perplexity(best)


def test_lambdas_that_are_neither_given_nor_fitted_are_announced():
    with pytest.warns(ScratchlmWarning, match="valid"):
        assert train_ngram(TINY, 2, "jelinek-mercer").describe()["lambdas"] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order must be at least 1"),
        ({"order": 33}, "order must be at most 32"),
        ({"smoothing": "laplace"}, "one of .*add-k"),
        ({"k": 2}, "k does not apply .* choose add-k"),
        ({"smoothing": "add-k", "k": 0}, "k must be"),
        ({"discount": 1.5}, "discount must be"),
        ({"smoothing": "jelinek-mercer", "lambdas": [1]}, "below 1"),
        ({"smoothing": "jelinek-mercer", "lambdas": [math.nan]}, "below 1"),
        ({"smoothing": "jelinek-mercer", "lambdas": [0.1] * 4}, "one number for each order"),
        ({"cutoffs": [1]}, "min_count"),
        ({"cutoffs": [0, 2, 1]}, "never fall"),
        ({"cutoffs": "01"}, "whole number"),
        ({"smoothing": "mle", "cutoffs": [0, 1]}, "does not apply"),
        ({"smoothing": "stupid-backoff", "prune": 1e-7}, "does not apply"),
    ],
)
def test_impossible_settings(options, message):
    with pytest.raises(SettingsError, match=message):
        train_ngram(TINY, **options)
