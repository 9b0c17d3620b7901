import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.adaptation.lora import with_lora
from scratchlm.errors import SettingsError
from scratchlm.nn.layers import quantized
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.updates import merge_updates, updated_layers
from tests.contract import HELD_OUT, TEXT
from tests.nn.strategies import rngs, shapes, sizes
from tests.training.test_trainer import interrupt_at

CORPUS = Corpus.from_text((TEXT + HELD_OUT) * 5)
FIT = {"lora": 2, "lr": 0.03, "max_steps": 12, "eval_every": 4, "bptt": 8, "progress": False}


def pretrained(style="gpt2"):
    model = scratchlm.TransformerModel(CORPUS.vocabulary, hidden=8, layers=1, heads=2, style=style)
    model.load_state_dict(model.state_dict())
    return model


def randomly_adapted(model, rank=2):
    adapted = with_lora(model, rank, rng := np.random.default_rng(0))
    for layer in updated_layers(adapted):
        layer.lora_b.value += rng.normal(size=layer.lora_b.value.shape) / 4
    return adapted


@given(shapes, sizes, sizes, rngs)
def test_the_backward_pass(shape, outputs, rank, rng):
    layer = LoRALinear(nn.Linear(shape[-1], outputs, rng), rank, rng)
    layer.lora_b.value[...] = rng.normal(size=(outputs, rank))
    assert nn.check_gradients(layer, rng.normal(size=shape), max_entries=6)


@given(st.sampled_from([8, 4]), st.integers(1, 40), st.integers(1, 20), sizes, rngs)
def test_the_backward_pass_over_a_quantized_base(monkeypatch, bits, inputs, outputs, rank, rng):
    """Rounding x has no slope, and the backward pass takes it as absent. So it is left out here."""
    monkeypatch.setattr(quantized, "rounded_inputs", lambda x: x)
    base = quantized.QuantizedLinear(inputs, outputs, bits=bits)
    base.round_from(nn.Linear(inputs, outputs, rng).weight)
    for parameter in base.parameters().values():
        parameter.frozen = True
    layer = LoRALinear(base, rank, rng)
    layer.lora_b.value[...] = rng.normal(size=(outputs, rank))
    assert nn.check_gradients(layer, rng.normal(size=(2, 3, inputs)), max_entries=6)


def test_a_second_run_starts_from_the_first_ones_updates_and_leaves_them_alone():
    first = randomly_adapted(pretrained())
    scores, second = first.score(CORPUS), with_lora(first, 3, np.random.default_rng(1))
    assert_allclose(second.score(CORPUS), scores, atol=1e-6)
    for layer in updated_layers(second):
        layer.lora_a.value *= 2
        assert layer.rank == 3
    assert_allclose(first.score(CORPUS), scores, atol=0)


@pytest.mark.parametrize("style", ["gpt2", "llama"])
def test_only_the_updates_get_gradients_and_merging_changes_no_score(style):
    model, rng = pretrained(style), np.random.default_rng(0)
    adapted = with_lora(model, 2, rng)
    assert_allclose(adapted.score(CORPUS), model.score(CORPUS), atol=1e-6)
    updates = [p for name, p in adapted.parameters().items() if "lora" in name]
    for update in updates:
        update.value[...] = rng.normal(size=update.value.shape) / 4
    batch = adapted.epoch(CORPUS, 2, 5, rng).batch(0)
    assert nn.check_gradients(adapted, batch, (), max_entries=3)
    (log_probs, _), cache = adapted.forward(batch, ())
    adapted.backward((np.ones_like(log_probs), ()), cache, grads := nn.Gradients())
    assert ({*grads.dense}, {*grads.sparse}) == ({*updates}, set())
    scores = adapted.score(CORPUS)
    merge_updates(adapted)
    assert adapted.parameters().keys() == model.parameters().keys()
    assert_allclose(adapted.score(CORPUS), scores, atol=1e-4)


def test_training_changes_each_linear_layer_by_a_low_rank_and_can_be_resumed(tmp_path):
    model, before = pretrained(), pretrained().state_dict()
    history = scratchlm.train(model, CORPUS, TEXT, output=tmp_path / "whole", **FIT)
    best = min(row["valid_loss"] for row in history)
    assert best < model.training["initial_valid_loss"]
    assert scratchlm.evaluate(model, TEXT).nats_per_token == pytest.approx(best, abs=1e-5)
    for name, value in model.state_dict().items():
        is_linear = name.startswith("blocks.") and value.ndim == 2
        assert np.linalg.matrix_rank(np.atleast_2d(value - before[name]), 1e-5) == 2 * is_linear

    with pytest.raises(KeyboardInterrupt):
        scratchlm.train(
            pretrained(), CORPUS, TEXT, output=tmp_path / "m", callback=interrupt_at(6), **FIT
        )
    so_far = scratchlm.evaluate(scratchlm.load(tmp_path / "m.checkpoint"), TEXT)
    assert so_far.nats_per_token == pytest.approx(history[0]["valid_loss"], abs=1e-5)
    scratchlm.train(pretrained(), CORPUS, TEXT, output=tmp_path / "m", resume=True, **FIT)
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_new_model_has_nothing_to_adapt():
    with pytest.raises(SettingsError, match="already trained"):
        scratchlm.train(scratchlm.TransformerModel(CORPUS.vocabulary, hidden=8), CORPUS, **FIT)
