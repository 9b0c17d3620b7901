"""The compiled way of reading long texts equals the plain one."""

import sys
from unittest.mock import patch

import pytest
from hypothesis import given, settings, strategies as st

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.text import numbering, sentences

PARTS = ["a", "b", "ab", "A", "Σ", "é", "e\u0301", "\u0301", "日", "3", ".", ",", "'", "-", "<unk>"]
GAPS = [" ", " ", " ", "  ", "\t", "\xa0", "\u3000", "\0", "\ud800"]
KINDS = ["word", "whitespace", "ascii_whitespace"]
tokenizers = st.builds(Tokenizer, st.sampled_from(KINDS), st.booleans())


def both_ways(read):
    with (
        patch.object(numbering, "_CHARACTERS_WORTH_COMPILING", 0),
        patch.object(sentences, "_SENTENCES_AT_ONCE", 3),
    ):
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


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(st.sampled_from([*PARTS, *GAPS, "<s>", "</S>", "İ", "\u212a", "\n"])).map("".join),
        min_size=1,
    ),
    st.sampled_from([*KINDS, "char"]),
    st.booleans(),
)
def test_the_fast_count_of_paid_bytes_equals_the_plain_one(lines, kind, lowercase):
    tokenizer = Tokenizer(kind, lowercase)
    expected = [sentences.paid_bytes(line, tokenizer) for line in lines]
    assert sentences.paid_bytes_of_each(lines, tokenizer).tolist() == expected


def test_nothing_is_compiled_unless_fused(monkeypatch):
    monkeypatch.setattr(numbering, "_CHARACTERS_WORTH_COMPILING", 0)
    text = "the cat sat on the mat\n" * 5000
    expected = [Corpus.from_text(text, Tokenizer(kind)).checksum() for kind in ("word", "bpe")]
    for module in ("text.kernels", "text.tokenizers.bpe.fast_encoding"):
        monkeypatch.setitem(sys.modules, f"scratchlm.{module}", None)
    plain = [Corpus.from_text(text, Tokenizer(kind), fused=False) for kind in ("word", "bpe")]
    assert [corpus.checksum() for corpus in plain] == expected
