from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

import scratchlm
from scratchlm.errors import InputError
from scratchlm.explain import stats
from tests.explain.helpers import TRAIN

sentences = st.lists(
    st.lists(st.sampled_from(["a", "b", "c", "d", "<unk>"]), min_size=1, max_size=6),
    min_size=1,
    max_size=6,
)


def ngrams(text, n):
    padded = [["<s>"] * (n > 1) + [*words, "</s>"] for words in text]
    return [tuple(words[i : i + n]) for words in padded for i in range(len(words) - n + 1)]


@given(sentences, sentences)
def test_the_counts_are_those_of_plain_python(text, valid):
    found, tokens = stats(text, valid), [word for words in text for word in words]
    counts = Counter(tokens)
    assert (found.sentences, found.tokens, found.types) == (len(text), len(tokens), len(counts))
    assert dict(zip(found.words, found.counts, strict=True)) == counts
    covered = [sum(n for _, n in counts.most_common(k + 1)) for k in range(len(counts))]
    np.testing.assert_allclose(found.coverage * len(tokens), covered)
    assert found.growth[1].tolist() == [len(set(tokens[:n])) for n in found.growth[0]]
    expected = [
        np.mean([ngram not in ngrams(text, n) for ngram in ngrams(valid, n)])
        for n in range(1, 6)
        if ngrams(valid, n)
    ]
    np.testing.assert_allclose(found.unseen, expected)


def test_without_held_out_text_the_last_tenth_is_held_out():
    found = stats(["a b c"] * 9 + ["a b z"], order=2)
    assert found.unseen.tolist() == [1 / 4, 2 / 4]
    assert (found.tokens, found.types) == (30, 4)


@pytest.mark.parametrize("alpha", [0.8, 1.3])
def test_zipfs_exponent_is_recovered(alpha):
    counts = (5000 * np.arange(1, 201) ** -alpha).round().astype(int)
    found = stats([[f"w{rank}"] * count for rank, count in enumerate(counts)], order=1)
    assert found.zipf_exponent == pytest.approx(alpha, abs=0.01)
    assert found.describe()["zipf_coefficient"] == pytest.approx(5000, rel=0.02)


def test_heaps_exponent_is_recovered():
    found = stats([[f"w{int(2 * n**0.6)}" for n in range(10_000)]], order=1)
    assert found.heaps_exponent == pytest.approx(0.6, abs=0.015)


def test_one_word_fits_no_law_but_has_a_plot():
    found = stats("word")
    assert (found.zipf_exponent, found.heaps_exponent, found.unseen.size) == (None, None, 0)
    assert "&lt;svg" in found._repr_html_()


def test_the_plot_shows_the_counts_and_the_fit():
    found = stats(TRAIN)
    points, line = found.figure().axes[0].lines
    assert points.get_ydata().tolist() == found.counts.tolist()
    slope = np.polyfit(*np.log(line.get_data()), 1)[0]
    assert slope == pytest.approx(-found.zipf_exponent)


def test_mistakes_are_named():
    characters = scratchlm.Tokenizer("char")
    with pytest.raises(InputError, match="no tokens"):
        stats(scratchlm.Corpus.from_text("\n\n", characters))
    with pytest.raises(InputError, match="tokenised differently"):
        stats(TRAIN, scratchlm.Corpus.from_text(TRAIN, characters))


def test_the_penn_treebanks_published_counts(data):
    corpus = scratchlm.Corpus.from_files(data / "ptb/train.txt", scratchlm.Tokenizer("whitespace"))
    found = stats(corpus, (data / "ptb/valid.txt").read_text("utf-8"), order=2)
    assert (found.sentences, found.tokens, found.types) == (42_068, 887_521, 9_999)
    assert found.unseen[0] == 0
    assert found.zipf_exponent == pytest.approx(1, abs=0.1)


def test_the_vocabulary_that_covers_each_share():
    found = stats("a " * 50 + "b " * 40 + "c " * 4 + "d d e e f g").describe()["to_cover"]
    assert {row["percent"]: row["vocab_size"] for row in found} == {50: 1, 90: 2, 95: 4, 99: 6}
