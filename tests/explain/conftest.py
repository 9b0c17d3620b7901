"""Tiny models of every kind. Tests must not change them."""

import pytest

import scratchlm
from tests.explain.helpers import PAIRS, TRAIN


def trained(model, data):
    scratchlm.train(model, data, data, epochs=3, batch_size=2, threads=1, progress=False)
    return model


@pytest.fixture(scope="session")
def corpus():
    return scratchlm.Corpus.from_text(TRAIN)


@pytest.fixture(scope="session")
def ngram(corpus):
    return scratchlm.train_ngram(corpus, order=3, smoothing="witten-bell")


@pytest.fixture(scope="session")
def lstm(corpus):
    return trained(scratchlm.LSTMModel(corpus.vocabulary, hidden=6, layers=2), corpus)


@pytest.fixture(scope="session")
def rnn(corpus):
    return scratchlm.RNNModel(corpus.vocabulary, hidden=6)


@pytest.fixture(scope="session")
def attention(corpus):
    return scratchlm.AttentionModel(corpus.vocabulary, hidden=6, window=3)


@pytest.fixture(scope="session")
def translator():
    pairs = scratchlm.ParallelCorpus.from_pairs(PAIRS)
    model = scratchlm.Seq2SeqModel(pairs.source.vocabulary, pairs.target.vocabulary, hidden=6)
    return trained(model, pairs)
