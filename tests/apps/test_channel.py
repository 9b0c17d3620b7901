from string import ascii_lowercase

import pytest
from hypothesis import given, strategies as st

from scratchlm import Vocabulary
from scratchlm.apps.channel import Dictionary, slip_probability
from scratchlm.apps.reading import Reader

WORDS = st.text("abcé", min_size=1, max_size=5)


def one_edit(word):
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
    edits = {a + b[1:] for a, b in cuts} | {a + b[1::-1] + b[2:] for a, b in cuts}
    edits |= {a + c + b[k:] for a, b in cuts for c in ascii_lowercase + "é" for k in (0, 1)}
    return edits - {word}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("frm", 1 / 16), ("from", 1 / 16), ("farm", 1 / 416), ("forms", 1 / 416), ("fr", 0)],
)
def test_the_four_slips(typed, expected):
    assert slip_probability("form", typed) == pytest.approx(expected)


@given(st.lists(WORDS, max_size=40), WORDS)
def test_the_shortlist_loses_no_word(words, typed):
    dictionary = Dictionary(Reader(Vocabulary(words)))
    assert set(dictionary.near(typed, 1)) == one_edit(typed) & set(words)
    within_two = {word for word in words if slip_probability(word, typed, 2)} - {typed}
    assert set(dictionary.near(typed, 2)) == within_two


def test_a_new_form_of_a_known_word_is_likelier_than_a_typo():
    stems = ["report", "market", "letter", "profit", "garden", "window"]
    dictionary = Dictionary(Reader(Vocabulary([*stems, *(stem + "s" for stem in stems[1:])])))
    assert dictionary.log_prob_if_new("reports") > dictionary.log_prob_if_new("reportk") + 5
