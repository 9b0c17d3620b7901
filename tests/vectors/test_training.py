import io
import math
import sys
import threading
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scratchlm import Corpus, Tokenizer
from scratchlm.errors import DivergedError, InputError, SettingsError, TooLargeError
from scratchlm.vectors import train_vectors, training
from scratchlm.vectors.settings import VectorTraining
from tests.vectors.texts import knows_the_topics, topic_lines

LINES = topic_lines(300)
methods = pytest.mark.parametrize("method", ["skipgram", "cbow"])


def train(text=LINES, valid=None, **settings):
    return train_vectors(text, valid, **{"embedding": 12, "progress": False, **settings})


@methods
@pytest.mark.parametrize("threads", [1, 3])
def test_words_of_one_topic_end_up_together(method, threads):
    vectors = train(topic_lines(7000), method=method, threads=threads, epochs=2)
    assert knows_the_topics(vectors)
    assert vectors.vectors.shape == (35, 12)


@methods
def test_the_loss_falls_from_that_of_knowing_nothing(method):
    history = train(valid=topic_lines(200, seed=1), method=method).training["history"]
    assert [row["epoch"] for row in history] == [1, 2, 3, 4, 5]
    for name in ("train_loss", "valid_loss"):
        assert 0 < history[-1][name] < history[0][name] < 6 * math.log(2)


@methods
def test_one_thread_is_exactly_reproducible(method, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        train(topic_lines(4000), method=method, threads=1, epochs=2, seed=seed).save(
            tmp_path / name
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not np.allclose(*(np.load(tmp_path / name)["vectors"] for name in "ac"))


def test_validation_changes_no_vector():
    assert_array_equal(train(valid=LINES[:50]).vectors, train().vectors)


def test_the_rate_falls_evenly_to_zero(monkeypatch):
    seen, descend = [], training.descend
    monkeypatch.setattr(training, "descend", lambda *a: seen.append(a[3]) or descend(*a))
    train(topic_lines(4000), epochs=2, lr=0.04, sample=0, threads=1)
    rates = np.concatenate(seen)
    assert rates == pytest.approx(np.linspace(0.04, 0, 80_000, endpoint=False), abs=1e-7)


def test_strings_are_sentences_and_not_lists_of_characters():
    expected = train([line.split() for line in LINES])
    for text in LINES, "\n".join(LINES), Corpus.from_text(LINES):
        assert_array_equal(train(text).vectors, expected.vectors)
    assert "cat0" in expected and "c" not in expected


def test_an_iterator_trains_every_epoch_and_a_spent_one_is_refused():
    lines = iter(LINES)
    assert_array_equal(train(lines).vectors, train().vectors)
    with pytest.raises(InputError, match="iterator can be read only once"):
        train(lines)


@methods
def test_words_far_into_one_line_are_trained(method):
    line = " ".join(["x y"] * 6000 + sorted(topic_lines(1000)))
    assert knows_the_topics(train(line, method=method, sample=0))


def test_a_min_count_that_removes_every_word_is_named():
    with pytest.raises(InputError, match="no word occurs 5 times: lower min_count"):
        train("the cat sat on the mat")
    assert len(list(train("the cat sat on the mat", min_count=1))) == 5


def test_a_corpus_keeps_its_vocabulary_but_unseen_words_get_no_vector():
    vocabulary = Corpus.from_text([*LINES, "zebra"]).vocabulary
    corpus = Corpus.from_text([*LINES, "yak cat0"], vocabulary=vocabulary)
    vectors = train(corpus)
    assert vectors.vocabulary == vocabulary
    assert set(vocabulary) - set(vectors) == {"<unk>", "<s>", "</s>", "zebra"}
    assert "zebra" not in train(corpus, min_count=1).vocabulary


@pytest.mark.parametrize(
    "text, valid, message",
    [
        ("a a a a a a", None, "two different words"),
        (["a", "b"] * 9, None, "no sentence of the text has two words"),
        (LINES, "only strangers here", "no sentence of the validation text"),
    ],
)
def test_a_text_with_nothing_to_predict_is_refused(text, valid, message):
    with pytest.raises(InputError, match=message):
        train(text, valid)


@methods
@pytest.mark.parametrize("lr", [5, 100])
def test_divergence_is_an_error(method, lr):
    with pytest.raises(DivergedError, match="lower lr"):
        train(method=method, lr=lr)


@methods
@pytest.mark.parametrize("settings", [{"window": 1000}, {"negative": 100}, {"window": 1}])
def test_extreme_settings_train(method, settings):
    assert knows_the_topics(train(topic_lines(1000), method=method, sample=0, **settings))


@pytest.mark.parametrize("name", ["embedding", "window", "negative", "epochs", "lr", "threads"])
def test_a_setting_of_zero_is_refused(name):
    with pytest.raises(SettingsError, match=f"^{name} must be"):
        train(**{name: 0})


def test_too_many_vectors_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("scratchlm._support.machine.memory_limit", lambda: 1e6)
    with pytest.raises(TooLargeError, match="lower embedding"):
        train(embedding=4000)


def test_defaults_follow_the_length_of_the_text(monkeypatch):
    monkeypatch.setattr("scratchlm.vectors.settings.usable_cores", lambda: 8)
    short, long = (VectorTraining().completed(tokens) for tokens in (10_000, 10**8))
    assert (short.sample, short.threads, long.sample, long.threads) == (0.01, 1, 1e-4, 8)
    assert VectorTraining(sample=0).completed(10).sample == 0


def test_a_terminal_gets_a_bar_and_a_line_for_each_epoch(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    train(progress=True, epochs=2)
    assert "%|" in sys.stderr.getvalue() and "epoch 2: training loss" in sys.stderr.getvalue()


def test_an_interrupt_stops_the_threads_and_drops_the_waiting_jobs(monkeypatch):
    threads = threading.active_count()

    def interrupt(bar, tokens):
        raise KeyboardInterrupt

    monkeypatch.setattr(training.tqdm, "monitor_interval", 0)
    monkeypatch.setattr(training.tqdm, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(topic_lines(100) * 200, threads=2, epochs=10**9)
    assert threading.active_count() <= threads


@methods
def test_real_text_gives_the_cosines_that_gensim_finds(method, data):
    word2vec = pytest.importorskip("gensim.models.word2vec")
    path, shared = data / "multi30k/train.en", {"epochs": 2, "sample": 1e-3, "min_count": 5}
    corpus = Corpus.from_files(path, Tokenizer("whitespace"))
    ours = train(corpus, method=method, embedding=100, threads=1, **shared)
    sentences = word2vec.LineSentence(str(path))
    theirs = word2vec.Word2Vec(sentences, sg=method == "skipgram", alpha=0.05, workers=1, **shared)
    pairs = list(combinations(list(ours)[:300:3], 2))
    cosines = [[side.similarity(*pair) for pair in pairs] for side in (ours, theirs.wv)]
    print(np.corrcoef(cosines)[0, 1])
    assert np.corrcoef(cosines)[0, 1] > 0.85
