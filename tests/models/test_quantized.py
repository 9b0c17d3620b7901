"""`quantize`: how close its weights are, its file, and what it refuses."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, TransformerModel, nn
from scratchlm.errors import DivergedError, InputError
from scratchlm.nn.layers.quantized import GROUP, QuantizedLinear
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.models.own_networks import mean_loss
from tests.nn.strategies import rngs

VOCABULARY = Corpus.from_text(TEXT).vocabulary

ROUNDED_INPUTS = 5e-4
"""The kernel rounds its inputs to 16 bits, and the readable layer does not."""


def transformer(**sizes):
    model = TransformerModel(VOCABULARY, **{"hidden": 40, "layers": 2, "context": 8, **sizes})
    rng = np.random.default_rng(0)
    for parameter in model.distinct_parameters().values():
        parameter.value += rng.normal(size=parameter.value.shape) / 10
    return model


@given(st.integers(1, 100), st.sampled_from([0, 1e-40, 1e-3, 1e30]), rngs)
def test_a_weight_moves_by_at_most_half_a_step_of_its_own_group(inputs, size, rng):
    weight = (size * rng.normal(size=(3, inputs))).astype(np.float32)
    weight[0, 0] *= 1000
    layer, before = QuantizedLinear(inputs, 3), weight.copy()
    layer.round_from(nn.Parameter(weight))
    assert_array_equal(weight, before)
    for start in range(0, inputs, GROUP):
        group, rounded = (w[:, start : start + GROUP] for w in (weight, layer.dequantized()))
        step = np.abs(group).max(axis=1, keepdims=True) / 127
        assert np.all(np.abs(rounded - group) <= 0.501 * step + 1e-35)


@pytest.mark.parametrize(("style", "tied"), [("llama", True), ("gpt2", False)])
def test_a_quantized_model_keeps_the_contract_and_nearly_the_scores(tmp_path, style, tied):
    model = transformer(style=style, tied=tied, kv_heads=2)
    model.metadata, weights = {"chat_template": "{{ messages }}"}, model.state_dict()
    small, corpus = scratchlm.quantize(model), model.dataset(HELD_OUT)
    check_language_model(small, tmp_path, recurrent=True)
    assert_allclose(small.score(corpus), model.score(corpus), atol=0.05)
    assert_allclose(
        small.astype(np.float64).score(corpus), small.score(corpus), atol=ROUNDED_INPUTS
    )
    np.testing.assert_equal(model.state_dict(), weights)

    loaded = scratchlm.load(tmp_path / "model.npz", fused=False)
    assert type(loaded.blocks[0].attention.qkv) is QuantizedLinear
    assert (loaded.output.linear.integers is loaded.embedding.linear.integers) == tied
    assert (loaded.metadata, loaded.count_weights()) == (model.metadata, model.count_weights())
    assert_allclose(loaded.score(corpus), small.score(corpus), atol=ROUNDED_INPUTS)


def test_the_commands(cli, tmp_path):
    exact, small, text = tmp_path / "exact.npz", tmp_path / "small.npz", tmp_path / "t.txt"
    transformer(hidden=64).save(exact)
    text.write_text(TEXT)
    sizes = cli("quantize", exact, "-o", small, "--json").json()
    assert sizes["megabytes"] < 0.3 * sizes["megabytes_before"]
    greedy = ["generate", small, "--temperature", 0, "--max-tokens", 12, "--json"]
    assert cli(*greedy).json() == cli(*greedy, "--no-fused").json()
    assert cli("explain", small, text, "-o", tmp_path / "page.html").status == 0

    assert "already quantized" in cli("quantize", small, "-o", exact).error()
    assert "cannot be exported" in cli("export", small, f"{tmp_path}/folder/").error()
    train = ["train", "transformer", text, "--init", small, "-o", tmp_path / "tuned.npz"]
    assert "is quantized: fine-tune" in cli(*train).error()


@pytest.mark.parametrize("options", [{}, {"lora": 2}])
def test_training_is_refused(options):
    with pytest.raises(InputError, match="quantized"):
        scratchlm.train(scratchlm.quantize(transformer()), TEXT, TEXT, **options)


def test_what_cannot_be_quantized_is_refused_by_name():
    with pytest.raises(InputError, match="not this LSTMModel"):
        scratchlm.quantize(scratchlm.LSTMModel(VOCABULARY, hidden=2))
    model = transformer()
    model.blocks[1].attention.qkv.weight.value[0] = np.nan
    with pytest.raises(DivergedError, match="NaN"):
        scratchlm.quantize(model)


def test_every_linear_layer_is_found_and_a_subclass_is_left_as_it_is(tmp_path):
    class Doubled(nn.Linear):
        def forward(self, x):
            return super().forward(2 * x)

    model, rng = transformer(), np.random.default_rng(0)
    model.blocks[0].feed_forward = nn.Sequential(a=nn.Linear(40, 9, rng), b=Doubled(9, 40, rng))
    small, corpus = scratchlm.quantize(model), model.dataset(HELD_OUT)
    assert isinstance(small.blocks[0].feed_forward.a, QuantizedLinear)
    assert type(small.blocks[0].feed_forward.b) is Doubled
    assert_allclose(scores := small.score(corpus), model.score(corpus), atol=0.05)
    model.norm.weight.value *= 2
    assert_array_equal(small.score(corpus), scores)
    with pytest.raises(InputError, match="a file cannot hold"):
        small.save(tmp_path / "small.npz")


def test_in_place_it_needs_little_more_memory_than_the_model_had():
    tracemalloc.start()
    model = TransformerModel(VOCABULARY, hidden=128, layers=24, fused=False)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    assert scratchlm.quantize(model, in_place=True) is model
    after, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * size
    assert after < 0.35 * size


def test_a_saved_quantized_model(saved):
    model = scratchlm.load(saved / "transformer-int8.npz")
    assert mean_loss(model, HELD_OUT) == pytest.approx(2.43867, abs=1e-4)
    with np.load(saved / "transformer-int8.npz") as file:  # An older release refuses this kind.
        assert json.loads(file["header.json"].tobytes())["kind"] == "transformer-int8"
