import warnings

import pytest

import scratchlm
from scratchlm import Corpus, Tokenizer
from tests.apps.texts import TEXT


@pytest.fixture(scope="session")
def ngram():
    """Train an n-gram model: ngram("word", lowercase=True)."""

    def train(kind="word", text=TEXT, order=None, smoothing="kneser-ney", **tokenizer):
        corpus = Corpus.from_text(text, Tokenizer(kind, **tokenizer))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scratchlm.errors.ScratchlmWarning)
            return scratchlm.train_ngram(corpus, order or (8 if kind == "char" else 3), smoothing)

    return train


@pytest.fixture(scope="session")
def treebank(ngram):
    """Like a model of the Penn Treebank: small letters, N for numbers, and no commas."""
    text = TEXT.lower().replace(",", "").replace(".", "").replace("'s", " 's").replace("12", "N")
    return ngram("whitespace", text + "the u.s. company does n't sell <unk>\n" * 3)


@pytest.fixture(
    scope="session",
    params=["word", "lowercase", "whitespace", "char", "treebank", "arpa", "lstm", "mixture"],
)
def model(request, ngram, treebank, tmp_path_factory):
    """A model of each kind. All have learnt TEXT."""
    kind = request.param
    if kind == "treebank":
        return treebank
    if kind == "lowercase":
        return ngram(lowercase=True)
    if kind == "arpa":
        path = tmp_path_factory.mktemp("apps") / "model.arpa"
        scratchlm.ngram.write_arpa(treebank, path)
        return scratchlm.load(path)
    if kind == "mixture":
        counted = ngram()
        return scratchlm.mix([counted, scratchlm.LSTMModel(counted.vocabulary, hidden=16)])
    if kind == "lstm":
        corpus = Corpus.from_text(TEXT)
        lstm = scratchlm.LSTMModel(corpus.vocabulary, embedding=32, hidden=32, layers=1, dropout=0)
        settings = {"optimizer": "adam", "lr": 0.02, "batch_size": 4, "bptt": 16, "threads": 1}
        scratchlm.train(lstm, corpus, corpus, epochs=4, seed=0, progress=False, **settings)
        return lstm
    return ngram(kind)
