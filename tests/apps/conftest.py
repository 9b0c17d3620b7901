import warnings

import pytest

import scratchlm
from scratchlm import Corpus, Tokenizer
from tests.apps.texts import TEXT

SIZES = {"bpe": 350}  # So few tokens that the rarer words are several each.
ORDERS = {"char": 8, "bpe": 6}


@pytest.fixture(scope="session")
def ngram():
    """Train an n-gram model: ngram("word", lowercase=True)."""

    def train(kind="word", text=TEXT, order=None, smoothing="kneser-ney", **tokenizer):
        corpus = Corpus.from_text(text, Tokenizer(kind, **tokenizer), vocab_size=SIZES.get(kind))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scratchlm.errors.ScratchlmWarning)
            return scratchlm.train_ngram(corpus, order or ORDERS.get(kind, 3), smoothing)

    return train


@pytest.fixture(scope="session")
def treebank(ngram):
    """Like a model of the Penn Treebank: small letters, N for numbers, and no commas."""
    text = TEXT.lower().replace(",", "").replace(".", "").replace("'s", " 's").replace("12", "N")
    return ngram("whitespace", text + "the u.s. company does n't sell <unk>\n" * 3)


@pytest.fixture(
    scope="session",
    params=[
        "word",
        "lowercase",
        "whitespace",
        "char",
        "bpe",
        "one marker",
        "treebank",
        "arpa",
        "lstm",
        "mixture",
    ],
)
def model(request, ngram, treebank, tmp_path_factory):
    """A model of each kind. All have learnt TEXT."""
    kind = request.param
    if kind == "treebank":
        return treebank
    if kind == "lowercase":
        return ngram(lowercase=True)
    if kind == "one marker":
        words = [*Corpus.from_text(TEXT).vocabulary.words[3:], "<end>"]
        vocabulary = scratchlm.Vocabulary(words, unk=None, start="<end>", end="<end>")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scratchlm.errors.ScratchlmWarning)
            return scratchlm.train_ngram(Corpus.from_text(TEXT, vocabulary=vocabulary), 3)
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
