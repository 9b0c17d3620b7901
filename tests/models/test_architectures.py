"""Every architecture does all that a transformer does."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.errors import SettingsError
from scratchlm.models.architectures import ARCHITECTURES
from scratchlm.models.architectures.llama import Llama
from scratchlm.nn.layer import sublayers
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.nn.strategies import rngs, run

VOCABULARY = Corpus.from_text(TEXT).vocabulary
OPTIONS = {
    "gpt2": {},
    "llama": {"slowdown": 4.0, "original_context": 9, "feed_forward_bias": True},
    "qwen2": {"window": 3, "sliding": [1]},
    "qwen3": {"window": 2, "sliding": [0]},
    "gpt_neox": {"rotary_share": 0.5},
    "gemma3_text": {"window": 3, "sliding": [0], "slowdown": 2.0, "score_divisor": 3},
}
each_style = pytest.mark.parametrize("style", ARCHITECTURES)


def random_model(style, rng, vocabulary=VOCABULARY, **sizes):
    sizes = {"hidden": 8, "heads": 2, "layers": 2, "context": 8, "feed_forward": 11, **sizes}
    sizes |= {"style": style, "style_options": OPTIONS.get(style, {})}
    model = scratchlm.TransformerModel(vocabulary, **sizes)
    shaken = {k: x + rng.normal(size=x.shape) / 4 for k, x in model.state_dict().items()}
    model.load_state_dict(shaken)
    return model


@each_style
@settings(max_examples=2)
@given(rngs)
def test_gradients_and_the_fused_twins(style, rng):
    model = random_model(style, rng, fused=False).astype(np.float64)
    ids = rng.integers(len(VOCABULARY), size=(2, 6))
    report = nn.check_gradients(model.network, ids, rng, max_entries=2)
    assert report.passed, report
    expected, d_features = run(model.network, [ids])
    model.fused = True
    for ours, theirs in zip(run(model.network, [ids], d_features)[0], expected, strict=True):
        assert ours is theirs is None or np.allclose(ours, theirs, rtol=1e-9, atol=1e-10)


@each_style
def test_the_contract_exactly_and_quantized(style, tmp_path):
    model = random_model(style, np.random.default_rng(0))
    small, corpus = scratchlm.quantize(model), model.dataset(HELD_OUT)
    for each in (model, small):
        check_language_model(each, tmp_path, recurrent=True)
    assert_allclose(small.score(corpus), model.score(corpus), atol=0.1)
    assert not any(isinstance(layer, nn.Linear) for layer in sublayers(small))


@each_style
def test_the_commands(cli, tmp_path, style):
    text, first, tuned = tmp_path / "text", tmp_path / "first.npz", tmp_path / "tuned.npz"
    text.write_text("a b c d e\n" * 60)
    train = ["train", "transformer", text, "--max-steps", 20, "--lr", 0.02, "--threads", 1]
    sizes = f"--style {style} --hidden 16 --layers 1 --heads 2 --context 4".split()
    assert cli(*train, *sizes, "-o", first).status == 0
    text.write_text("e d c b a\n" * 60)
    before = cli("eval", first, text, "--json").json()["perplexity"]
    for flags in ([], ["--lora", 4]):
        assert cli(*train, "--init", first, *flags, "-o", tuned).status == 0
        assert cli("eval", tuned, text, "--json").json()["perplexity"] < 0.7 * before
    assert cli("explain", tuned, "e d c", "-o", tmp_path / "page.html").status == 0
    assert "Attention heads" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_sliding_block_shows_its_window():
    weights = random_model("qwen2", np.random.default_rng(0)).activations_of(np.arange(6))
    assert (weights["attention"][:, 0, -1] > 0).sum(axis=-1).tolist() == [6, 3]


def test_an_architecture_of_your_own_needs_only_a_row_in_the_table(monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Centered(Llama):
        def norm(self):
            return nn.LayerNorm(self.hidden)

    monkeypatch.setitem(ARCHITECTURES, "centered", Centered)
    model = random_model("centered", np.random.default_rng(0))
    assert "blocks.1.attention_norm.bias" in model.parameters()
    check_language_model(model, tmp_path, recurrent=True)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"style_options": {"window": 4}}, "has no option 'window'"),
        ({"style": "qwen2", "style_options": {"window": 0}}, "at least 1"),
        ({"style": "gpt_neox", "kv_heads": 2}, "has no kv_heads"),
        ({"style": "gpt_neox", "hidden": 16}, "turn pairs"),
    ],
)
def test_options_that_cannot_be_built(keywords, message):
    with pytest.raises(SettingsError, match=message):
        scratchlm.TransformerModel(VOCABULARY, **keywords)


NATS_PER_TOKEN = {
    "qwen2": 2.61794,
    "qwen3": 2.54288,
    "gpt_neox": 2.64625,
    "gemma3_text": 2.87385,
    "llama3-bfloat16": 2.70657,
    "qwen3-int8": 2.77480,
}


@pytest.mark.parametrize("name", NATS_PER_TOKEN)
def test_a_saved_model(saved, name):
    found = scratchlm.evaluate(scratchlm.load(saved / f"transformer-{name}.npz"), HELD_OUT)
    assert found.nats_per_token == pytest.approx(
        NATS_PER_TOKEN[name], abs=5e-3 if "int8" in name else 1e-4
    )
