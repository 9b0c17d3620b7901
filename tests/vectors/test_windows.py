import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import Corpus
from scratchlm.vectors.settings import LONGEST_SENTENCE, VectorTraining
from scratchlm.vectors.windows import Sampler, Sentences, keep_probabilities, noise_distribution


def draw(sentences, min_count=1, **settings):
    """The corpus, and the windows of one epoch."""
    corpus, rng = Corpus.from_text(sentences, min_count=min_count), np.random.default_rng(0)
    counts, pieces = corpus.counts(), Sentences(corpus)
    counts[:3] = 0
    sampler = Sampler(counts, VectorTraining(**settings))
    return corpus, [sampler.draw(pieces, job, rng) for job in pieces.jobs(rng, VectorTraining())]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 6))
def test_a_window_holds_its_centres_neighbours_in_one_sentence(lengths, window):
    text = [[f"{s}-{i}" for i in range(length)] for s, length in enumerate(lengths)]
    corpus, (windows,) = draw(text, window=window, sample=0)
    words = corpus.vocabulary.tokens(windows.words)
    assert sorted(words) == sorted(word for sentence in text for word in sentence)
    for word, start, stop in zip(words, windows.starts, windows.stops, strict=True):
        s, i = map(int, word.split("-"))
        assert words[start:stop] in [
            text[s][max(i - r, 0) : i + r + 1] for r in range(1, window + 1)
        ]


def test_every_reach_is_equally_likely():
    _, (windows,) = draw([["a", "b"] * 400] * 30, window=4, sample=0)
    reaches = windows.stops - 1 - np.arange(len(windows.words))
    assert_allclose(np.bincount(reaches) / len(reaches), [0, 0.25, 0.25, 0.25, 0.25], atol=0.01)


def test_windows_close_over_rare_words():
    corpus, (windows,) = draw(["a x y z b", "a p q b"], min_count=2, window=1, sample=0)
    assert corpus.vocabulary.tokens(windows.words) == ["a", "b", "a", "b"]
    assert (windows.starts.tolist(), windows.stops.tolist()) == ([0, 0, 2, 2], [2, 2, 4, 4])


def test_frequent_words_are_thinned_and_noise_is_flattened():
    corpus, jobs = draw([["a"] * 81 + ["b"] * 16 + ["c"]] * 1000, sample=0.01)
    kept = np.bincount(np.concatenate([windows.words for windows in jobs]))
    ratio = 0.01 * 98 / np.array([81, 16, 1])
    assert_allclose(kept[3:] / corpus.counts()[3:], np.minimum(ratio**0.5 + ratio, 1), rtol=0.04)
    noise = np.bincount(np.concatenate([windows.negatives.ravel() for windows in jobs]))
    assert_allclose(noise / noise.sum(), np.array([0, 0, 0, 27, 8, 1]) / 36, rtol=0.05)


def test_one_huge_line_is_shared_out_and_no_word_is_lost():
    corpus, jobs = draw([[str(i) for i in range(70_000)]], sample=0)
    assert len(jobs) == 3
    assert sorted(np.concatenate([job.words for job in jobs])) == sorted(corpus.ids[:-1])
    assert Sentences(corpus).lengths.max() == LONGEST_SENTENCE


def test_the_probabilities_are_gensims():
    word2vec = pytest.importorskip("gensim.models.word2vec")
    counts = np.array([5000, 900, 70, 20, 5])
    model = word2vec.Word2Vec(sample=0.003)
    model.build_vocab_from_freq({str(i): count for i, count in enumerate(counts.tolist())})
    keep = [model.wv.get_vecattr(str(i), "sample_int") / 2**32 for i in range(len(counts))]
    assert_allclose(keep_probabilities(counts, 0.003), keep, rtol=1e-6)
    assert_allclose(noise_distribution(counts).cumsum(), model.cum_table / 2**31, rtol=1e-6)
