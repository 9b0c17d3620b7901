"""The compiled way of reading long texts equals the plain one."""

from unittest.mock import patch

import pytest
from hypothesis import given, settings, strategies as st

from scratchlm import Corpus, Tokenizer, Vocabulary, _machine
from scratchlm.errors import TooLargeError
from scratchlm.text import numbering as module

PARTS = ["a", "b", "ab", "A", "Σ", "é", "e\u0301", "\u0301", "日", "3", ".", ",", "'", "-", "<unk>"]
GAPS = [" ", " ", " ", "  ", "\t", "\xa0", "\u3000", "\0", "\ud800"]
tokenizers = st.builds(Tokenizer, st.sampled_from(["word", "whitespace"]), st.booleans())


def both_ways(read):
    with patch.multiple(module, _CHARACTERS_WORTH_COMPILING=0, _SENTENCES_AT_ONCE=3):
        fast = read()
    plain = read()
    assert fast.vocabulary == plain.vocabulary
    assert fast.ids.tolist() == plain.ids.tolist()


@pytest.mark.parametrize("parts", ["ab ", PARTS + GAPS, ["<s>", "</S>", "\n", "a", " ", " "]])
@settings(max_examples=100)
@given(st.data(), tokenizers)
def test_pieces_equal_sentences(parts, data, tokenizer):
    lines = data.draw(st.lists(st.lists(st.sampled_from(list(parts))).map("".join), min_size=1))
    both_ways(lambda: Corpus.from_text([*lines, "a"], tokenizer))
    both_ways(lambda: Corpus.from_sentences(lines, Vocabulary(PARTS, tokenizer)))


def test_words_that_share_a_slot_stay_apart():
    words = [str(i) for i in range(5000)]
    both_ways(lambda: Corpus.from_text([" ".join(words), " ".join(words[::-7])]))


def test_reading_stops_before_memory_is_full(monkeypatch):
    monkeypatch.setattr(module, "_SENTENCES_AT_ONCE", 10)
    monkeypatch.setattr(_machine, "memory_limit", lambda: 1000)
    with pytest.raises(TooLargeError, match="use part of it"):
        Corpus.from_text(["a b c"] * 100)
