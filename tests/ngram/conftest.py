"""Fixtures for the n-gram tests."""

import warnings

import pytest

from scratchlm import Corpus, Tokenizer


@pytest.fixture(autouse=True)
def expect_notices():
    """Tiny corpora give these all the time. The tests that care ask for them."""
    with warnings.catch_warnings():
        for notice in ("the counts of order", "the perplexity is infinite"):
            warnings.filterwarnings("ignore", notice)
        yield


@pytest.fixture(scope="session")
def ptb(data):
    """PTB's three parts, with `<unk>` as an ordinary word, which is how KenLM needs it."""
    texts = {
        part: (data / "ptb" / f"{part}.txt").read_text().replace("<unk>", "UNKWORD")
        for part in ("train", "valid", "test")
    }
    train = Corpus.from_text(texts.pop("train"), Tokenizer("whitespace"))
    rest = {p: Corpus.from_text(text, vocabulary=train.vocabulary) for p, text in texts.items()}
    return {"train": train, **rest}
