"""A transformer's views hold the model's own numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm.explain import explain, heads
from tests.contract import HELD_OUT, TEXT


@pytest.mark.parametrize(("tokenizer", "fused"), [("word", True), ("bpe", False)])
def test_the_lens_shows_the_model_cut_short_and_attention_looks_back(tokenizer, fused):
    vocabulary = scratchlm.Corpus.from_text(TEXT, scratchlm.Tokenizer(tokenizer)).vocabulary
    model = scratchlm.TransformerModel(vocabulary, hidden=8, layers=2, heads=2, fused=fused)
    page = explain(model, HELD_OUT)
    weights, lens = page["attention"].weights, page["lens"]
    assert weights.shape == (2, 2, len(lens.tokens), len(lens.tokens))
    assert_allclose(np.tril(weights).sum(axis=-1), 1, atol=1e-5)
    assert_allclose(lens.log_probs[1], page["tokens"].log_probs, atol=1e-5)
    model.blocks.pop()
    shorter = explain(model, HELD_OUT)["tokens"]
    assert_allclose(lens.log_probs[0], shorter.log_probs, atol=1e-5)
    assert lens.guesses[0] == [row[0] for row in shorter.alternatives]


def test_views_that_show_part_of_the_text_say_so(monkeypatch):
    vocabulary = scratchlm.Corpus.from_text(TEXT).vocabulary
    model = scratchlm.TransformerModel(vocabulary, hidden=8, layers=1, heads=2, context=9)
    page = explain(model, HELD_OUT)
    assert "the first 8 tokens" in page["lens"]._repr_html_()
    assert "the first 8 tokens" in page["attention"]._repr_html_()
    monkeypatch.setattr(heads, "_WEIGHTS_ON_A_PAGE", 25)
    assert "the first 5 tokens" in page["attention"]._repr_html_()
