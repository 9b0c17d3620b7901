import numpy as np
import pytest

from scratchlm import score_sentences
from scratchlm.apps import rescore, word_error_rate
from scratchlm.errors import InputError, SettingsError
from tests.apps.texts import SENTENCES, TEXT

RIGHT, WRONG = "It is hard to recognize speech.", "It is hard to wreck a nice beach."


def test_every_model_rescores(model):
    nbest = [("u", -10, WRONG), ("v", 0, ""), ("u", -11, RIGHT)]
    assert rescore(model, nbest).best == {"u": RIGHT, "v": ""}
    assert rescore(model, nbest, weight=0).best["u"] == WRONG
    assert rescore(model, nbest, length_bonus=1000).best["u"] == WRONG


def test_the_total(ngram):
    model = ngram()
    settings = {"weight": 0.5, "length_bonus": 2, "unknown_penalty": 3}
    ranked = rescore(model, [(7, -10, WRONG), (7, -11, RIGHT)], **settings).lists[7]
    right, wrong = score_sentences(model, [RIGHT, WRONG])
    assert [(r.text, r.score) for r in ranked] == [(RIGHT, -11), (WRONG, -10)]
    assert [r.log_prob for r in ranked] == pytest.approx([right, wrong])
    totals = [-11 + right / 2 + 2 * 6, -10 + (wrong - 3 * 3) / 2 + 2 * 8]
    assert [r.total for r in ranked] == pytest.approx(totals)


def test_nonsense_does_not_win_as_unk(ngram):
    model = ngram("whitespace", "the <unk>\n" * 20 + "the cat\n")
    nbest = [(0, 0, "THE XQZ"), (0, 0, "THE CAT")]
    assert rescore(model, nbest).best == {0: "THE CAT"}
    assert rescore(model, nbest, unknown_penalty=0).best == {0: "THE XQZ"}


@pytest.mark.parametrize("kind", ["word", "whitespace", "char"])
def test_punctuation_that_the_model_lacks_costs_nothing(ngram, kind):
    model = ngram(kind, TEXT.replace(",", "").replace(".", ""))
    written, bare, wrong = "“She signed, the form.”", "She signed the form", "She signed the house"
    result = rescore(model, [(0, 0, text) for text in (wrong, written, bare)])
    assert [ranked.text for ranked in result.lists[0]] == [written, bare, wrong]
    assert result.lists[0][0].total == pytest.approx(result.lists[0][1].total)


def test_texts_of_probability_zero_are_still_ranked(ngram):
    nbest = [(0, 0, "form the signed"), (0, -1, "She signed the house")]
    assert rescore(ngram(smoothing="mle"), nbest).best == {0: nbest[1][2]}
    assert rescore(ngram(smoothing="mle"), nbest, weight=0).best == {0: nbest[0][2]}


def noisy_lists(scale):
    """Each sentence among copies that lack or repeat a word. The scores favour the short ones."""
    rng, nbest = np.random.default_rng(0), []
    for key, sentence in enumerate(SENTENCES):
        words = sentence.split()
        cuts = [(i, i + step) for i in range(1, len(words) - 1) for step in (-1, 1)]
        for guess in [*(words[:i] + words[j:] for i, j in cuts), words]:
            nbest.append((key, scale * (rng.normal() - 20 * len(guess)), " ".join(guess)))
    return nbest


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_tuning_finds_any_scale(ngram, scale):
    model, nbest, references = ngram(), noisy_lists(scale), dict(enumerate(SENTENCES))
    tuned = rescore(model, nbest, references, tune=True)
    assert tuned.word_error_rate == tuned.word_error_rate_oracle == 0
    assert tuned.word_error_rate_before == 12 / len(" ".join(SENTENCES).split())
    again = rescore(model, nbest, weight=tuned.weight, length_bonus=tuned.length_bonus)
    assert again.best == tuned.best == references


def test_references_alone_only_measure(ngram):
    result = rescore(ngram(), noisy_lists(1), dict(enumerate(SENTENCES)))
    assert (result.weight, result.length_bonus) == (1, 0)
    assert result.word_error_rate == word_error_rate(SENTENCES, result.best.values()) > 0


def test_mistakes(ngram):
    model = ngram()
    with pytest.raises(SettingsError, match="references"):
        rescore(model, [(0, 0, "a")], tune=True)
    with pytest.raises(InputError, match="list 0 has no reference"):
        rescore(model, [(0, 0, "a")], {1: "a"})
    with pytest.raises(InputError, match="no hypotheses"):
        rescore(model, [])
    for nbest in ("nbest.txt", [(0, "a", 1)], [(0, np.nan, "a")]):
        with pytest.raises(InputError, match="hypothesis 1 is not"):
            rescore(model, nbest)
