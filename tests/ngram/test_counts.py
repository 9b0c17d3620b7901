from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

from scratchlm import Corpus, Tokenizer, Vocabulary
from scratchlm._support import machine
from scratchlm.errors import InputError, SettingsError, TooLargeError
from scratchlm.ngram import NgramCounts, counts as counting, kernels, train_ngram
from scratchlm.ngram.settings import require_room
from tests.ngram.reference import corpora, count, zipf_text


@given(corpora, st.integers(1, 12))
def test_counts_equal_a_counters(corpus, order):
    counts, expected = NgramCounts(corpus, order), count(corpus, order)
    assert dict(counts.items()) == expected
    assert sorted(counts) == sorted(expected)
    for ngram in expected:
        assert counts[ngram] == counts[" ".join(ngram)] == expected[ngram]
        assert counts[ngram[::-1]] == expected[ngram[::-1]]
    ranked = [c for _, c in counts.most_common(order)]
    assert ranked == sorted((c for g, c in expected.items() if len(g) == order), reverse=True)


@given(corpora, corpora, st.integers(1, 10))
def test_merging_equals_counting_both_texts(first, second, order):
    merged = NgramCounts(first, order) + NgramCounts(second, order)
    assert dict(merged.items()) == count(first + second, order)
    both = train_ngram(first + second, order)
    corpus = Corpus.from_text(second + first, vocabulary=both.vocabulary)
    model = train_ngram(merged)
    np.testing.assert_allclose(
        model.score(corpus.renumbered(model.vocabulary)), both.score(corpus), rtol=1e-6
    )


def test_characters():
    counts = NgramCounts(Corpus.from_text("a b a b\n\nab", Tokenizer("char")), 3)
    assert [counts[g] for g in ("a b", " ", "<s>a", "b\n", "<s></s>")] == [2, 3, 2, 2, 1]


def test_looking_up():
    counts = NgramCounts(Corpus.from_text("The cat, the <unk>", Tokenizer(lowercase=True)), 2)
    assert counts["THE"] == counts[["THE"]] == 2
    assert counts.most_common(1, 1) == [(("the",), 2)]
    assert "cat," in counts and "the <unk>" in counts and "the zebra" not in counts
    with pytest.raises(InputError, match="1 to 2 tokens, not of 3"):
        counts["the cat,"]
    with pytest.raises(InputError, match="not text"):
        counts[3]
    with pytest.raises(InputError, match="order or tokenizer"):
        counts + NgramCounts("a", 2)
    with pytest.raises(SettingsError, match="of order 2"):
        train_ngram(counts, 3)


def test_the_lockstep_search_equals_the_plain_one():
    trie = NgramCounts(zipf_text(400), 3)._trie
    rng = np.random.default_rng(0)
    for n in (1, 2):
        parents = rng.choice(np.arange(len(trie))[trie.level(n)], 3000)
        words = rng.zipf(1.3, 3000) % trie.sizes()[0]
        contexts = trie.ngrams(parents, n).tolist()
        expected = [trie.find([*h, w]) for h, w in zip(contexts, words, strict=True)]
        assert trie.children(parents, words).tolist() == expected
        assert Counter(node == kernels.UNSEEN for node in expected)[False] > 100


def test_too_much_is_refused_before_the_high_orders_are_counted(monkeypatch):
    ids = np.append(np.random.default_rng(0).integers(3, 1003, 100_000), 2)
    corpus = Corpus(ids, Vocabulary(map(str, range(1000))))
    monkeypatch.setattr(machine, "memory_limit", lambda: 2.2e8)
    assert NgramCounts(corpus, 3).order == 3
    counted, number = [], counting.number_ngrams
    monkeypatch.setattr(counting, "number_ngrams", lambda *a: counted.append(1) or number(*a))
    with pytest.raises(TooLargeError, match="lower order"):
        NgramCounts(corpus, 10)
    assert len(counted) == 1


def test_more_ngrams_than_int32_can_number_are_refused(monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: 1e15)
    with pytest.raises(TooLargeError, match="billion"):
        require_room(1e9, [10**9] * 3)
