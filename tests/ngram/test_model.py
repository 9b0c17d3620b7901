import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, Tokenizer, evaluate, score_sentences
from scratchlm.errors import InputError, ModelFileError
from scratchlm.ngram import train_ngram
from scratchlm.ngram.settings import SMOOTHINGS
from scratchlm.storage import write_record
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.ngram.reference import corpora

HOUSES = "I saw the red house\nI saw the red car\nI painted the house\nyou saw a red house"


@pytest.mark.parametrize("order", [1, 2, 3, 7, 12])
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_the_contract(smoothing, order, tmp_path):
    check_language_model(train_ngram(TEXT, order, smoothing, valid=HELD_OUT), tmp_path)


def test_the_contract_on_characters(tmp_path):
    check_language_model(train_ngram(Corpus.from_text(TEXT, Tokenizer("char")), 10), tmp_path)


@pytest.mark.parametrize("smoothing", ["mle", "kneser-ney"])
@pytest.mark.parametrize(
    ("contexts", "by_hand"),
    [
        (["<s>", "I", "saw", "the", "red", "house"], [3 / 4, 2 / 3, 2 / 3, 2 / 3, 2 / 3, 1]),
        (
            ["<s> <s>", "<s> I", "I saw", "saw the", "the red", "red house"],
            [3 / 4, 2 / 3, 1, 1, 1 / 2, 1],
        ),
    ],
)
def test_a_sentence_is_the_product_of_its_six_factors(smoothing, contexts, by_hand):
    model = train_ngram(HOUSES, len(contexts[0].split()) + 1, smoothing)
    factors = list(map(model.prob, ["I", "saw", "the", "red", "house", "</s>"], contexts))
    whole = math.exp(score_sentences(model, "I saw the red house")[0])
    assert whole == pytest.approx(math.prod(factors))
    assert smoothing != "mle" or factors == pytest.approx(by_hand)


@given(corpora, corpora, st.integers(1, 6), st.sampled_from(SMOOTHINGS))
def test_each_path_multiplies_to_the_kernels_score(train, test, order, smoothing):
    model = train_ngram(train, order, smoothing, valid=test)
    traces = [trace for sentence in test for trace in model.trace(sentence)]
    scores = model.score(Corpus.from_text(test, vocabulary=model.vocabulary), stream=False)
    assert_allclose([math.prod(s.factor for s in t.steps) for t in traces], np.exp(scores))
    assert_allclose([t.prob for t in traces], np.exp(scores))


def test_a_trace_shows_which_order_answered():
    traces = train_ngram(HOUSES).trace("I saw a house!")
    assert [(t.token, t.order) for t in traces] == [
        ("I", 2), ("saw", 3), ("a", 2), ("house", 1), ("<unk>", 1), ("</s>", 1),
    ]  # fmt: skip
    path = [(step.context, step.found) for step in traces[2].steps]
    assert path == [(("I", "saw"), False), (("saw",), True)]


def test_a_string_is_tokenised_not_spelt_out():
    model = train_ngram(Corpus.from_text(HOUSES, Tokenizer(lowercase=True)))
    expected = model.prob("the", ["i", "saw"])
    assert model.prob("The", "then, I saw") == model.prob("the", ("I", "SAW")) == expected
    assert model.prob("i", "house </s>") == model.prob("i", "house\n") == model.prob("i", "<s>")
    assert model.trace("I saw") == model.trace(["<s>", "i", "saw", "</s>"])
    with pytest.raises(InputError, match="2 tokens"):
        model.prob("red house", "the")


def test_a_short_context_asks_a_lower_order():
    model = train_ngram(HOUSES, 3, "mle")
    assert (model.prob("house", "red"), model.prob("I")) == pytest.approx((2 / 3, 3 / 23))


def test_a_generator_is_read_once():
    lines = (line for line in HOUSES.splitlines())
    assert train_ngram(lines).describe() == train_ngram(HOUSES).describe()
    with pytest.raises(InputError, match="empty"):
        train_ngram(lines)


def test_the_last_line_needs_no_newline(tmp_path):
    model = train_ngram(HOUSES)
    (tmp_path / "text").write_text("I saw\nthe house")
    corpus = Corpus.from_files(tmp_path / "text", vocabulary=model.vocabulary)
    assert evaluate(model, corpus) == evaluate(model, "I saw\nthe house\n")
    assert evaluate(model, corpus).tokens == 6


def test_greedy_generation():
    model = train_ngram(HOUSES, 2)
    assert scratchlm.generate(model, "I", max_tokens=4, temperature=0) == "I saw the red house"


def test_ids_and_states_are_checked():
    model = train_ngram(HOUSES)
    for call in (
        lambda: model.advance(model.start(), [99]),
        lambda: model.advance(model.start(2), [3]),
        lambda: model.read(np.array([-1])),
        lambda: model.log_probs((np.array([[3, 99]]),)),
        lambda: model.log_probs(train_ngram(HOUSES, 5).start()),
        lambda: model.score(Corpus.from_text("other words")),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize("name", ["word", "first_child", "starts", "log_prob", "log_backoff"])
def test_arrays_that_would_mislead_a_kernel_are_refused(name, tmp_path):
    record = train_ngram(HOUSES).to_record()
    good = record.arrays[name]
    damaged = [good[:-1], good[:0], good.astype(np.float64)]
    for at in (0, len(good) // 2, -1):
        for value in (-1, 10**6) if good.dtype == np.int32 else (np.nan, np.inf):
            damaged.append(good.copy())
            damaged[-1][at] = value
    for record.arrays[name] in damaged:
        write_record(tmp_path / "bad.npz", record)
        with pytest.raises(ModelFileError, match="corrupt"):
            scratchlm.load(tmp_path / "bad.npz")


def test_a_saved_file_keeps_its_values(saved):
    model = scratchlm.load(saved / "ngram.npz")  # A Witten-Bell bigram of "a b c" and "a c".
    unigram = (1 + 4 / 5) / (7 + 4)
    assert (model.order, model.smoothing) == (2, "witten-bell")
    assert model.prob("b") == pytest.approx(unigram)
    assert model.prob("b", "a") == pytest.approx((1 + 2 * unigram) / (2 + 2))
    assert model.prob("b", "c") == pytest.approx(unigram / 3)
