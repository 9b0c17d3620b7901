import pytest
from hypothesis import given, strategies as st

from scratchlm.apps import word_error_rate
from scratchlm.apps.error_rate import word_errors
from scratchlm.errors import InputError

SENTENCES = st.lists(st.sampled_from("abcd"), max_size=9).map(" ".join)


def test_known_rates():
    assert word_error_rate("recognize speech", "wreck a nice beach") == 2
    assert word_error_rate("Recognize  speech", "RECOGNIZE speech") == 0
    # Errors are pooled, so a long sentence counts for more.
    assert word_error_rate(["a b c d", "e", ""], ["a c d", "", "f"]) == 3 / 5


@given(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=5))
def test_against_nltk(reference, hypotheses):
    distance = pytest.importorskip("nltk").edit_distance
    expected = [distance(reference.split(), text.split()) for text in hypotheses]
    assert word_errors(reference, hypotheses).tolist() == expected


def test_mistakes():
    with pytest.raises(InputError, match="2 references for 1"):
        word_error_rate(["a", "b"], ["a"])
    with pytest.raises(InputError, match="no words"):
        word_error_rate(" ", "a")
