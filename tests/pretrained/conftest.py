import pytest

import scratchlm
from tests.contract import HELD_OUT, TEXT


@pytest.fixture(scope="session")
def vocabulary():
    bpe = scratchlm.Tokenizer("bpe")
    return scratchlm.Corpus.from_text((TEXT + HELD_OUT) * 2, bpe, vocab_size=270).vocabulary


@pytest.fixture
def folder(vocabulary, tmp_path):
    """A tiny Llama, as we export it."""
    model = scratchlm.TransformerModel(vocabulary, hidden=8, layers=1, heads=2, kv_heads=1)
    scratchlm.save_pretrained(model, tmp_path / "llama")
    return tmp_path / "llama"
