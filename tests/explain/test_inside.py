"""The tools on the hooks, each against a change to the weights or a run made by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import nn
from scratchlm.errors import InputError, SettingsError
from scratchlm.explain import (
    ablate,
    explain,
    gradient_x_input,
    head_scores,
    hidden_states,
    patching,
    steer,
)
from tests.explain.helpers import TRAIN, Parsed, induction_model

VOCABULARY = scratchlm.Corpus.from_text(TRAIN).vocabulary
TEXT, VERSUS = "the cat saw a bird on", "the dog saw a mat on"
IDS = VOCABULARY.encode(TEXT)
STYLES = ["llama", "gpt2", "gpt_neox", "gemma3_text"]


def make(kind, fused=False):
    if kind in STYLES:
        sizes = {"hidden": 16, "layers": 2, "heads": 2, "context": 32, "style": kind}
        model = scratchlm.TransformerModel(VOCABULARY, **sizes, fused=fused)
    else:
        model = getattr(scratchlm, kind)(VOCABULARY, hidden=6, layers=2, fused=fused)
    rng = np.random.default_rng(0)
    for parameter in model.distinct_parameters().values():  # So that every part matters.
        parameter.value += rng.normal(0, 0.4, parameter.value.shape)
    return model


def after(model, ids):
    return model.log_probs(model.read(ids))[0]


def results(model):
    text = scratchlm.generate(model, "the", max_tokens=40, temperature=0.5, seed=0)
    return model.score(scratchlm.Corpus.from_text(TRAIN, vocabulary=VOCABULARY)), text


def assert_same(found, expected, before):
    assert_allclose(found[0], expected[0], atol=1e-4)
    assert found[1] == expected[1]
    assert np.abs(found[0] - before[0]).max() > 1e-3


@pytest.mark.parametrize("fused", [True, False])
def test_hidden_states_are_those_of_the_layers(fused):
    model = make("llama", fused)
    states = hidden_states(model, TEXT)
    assert list(states) == ["embedding", "blocks.0", "blocks.1", "network"]
    assert_allclose(states["embedding"], model.embedding.weight.value[[VOCABULARY.end_id, *IDS]])
    for before, layer, name in [
        ("blocks.0", model.blocks[1], "blocks.1"),
        ("blocks.1", model.norm, "network"),
    ]:
        assert_allclose(layer.forward(states[before][None])[0][0], states[name], atol=1e-5)

    lstm = make("LSTMModel", fused)
    gates, states = explain(lstm, TEXT)["gates"].values["hidden"], hidden_states(lstm, IDS)
    assert list(states) == ["embedding", "rnn.layers.0", "rnn.layers.1", "network"]
    assert_allclose(states["rnn.layers.0"][1:], gates[0, :-1], atol=1e-5)
    (of_cell,) = hidden_states(lstm, TEXT, "rnn.layers.1.cell").values()
    assert_allclose(of_cell, states["network"], atol=1e-5)


@pytest.mark.parametrize(("style", "fused"), [("llama", True), *((s, False) for s in STYLES[1:])])
def test_ablating_is_zeroing_the_weights_that_read_a_head_or_a_neuron(style, fused):
    model, cut = make(style, fused), make(style)
    before = results(model)
    cut.blocks[1].attention.output.weight.value[:, 8:] = 0
    cut.blocks[0].feed_forward.down.weight.value[:, [2, 5]] = 0
    with ablate(model, "blocks.1", head=1), ablate(model, "blocks.0", neuron=[2, 5]):
        assert_same(results(model), results(cut), before)
        found, expected = (dict(gradient_x_input(x, TEXT, "mat")) for x in (model, cut))
        assert found == pytest.approx(expected, abs=1e-4)
        weights = explain(model, TEXT)["attention"].weights
        assert_allclose(weights, explain(cut, TEXT)["attention"].weights, atol=1e-4)
    np.testing.assert_equal(results(model), before)


def test_an_ablated_unit_is_hidden_from_the_next_step_too():
    model, cut = make("LSTMModel", fused=True), make("LSTMModel")
    before = results(model)
    cut.rnn.layers[0].cell.weight_hh.value[:, 3] = 0
    cut.rnn.layers[1].cell.weight_ih.value[:, 3] = 0
    with ablate(model, "rnn.layers.0", neuron=3):
        assert_same(results(model), results(cut), before)


def test_steering_is_adding_to_a_bias():
    model, moved, vector = make("gpt2", fused=True), make("gpt2"), np.linspace(-2, 2, 16)
    before = results(model)
    moved.blocks[0].feed_forward.down.bias.value += vector
    with steer(model, "blocks.0", vector):
        assert_same(results(model), results(moved), before)


def test_steering_an_lstm_moves_its_features():
    model, vector = make("LSTMModel", fused=True), np.linspace(-2, 2, 6)
    expected = model.output.log_probs(hidden_states(model, TEXT)["network"][-1:] + vector)[0]
    with steer(model, "rnn.layers.1", vector):
        assert_allclose(
            model.log_probs(model.advance(model.read(IDS[:-1]), IDS[-1:]))[0], expected, atol=1e-4
        )


@pytest.mark.parametrize("kind", [*STYLES, "LSTMModel", "AttentionModel"])
def test_gradient_x_input_against_finite_differences(kind):
    model, ids = make(kind).astype(np.float64), VOCABULARY.encode(f"{TEXT} the mat")
    batch = scratchlm.Batch(np.append(VOCABULARY.end_id, ids[:-1])[None], ids[None])

    def log_p(t, factor):
        factors = np.where(np.arange(len(ids)) == t, factor, 1)
        with nn.hook(model, "embedding", lambda x: x * factors.reshape(*x.shape[:2], 1)):
            return model.forward(batch)[0][0][0, -2:].sum()

    tokens, found = zip(*gradient_x_input(model, TEXT, "the mat"), strict=True)
    assert tokens == ("</s>", *TEXT.split())
    expected = [(log_p(t, 1 + 1e-6) - log_p(t, 1 - 1e-6)) / 2e-6 for t in range(7)]
    assert_allclose(found, expected, atol=1e-6)
    assert np.abs(found[-3:]).min() > 1e-5
    likeliest = VOCABULARY.words[after(model, IDS).argmax()].replace("</s>", "\n")
    assert gradient_x_input(model, TEXT) == gradient_x_input(model, TEXT, likeliest)


@pytest.mark.parametrize(
    ("kind", "fused"), [("llama", True), ("LSTMModel", True), *((s, False) for s in STYLES[1:])]
)
def test_patching_equals_one_run_for_each_patch(kind, fused, monkeypatch):
    monkeypatch.setattr(patching, "_TOKENS_AT_ONCE", 14)
    model, other = make(kind, fused), VOCABULARY.encode(VERSUS)
    view = explain(model, f"{TEXT}\n", versus=[VERSUS])["patching"]
    change = np.exp(after(model, IDS)) - np.exp(after(model, other))
    assert view.answers == VOCABULARY.tokens([change.argmax(), change.argmin()])

    def m(ids):
        return after(model, ids)[change.argmax()] - after(model, ids)[change.argmin()]

    def effect(name, place):
        def patch(output):
            x = (output[0] if isinstance(output, tuple) else output).copy()
            x[(place, 0) if model.time_first else (0, place)] = state[place]
            return (x, output[1]) if isinstance(output, tuple) else x

        (state,) = hidden_states(model, TEXT, name).values()
        with nn.hook(model, name, patch):
            patched = m(other)
        return (patched - m(other)) / (m(IDS) - m(other))

    expected = [[effect(name, t) for t in range(7)] for name in view.layers]
    assert_allclose(view.by_position, expected, atol=2e-3)
    assert view.by_position[-1] == pytest.approx([0] * 6 + [1], abs=2e-3)
    layers = range(2 * (kind in STYLES))
    expected = [[effect(f"blocks.{n}.attention.attention", h) for h in (0, 1)] for n in layers]
    assert_allclose(view.by_head, expected, atol=2e-3)
    assert {"cat/dog", "saw", "bird/mat", "100"} < set(Parsed(view._body()).texts)


def test_the_scores_find_a_circuit_that_was_built_by_hand():
    scores = head_scores(induction_model())
    assert np.argwhere(scores["previous-token"] > 0.2).tolist() == [[0, 1]]
    assert np.argwhere(scores["induction"] > 0.2).tolist() == [[1, 0]]
    assert min(scores["previous-token"][0, 1], scores["induction"][1, 0]) > 0.99


def test_a_short_context_names_no_head():
    model = scratchlm.TransformerModel(VOCABULARY, hidden=8, layers=1, heads=2, context=2)
    assert np.isnan(head_scores(model)["induction"]).all()
    assert explain(model, TEXT).html().count("none found") == 2


def test_mistakes_are_named(ngram):
    model, lstm = make("llama"), make("LSTMModel")
    for versus, cause in [
        ("the dog, saw a mat on", r"not 6 \(the\|cat\|saw\|a\|bird\|on\) and 7 \(the\|dog\|,"),
        (TEXT, "the same after both"),
        ("the " * 65, "at most 64 tokens"),
        (" ", "empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            explain(model, TEXT, versus=versus)
    for wrong, text in [(ngram, TEXT), (model, None)]:
        with pytest.raises(SettingsError, match="versus is for"):
            explain(wrong, text, versus=VERSUS)
    for change, cause in [
        (ablate(model, "blocks.0", head=2), "heads of blocks.0 are numbered from 0 to 1"),
        (ablate(model, "blocks.0", neuron=-1), "neurons of blocks.0 are numbered"),
        (ablate(model, "blocks.2", head=0), "no layer is named"),
        (ablate(model, "network", head=0), "not one layer of heads"),
        (ablate(lstm, "rnn.layers.0", head=0), "not one layer of heads"),
        (steer(model, "blocks.0", np.ones(3)), r"shape \(16,\)"),
    ]:
        with pytest.raises(InputError, match=cause), change:
            after(model, IDS)
    with pytest.raises(SettingsError, match="head= or neuron="), ablate(model, "blocks.0"):
        pass
    with pytest.raises(InputError, match="32 tokens are too many"):
        hidden_states(model, "the " * 32)
    with pytest.raises(InputError, match="quantized model has no gradients"):
        gradient_x_input(scratchlm.quantize(model), TEXT)
    with pytest.raises(InputError, match="no attention heads"):
        head_scores(lstm)
    for tool in (
        head_scores,
        lambda x: hidden_states(x, TEXT),
        lambda x: gradient_x_input(x, TEXT),
    ):
        with pytest.raises(InputError, match="not NgramModel"):
            tool(ngram)
