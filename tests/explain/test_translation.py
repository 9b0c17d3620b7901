import numpy as np
import pytest

import scratchlm
from scratchlm.errors import InputError
from scratchlm.explain import explain
from tests.explain.helpers import PAIRS

SOURCES, TARGETS = zip(*PAIRS, strict=True)


def test_each_pair_has_the_models_own_alignment_and_scores(translator):
    page = explain(translator, SOURCES, target=TARGETS)
    for weights, pair in zip(page["alignment"].weights, PAIRS, strict=True):
        np.testing.assert_allclose(weights, translator.attention_weights(*pair), atol=1e-6)
    expected = translator.score(translator.dataset(PAIRS))
    np.testing.assert_allclose(page["tokens"].log_probs, expected, rtol=1e-5)
    word = translator.vocabulary.id("dog")
    assert page["next_word"].probs(4)[word] == pytest.approx(np.exp(expected[4]), rel=1e-5)
    assert page.notices == []


def test_gates_are_taken_after_each_token(translator):
    page = explain(translator, "die katze", target="the cat")
    decoder = translator.given("die katze")
    _, cells = decoder.read(translator.vocabulary.encode("the cat"))
    np.testing.assert_allclose(page["gates"].values["cell"][0, 1], cells[0][1][0], atol=1e-6)
    forwards = decoder.states[0, :, :3]
    np.testing.assert_allclose(page["source_gates"].values["hidden"][0], forwards, atol=1e-6)


@pytest.mark.filterwarnings("ignore::scratchlm.errors.ScratchlmWarning")
def test_without_a_target_it_is_what_translate_gives(translator):
    page = explain(translator, "ein hund")
    joined = translator.vocabulary.tokenizer.join(page["tokens"].tokens)
    assert joined.strip() == scratchlm.translate(translator, "ein hund")
    assert "own translation" in page.notices[0]


def test_a_tab_separates_source_and_target(translator):
    page = explain(translator, "die katze\tthe cat\n\nein hund\ta dog\n")
    assert page["alignment"].targets == [["the", "cat", "</s>"], ["a", "dog", "</s>"]]


@pytest.mark.parametrize(("limit", "lengths"), [(10, [3, 4, 3]), (8, [3, 4]), (3, [3]), (1, [1])])
def test_the_limit_cuts_between_sentences_if_it_can(translator, limit, lengths):
    page = explain(translator, SOURCES, target=TARGETS, max_tokens=limit)
    assert [weights.shape for weights in page["alignment"].weights] == [(n, n) for n in lengths]
    assert bool(page.notices) == (limit < 10)


def test_sides_of_different_lengths_are_refused(translator):
    with pytest.raises(InputError, match="source has 3 lines and the target has 2"):
        explain(translator, SOURCES, target=TARGETS[:2])
    assert len(explain(translator, SOURCES, target=[*TARGETS, ""])["alignment"].weights) == 3


def test_what_a_translator_lacks_is_left_out(translator):
    assert list(explain(translator)) == ["training", "embeddings", "source_embeddings", "model"]
    plain = scratchlm.Seq2SeqModel(
        translator.source_vocabulary, translator.vocabulary, hidden=4, attention=False, cell="rnn"
    )
    page = explain(plain, "die katze", target="the cat")
    assert "alignment" not in page
    assert list(page["gates"].values) == ["hidden"]
