import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus
from scratchlm.errors import InputError
from tests.contract import TEXT

CORPUS = Corpus.from_text(TEXT)
FIT = {"valid_fraction": 0, "epochs": 300, "progress": False}


def test_the_neural_bigram_converges_to_the_counted_bigram():
    model = scratchlm.WindowModel(CORPUS.vocabulary, window=1, hidden=0)
    scratchlm.train(model, CORPUS, lr=0.3, **FIT)
    counts = np.zeros((len(CORPUS.vocabulary),) * 2)
    np.add.at(counts, (np.roll(CORPUS.ids, 1), CORPUS.ids), 1)
    seen = np.unique(CORPUS.ids)
    learnt = np.exp(model.log_probs(model.advance(model.start(len(seen)), seen)))
    assert_allclose(learnt, counts[seen] / counts[seen].sum(axis=1, keepdims=True), atol=0.01)


def test_a_context_stops_at_its_sentences_start():
    corpus = Corpus.from_text("a b c\nd")
    batch = scratchlm.WindowModel(corpus.vocabulary, window=2).examples(corpus, np.arange(6))
    contexts = [" ".join(corpus.vocabulary.tokens(ids)) for ids in batch.inputs]
    assert contexts == ["<s> <s>", "<s> a", "a b", "b c", "<s> <s>", "<s> d"]


def test_the_autoencoder_gives_words_back(tmp_path):
    model = scratchlm.Autoencoder(CORPUS.vocabulary, hidden=5)
    assert model.reconstruction_accuracy() < 0.5
    scratchlm.train(model, CORPUS, output=tmp_path / "model.npz", **FIT)
    model = scratchlm.load(tmp_path / "model.npz")
    assert model.encode("the cat").shape == (2, 5)
    assert model.decode(model.encode(["dog", "sat"])) == ["dog", "sat"]
    assert model.reconstruction_accuracy() == model.reconstruction_accuracy(TEXT) == 1
    with pytest.raises(InputError, match="not a next-word model"):
        scratchlm.generate(model)
