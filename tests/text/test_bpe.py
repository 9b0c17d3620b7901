"""Byte-level BPE: its rules, and its fast twins against the readable code."""

import copy
import json
import pickle
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm.errors import InputError, SettingsError
from scratchlm.text import numbering
from scratchlm.text.tokenizers import BPETokenizer
from scratchlm.text.tokenizers.bpe import counting, fast_encoding, fast_merges, merges
from scratchlm.text.tokenizers.bpe.alphabet import ALPHABET
from scratchlm.text.tokenizers.bpe.pretokenize import split_words

PARTS = [*"abstmdrevlA  '12²Ⅷ一é\u0301東🙂.!_\n\r\t\x00\x1c\x85\xa0\u3000", "</s>", "<|endoftext|>"]
PARTS += ["'ll"]
texts = st.lists(st.sampled_from(PARTS), max_size=40).map("".join) | st.text(max_size=40)


@pytest.fixture(scope="module")
def vocabulary():
    text = "".join(random.Random(0).choices(PARTS, k=8000))
    return Corpus.from_text(text, Tokenizer("bpe"), vocab_size=500).vocabulary


def test_words_follow_the_rules_of_gpt2():
    assert split_words("I'll pay  42€, naïve\n\n") == [
        *("I", "'ll", " pay", " ", " 42", "€,", " naïve", "\n\n")
    ]
    assert split_words("pay  42", split_digits=True) == ["pay", "  ", "4", "2"]


def test_the_most_frequent_pair_is_merged_first():
    tokenizer = Tokenizer("bpe").learn(["low lower lowest\nbest"])
    assert tokenizer.merges == (("l", "o"), ("lo", "w"), ("Ġ", "low"), ("e", "s"), ("es", "t"))
    assert tokenizer.tokenize("slow lowest") == ["s", "low", "Ġlow", "est"]


def test_the_size_counts_everything_and_there_is_no_unk(vocabulary):
    assert (len(vocabulary), vocabulary.unk_id) == (500, None)
    assert vocabulary.words[:257] == ("<|endoftext|>", *ALPHABET)
    assert vocabulary.start_id == vocabulary.end_id


@settings(max_examples=200)
@given(texts)
def test_any_text_comes_back_exactly(vocabulary, text):
    ids = vocabulary.encode(text)
    assert not vocabulary.special_ids & set(ids.tolist())
    assert vocabulary.decode(ids) == "".join(vocabulary.stream(ids)) == text


@given(texts)
def test_a_span_is_the_characters_that_a_token_has_bytes_of(vocabulary, text):
    owners = [i for i, character in enumerate(text) for _ in character.encode()]
    tokenizer = vocabulary.tokenizer
    for token, span in zip(tokenizer.tokenize(text), tokenizer.spans(text), strict=True):
        assert span == (owners[0], owners[len(token) - 1] + 1)
        del owners[: len(token)]


@given(st.lists(st.integers(0, 499)))
def test_output_never_shows_half_a_character(vocabulary, ids):
    assert "".join(vocabulary.stream(ids)) == vocabulary.decode(ids)
    assert "\ufffd" not in vocabulary.decode(ids)


def test_a_character_appears_with_its_last_byte(vocabulary):
    ids = vocabulary.encode("ж")
    assert list(vocabulary.stream(ids)) == ["", "ж"]
    assert vocabulary.labels(ids) == ["<0xD0>", "<0xB6>"]
    assert vocabulary.decode(ids[:1]) == ""


def test_a_newline_is_text_and_the_end_token_ends_a_document(vocabulary, tmp_path):
    (tmp_path / "a.txt").write_text("a b\n\n</s> c\n", encoding="utf-8")
    corpus = Corpus.from_files([tmp_path / "a.txt"] * 2, vocabulary=vocabulary)
    assert [vocabulary.decode(ids[:-1]) for ids in corpus] == ["a b\n\n</s> c\n"] * 2


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.text("ab", min_size=1, max_size=20).map(str.encode) | st.binary(min_size=1),
        st.integers(1, 4),
    ),
    st.integers(0, 30),
    st.integers(1, 3),
)
def test_fast_learning_equals_the_readable(words, most, min_count):
    expected = merges.learn_merges(words, most, min_count)
    assert fast_merges.learn_merges(words, most, min_count) == expected


