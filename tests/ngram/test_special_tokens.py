"""N-gram models on vocabularies whose special tokens are not the usual three."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, LanguageModel, Tokenizer, Vocabulary, train_ngram
from scratchlm.errors import InputError
from scratchlm.ngram import NgramCounts, write_arpa
from scratchlm.ngram.settings import SMOOTHINGS
from tests.contract import HELD_OUT, TEXT

SPACES = Tokenizer("whitespace", keep_blank_lines=True)
USUAL = Vocabulary([*"abc"], SPACES)
SHARED = Vocabulary(["a", "b", "<e>", "c"], SPACES, unk=None, start="<e>", end="<e>")
APART = Vocabulary(["<e>", "a", "b", "c", "<b>"], SPACES, unk=None, start="<b>", end="<e>")
lines = st.lists(st.lists(st.sampled_from("abc"), max_size=6).map(" ".join), min_size=1)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@given(lines, lines, st.integers(1, 4), st.sampled_from([SHARED, APART]), st.booleans())
def test_the_ids_of_special_tokens_change_no_probability(
    smoothing, text, held_out, order, vocabulary, is_pruned
):
    options = {"closed_vocabulary": True}
    if is_pruned and smoothing not in ("mle", "stupid-backoff"):
        options["prune"] = 0.0123
    scores = []
    for words in (USUAL, vocabulary):
        corpus, valid = (Corpus.from_sentences(part, words) for part in (text, held_out))
        model = train_ngram(corpus, order, smoothing, valid=valid, **options)
        scores.append(model.score(valid))
    assert_allclose(*scores, atol=1e-4)
    assert_allclose(LanguageModel.score(model, valid), scores[1], atol=1e-4)
    traced = [trace.prob for line in held_out for trace in model.trace(line)]
    assert_allclose(traced, np.exp(scores[1]), atol=1e-5)
    if model.normalized:
        assert np.exp(model.log_probs(model.read(valid.ids[:-1]))).sum() == pytest.approx(1, 1e-4)


def test_markers_name_the_start_and_the_end_however_they_are_spelt():
    counts = NgramCounts(Corpus.from_sentences(["a b", "a"], SHARED), 2)
    assert (counts["<s> a"], counts["a </s>"], counts[["b", "<e>"]], counts["</s>"]) == (2, 1, 1, 2)
    assert train_ngram(counts, smoothing="mle").prob("</s>", "a") == pytest.approx(0.5)
    with pytest.raises(InputError, match="differ in vocabulary"):
        counts + NgramCounts(Corpus.from_sentences(["a"], APART), 2)


def test_a_bpe_model():
    model = train_ngram(Corpus.from_text(TEXT, Tokenizer("bpe")))
    assert np.exp(model.log_probs(model.start())).sum() == pytest.approx(1)
    assert model.prob("\n", " the mat") > 0.5
    assert scratchlm.evaluate(model, HELD_OUT + "東京").oov == 0


def test_a_saved_bpe_model_opens(saved):
    model = scratchlm.load(saved / "bpe.npz")
    assert model.vocabulary.labels(model.vocabulary.encode("the mat")) == ["the", " mat"]
    assert model.prob("\n", " the mat") == pytest.approx(0.7569623)


def test_arpa_refuses_other_special_tokens(tmp_path):
    with pytest.raises(InputError, match="special tokens other than"):
        write_arpa(train_ngram(Corpus.from_sentences(["a"], SHARED)), tmp_path / "lm.arpa")
