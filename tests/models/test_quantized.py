"""`quantize`: how close its weights are, its file, and what it refuses."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, TransformerModel, nn
from scratchlm.errors import DivergedError, InputError, SettingsError
from scratchlm.nn.gptq import rounded_to_4_bits
from scratchlm.nn.layers.quantized import GROUP, QuantizedLinear
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.models.own_networks import mean_loss
from tests.nn.strategies import rngs

VOCABULARY = Corpus.from_text(TEXT).vocabulary

ROUNDED_INPUTS = 0.01
"""A difference in an input's last bit can make it round the other way."""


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
        assert np.all(np.abs(rounded - group) <= 0.505 * step + 1e-30)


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


@pytest.mark.parametrize("bits", [8, 4])
def test_the_commands(cli, tmp_path, bits):
    exact, small, text = tmp_path / "exact.npz", tmp_path / "small.npz", tmp_path / "t.txt"
    transformer(hidden=64).save(exact)
    text.write_text(TEXT)
    sizes = cli("quantize", exact, "-o", small, "--bits", bits, "--json").json()
    assert sizes["megabytes"] < {8: 0.3, 4: 0.17}[bits] * sizes["megabytes_before"]
    assert ("sample_perplexity" in sizes) == ("sample_perplexity_before" in sizes) == (bits == 4)
    greedy = ["generate", small, "--temperature", 0, "--max-tokens", 12, "--json"]
    assert cli(*greedy).json() == cli(*greedy, "--no-fused").json()
    assert cli("explain", small, text, "-o", tmp_path / "page.html").status == 0

    assert "already quantized" in cli("quantize", small, "-o", exact).error()
    assert "cannot be exported" in cli("export", small, f"{tmp_path}/folder/").error()
    train = ["train", "transformer", text, "--init", small, "-o", tmp_path / "tuned.npz"]
    assert "quantized" in cli(*train).error()


@pytest.mark.parametrize("bits", [8, 4])
def test_what_cannot_be_quantized_is_refused_by_name(bits):
    with pytest.raises(InputError, match="not this LSTMModel"):
        scratchlm.quantize(scratchlm.LSTMModel(VOCABULARY, hidden=2))
    model = transformer()
    model.blocks[1].attention.qkv.weight.value[0] = np.nan
    with pytest.raises(DivergedError, match="NaN"):
        scratchlm.quantize(model, bits=bits)
    with pytest.raises(SettingsError, match="8 or 4 bits, not to 3"):
        scratchlm.quantize(model, bits=3)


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


@given(st.integers(20, 70), rngs)
def test_calibration_does_better_than_the_nearest_levels(inputs, rng):
    mixing = rng.normal(size=(8, inputs))  # So the inputs are correlated.
    x = (rng.normal(size=(500, 8)) @ mixing + rng.normal(size=(500, inputs)) / 9).astype(np.float32)
    weight = rng.normal(size=(20, inputs)).astype(np.float32)
    x[:, 3] = weight[5] = 0
    nearest, fitted = (QuantizedLinear(inputs, 20, bits=4) for _ in range(2))
    nearest.round_from(nn.Parameter(weight))

    def error(layer, given):
        return np.mean((given @ layer.dequantized().T - x @ weight.T) ** 2)

    for actual in (x, 0.8 * x):  # It also undoes what earlier layers did to its inputs.
        fitted.store(*rounded_to_4_bits(weight, x, actual))
        assert error(fitted, actual) < 0.5 * error(nearest, x)


@pytest.mark.parametrize("style", ["gpt2", "gemma3_text"])
def test_four_bits_keep_the_contract_and_leave_the_original_alone(tmp_path, style):
    model = transformer(style=style)
    weights, corpus = model.state_dict(), model.dataset(HELD_OUT)
    small = scratchlm.quantize(model, bits=4)
    check_language_model(small, tmp_path, recurrent=True)
    assert (small.blocks[0].attention.qkv.bits, small.output.linear.bits) == (4, 8)
    assert_allclose(small.score(corpus), model.score(corpus), atol=0.4)
    before, after = (small.training[f"sample_perplexity{when}"] for when in ("_before", ""))
    assert after == pytest.approx(before, rel=0.05)
    np.testing.assert_equal((model.state_dict(), model.training), (weights, {}))


def test_a_saved_model_of_four_bits(saved):
    for fused in (True, False):
        model = scratchlm.load(saved / "transformer-int4.npz", fused=fused)
        assert mean_loss(model, HELD_OUT) == pytest.approx(2.67936, abs=1e-4)


def test_a_saved_quantized_model(saved):
    model = scratchlm.load(saved / "transformer-int8.npz")
    assert mean_loss(model, HELD_OUT) == pytest.approx(2.43867, abs=2e-3)  # With exact inputs.
    with np.load(saved / "transformer-int8.npz") as file:  # An older release refuses this kind.
        assert json.loads(file["header.json"].tobytes())["kind"] == "transformer-int8"
        q, s = (file[f"blocks.0.attention.qkv.{name}"] for name in ("integers", "scales"))
    layer = model.blocks[0].attention.qkv  # This file holds them row by row.
    assert_array_equal(layer.dequantized(), (q * s.repeat(GROUP, axis=1))[:, : layer.inputs])