@settings(max_examples=200)
@given(st.lists(texts, min_size=1, max_size=4), st.booleans())
def test_fast_encoding_equals_the_readable(vocabulary, documents, split_digits):
    tokenizer = replace(vocabulary.tokenizer, split_digits=split_digits)
    words = [word.encode() for text in documents for word in split_words(text, split_digits)]
    assert fast_encoding.count_words(documents, split_digits) == Counter(words)
    tokens = [*tokenizer.all_tokens, None]
    expected = [token for text in documents for token in (*tokenizer.tokenize(text), None)]
    assert [tokens[i] for i in tokenizer.fast_encoder.encode(documents)] == expected


@settings(max_examples=100)
@given(st.text("ab", max_size=30), st.data())
def test_fast_encoding_equals_the_readable_for_merges_in_any_order(word, data):
    pieces = st.text("ab", min_size=1, max_size=2)
    tokenizer = BPETokenizer(merges=data.draw(st.lists(st.tuples(pieces, pieces), max_size=20)))
    fast = [tokenizer.all_tokens[i] for i in tokenizer.fast_encoder.encode([word])[:-1]]
    ranks = {pair: rank for rank, pair in enumerate(tokenizer.merges)}
    assert fast == merges.apply_merges(word, ranks) == fast_merges.apply_merges(word, ranks)


def test_only_the_rarest_words_are_forgotten_in_a_long_stream(monkeypatch):
    monkeypatch.setattr(counting, "_MOST_BYTES", 100)
    monkeypatch.setattr(counting, "_CHARACTERS_AT_ONCE", 500)
    counts = counting.count_words((f"the {i} cats" for i in range(2000)), False, fused=False)
    assert counts.most_common(2) == [(b"the", 2000), (b" cats", 2000)]
    assert 90 < sum(map(len, counts)) <= 100


def test_it_needs_no_numba_when_it_is_not_fused():
    program = """
import sys
from scratchlm.text.tokenizers import Tokenizer, learn_tokenizer
text = "a" * 100 + " bc" * 40_000
assert learn_tokenizer(Tokenizer("bpe"), [text], fused=False).tokenize(text)[-1] == "Ġbc"
assert "numba" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-X", "utf8", "-c", program]).returncode == 0


def test_before_it_learns_every_byte_is_a_token():
    tokenizer = Tokenizer("bpe")
    assert tokenizer.tokenize(" é") == ["Ġ", "Ã", "©"]
    assert tokenizer.spans(" é") == [(0, 1), (1, 2), (1, 2)]
    assert tokenizer.join(["Ġ", "Ã", "©"]) == " é"


def test_a_long_corpus_gets_the_same_ids(vocabulary, monkeypatch):
    documents = [" ".join(map(str, range(2000))), "", "東\n"]
    expected = Corpus.from_sentences(documents, vocabulary).ids.tolist()
    monkeypatch.setattr(numbering, "_CHARACTERS_WORTH_COMPILING", 0)
    assert Corpus.from_sentences(documents, vocabulary).ids.tolist() == expected


@pytest.mark.parametrize("letters", ["a", "abcdefgh", " "])
def test_one_huge_word_is_learned_and_cut(letters):
    """In quadratic time this takes many minutes."""
    word = "".join(random.Random(0).choices(letters, k=60_000))
    tokenizer = Tokenizer("bpe").learn([word], 400)
    tokens = tokenizer.tokenize(word)
    assert tokenizer.join(tokens) == word
    assert not set(pairwise(tokens)) & set(tokenizer.merges)


def test_it_is_a_value_that_can_be_saved(vocabulary):
    tokenizer = vocabulary.tokenizer
    assert pickle.loads(pickle.dumps(tokenizer)) == copy.deepcopy(tokenizer) == tokenizer
    assert tokenizer.learn(["other text"]) == tokenizer != Tokenizer("bpe")
    assert Vocabulary.from_json(json.loads(json.dumps(vocabulary.to_json()))) == vocabulary


def test_mistakes_are_refused(vocabulary):
    with pytest.raises(SettingsError, match="at least 257"):
        Corpus.from_text("a", Tokenizer("bpe"), vocab_size=100)
    with pytest.raises(SettingsError, match="lowercase"):
        Tokenizer("bpe", lowercase=True)
    with pytest.raises(SettingsError, match="has learned its merges"):
        Corpus.from_text("a", vocabulary.tokenizer, vocab_size=300)
    with pytest.raises(SettingsError, match="subclass BPETokenizer"):
        type("Mine", (Tokenizer,), {})("bpe")
    with pytest.raises(InputError, match="not from lists of tokens"):
        Corpus.from_text([["a"]], Tokenizer("bpe"))
    with pytest.raises(InputError, match="lone surrogate"):
        vocabulary.encode("a\ud800")
