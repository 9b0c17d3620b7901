import math

import pytest
from pytest import approx

import scratchlm
from scratchlm.errors import InputError
from tests.contract import check_language_model
from tests.inference.table import GARDEN_PATH, Table

MODEL = Table(GARDEN_PATH)


def test_three_methods_make_a_model():
    check_language_model(MODEL, text="a b\nz\na a\n")


def test_perplexity_by_hand():
    result = scratchlm.evaluate(MODEL, "a b\nzebra")
    assert (result.tokens, result.oov) == (5, 1)
    assert result.perplexity == approx((0.5 * 0.3 * 0.9 * 0.1 * 1) ** (-1 / 5))
    assert result.perplexity_without_oov == approx((0.5 * 0.3 * 0.9 * 1) ** (-1 / 4))
    assert result.nats_per_token == approx(math.log(result.perplexity))


def test_sentences_and_tokens_by_hand():
    assert scratchlm.score_sentences(MODEL, ["b", "a"]) == approx([math.log(0.36), math.log(0.2)])
    first, end = scratchlm.score_tokens(MODEL, "zebra")
    assert (first.token, first.log_prob) == ("<unk>", approx(math.log(0.1)))
    assert first.branching_factor == approx(1 / (0.5**0.5 * 0.4**0.4 * 0.1**0.1))
    assert (end.token, end.branching_factor) == ("</s>", approx(1))


def test_an_impossible_text_has_infinite_perplexity():
    assert scratchlm.evaluate(MODEL, "b b").perplexity == math.inf


def test_what_is_no_language_model_is_refused():
    with pytest.raises(InputError, match="not a next-word model"):
        scratchlm.evaluate("model.npz", "a")
