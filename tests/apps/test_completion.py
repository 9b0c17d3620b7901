from math import exp

import numpy as np
import pytest

from scratchlm.apps import complete
from scratchlm.errors import InputError, SettingsError


@pytest.mark.parametrize(
    ("prefix", "text", "rest"),
    [
        ("The stock ", "market", "market"),
        ("The stock", "market", " market"),
        ("The stock mar", "market", "ket"),
        ("She signed the form.\nIt is hard to rec", "recognize", "ognize"),
    ],
)
def test_every_model_completes(model, prefix, text, rest):
    found = complete(model, prefix)
    assert (found[0].text, found[0].rest) == (text, rest)
    probabilities = [completion.probability for completion in found]
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0.5 < sum(probabilities) < 1.0001
    assert len({completion.rest for completion in found}) == len(found) <= 5
    assert all(completion.rest.strip() and "<" not in completion.rest for completion in found)


def test_every_model_completes_a_phrase(model):
    assert complete(model, "It is ha", words=3)[0].rest == "rd to recognize"


def test_next_words_are_the_models_own(ngram):
    model = ngram()
    log_probs = model.log_probs(model.read(model.vocabulary.encode("said that")))[0]
    ids = [i for i in np.argsort(-log_probs, kind="stable") if i > model.vocabulary.end_id][:20]
    found = complete(model, "said that ", top=20)
    assert [completion.text for completion in found] == model.vocabulary.tokens(ids)
    assert [completion.probability for completion in found] == pytest.approx(np.exp(log_probs[ids]))


def test_a_word_may_be_finished_or_not(ngram):
    model = ngram()
    fitting = {word: model.prob(word, "said that") for word in ("the", "their", "there", "they")}
    total = sum(fitting.values())
    expected = {word[3:]: p / total for word, p in fitting.items() if word != "the"}
    for word in model.vocabulary.words[3:]:
        rest = word if word in ",." else " " + word
        expected[rest] = fitting["the"] / total * model.prob(word, "that the")
    found = {c.rest: c.probability for c in complete(model, "He said that the", top=1000)}
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_word_of_characters_ends_in_any_way(ngram):
    model = ngram("char", "ab\nab c\nab,\nabc", order=3, smoothing="mle")
    found = {completion.text: completion.probability for completion in complete(model, "a")}
    assert found == pytest.approx({"ab": 0.75, "abc": 0.25})


def test_a_phrase_stops_at_the_sentences_end(ngram):
    model = ngram()
    best = complete(model, "She signed ", words=9)[0]
    assert best.rest == "the form."
    assert best.probability == pytest.approx(
        exp(sum(np.log([t.prob for t in model.trace("She signed the form.")[2:]])))
    )


def test_case_and_punctuation_follow_the_typist(ngram, treebank):
    assert complete(treebank, "THE STOCK MAR")[0].text == "MARKET"
    assert complete(treebank, 'He said, "The gov')[0].rest == "ernment"
    assert complete(treebank, "the (U.")[0].text == "U.S."
    assert [c.text for c in complete(ngram(), "in Mar")] == ["March"]
    assert [c.text for c in complete(ngram(), "The company’")] == ["company’s"]
    assert complete(ngram(), "The stock market rose")[0].rest == ","


def test_an_unknown_word_is_finished(ngram):
    assert complete(ngram(), "the zebra")[0].text == complete(ngram(), "the zebra ")[0].text


def test_an_unsmoothed_model_may_have_nothing_to_say(ngram):
    model = ngram(smoothing="mle")
    assert complete(model, "The stock gov") == complete(model, "She signed the form. ") == []


def test_mistakes(ngram):
    with pytest.raises(SettingsError, match="top"):
        complete(ngram(), "the", top=0)
    with pytest.raises(InputError, match="not a next-word model"):
        complete("model.npz", "the")


def test_a_subword_model_writes_the_half_typed_word_again(ngram):
    model = ngram("bpe")
    for typed in range(len("government")):
        (best,) = complete(model, "a letter from the " + "government"[:typed], top=1)
        assert best.text == "government"
        assert 0.8 < best.probability <= 1
    assert all("\ufffd" not in found.rest for found in complete(model, "a café é", top=30))


def test_a_misspelt_keyword_names_the_right_one(ngram):
    with pytest.raises(TypeError, match="did you mean 'words'"):
        complete(ngram(), "the", word=2)
