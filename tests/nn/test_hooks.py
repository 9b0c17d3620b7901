"""What a user hooks, patches or replaces is what runs, fused or not."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.errors import InputError
from scratchlm.nn.hooks import find_layer
from tests.contract import TEXT

CORPUS = Corpus.from_text(TEXT * 4)
LAYERS = {
    "TransformerModel": [
        "embedding",
        "blocks.1",
        "blocks.1.attention",
        "blocks.0.attention.qkv",
        "blocks.0.attention.attention",
        "blocks.1.feed_forward.activation",
        "blocks.1.feed_forward_norm",
        "network",
        "output.linear",
    ],
    "LSTMModel": [
        "embedding",
        "rnn",
        "rnn.layers.0",
        "rnn.layers.1.cell",
        "network",
        "output.linear",
    ],
}
CASES = [(kind, name) for kind, names in LAYERS.items() for name in names]


def make(kind, fused=True):
    return getattr(scratchlm, kind)(CORPUS.vocabulary, hidden=8, layers=2, dropout=0, fused=fused)


def spoil(output):
    """The output with its first array, which is h for a recurrent layer, changed."""
    return (spoil(output[0]), *output[1:]) if isinstance(output, tuple) else 0.3 - 3 * output


def results(model):
    """Scores by the fast path, a token at a time and as training sees them, and a sample."""
    text = Corpus.from_text(TEXT, vocabulary=model.vocabulary)
    batch = scratchlm.Batch(np.roll(text.ids, 1)[None], text.ids[None])
    scores = (
        model.score(text),
        scratchlm.LanguageModel.score(model, text),
        model.forward(batch)[0][0][0],
    )
    for other in scores[1:]:
        assert_allclose(other, scores[0], rtol=2e-4)
    return scores[0], scratchlm.generate(model, "the", max_tokens=60, temperature=0.3, seed=0)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_hook_replaces_an_output_on_every_path(kind, name):
    fused, plain = make(kind), make(kind, False)
    before = results(fused)
    with nn.hook(fused, name, spoil), nn.hook(plain, name, spoil):
        (scores, text), (expected_scores, expected_text) = results(fused), results(plain)
    assert_allclose(scores, expected_scores, rtol=2e-4)
    assert text == expected_text
    assert np.abs(scores - before[0]).max() > 1e-3
    np.testing.assert_equal(results(fused), before)


@pytest.mark.parametrize(("kind", "name"), CASES)
@pytest.mark.parametrize("on_class", [False, True])
def test_a_patched_forward_runs_on_every_path(kind, name, on_class, monkeypatch):
    fused, plain = make(kind), make(kind, False)
    before = results(fused)[0]
    layers = [find_layer(model, name) for model in (fused, plain)]
    for owner in [type(layers[1])] if on_class else layers:

        def forward(*inputs, original=owner.forward, **keywords):
            output, cache = original(*inputs, **keywords)
            return spoil(output), cache

        monkeypatch.setattr(owner, "forward", functools.wraps(owner.forward)(forward))
    (scores, text), (expected_scores, expected_text) = results(fused), results(plain)
    assert_allclose(scores, expected_scores, rtol=1e-3)
    assert text == expected_text
    assert np.abs(scores - before).max() > 1e-3


@pytest.mark.parametrize("fused", [True, False])
def test_a_hook_reads_and_replaces_a_gradient_in_training(fused, tmp_path):
    model, shapes = make("TransformerModel", fused), []
    before = model.state_dict()
    settings = {"max_steps": 2, "bptt": 5, "batch_size": 3, "weight_decay": 0, "threads": 1}
    with (
        nn.hook(model, "blocks.1.attention", np.zeros_like, gradient=True),
        nn.hook(model, "blocks.0", lambda dy: shapes.append(dy.shape), gradient=True),
    ):
        scratchlm.train(model, CORPUS, TEXT, output=tmp_path / "m", progress=False, **settings)
    assert shapes == [(3, 5, 8)] * 2
    still = {name for name, value in model.state_dict().items() if (value == before[name]).all()}
    assert still == {name for name in before if name.startswith("blocks.1.attention")}


@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_as_a_hook_has_its_own_backward_pass(kind):
    model = make(kind)
    batch = next(scratchlm.batches(CORPUS, 2, 3))
    with nn.hook(model, "embedding", nn.Tanh()):
        assert nn.check_gradients(model, batch, model.initial_state(2), max_entries=4)


def test_a_wrong_name_gets_the_nearest_ones():
    with pytest.raises(InputError, match=r"nearest names are blocks\.1\.attention,"):
        nn.hook(make("TransformerModel"), "blocks.1.atention", print).__enter__()


def test_fusing_keeps_references_to_layers():
    model = make("TransformerModel")
    norm = model.blocks[0].attention_norm
    model.fused = False
    assert model.blocks[0].attention_norm is norm
    assert type(norm) is nn.RMSNorm


def test_sequential_passes_the_generator_only_to_an_argument_that_is_one():
    class Shift(nn.Layer):
        def forward(self, x, random_shift=1.0, wrng=2.0):
            return x + random_shift + wrng, None

    assert nn.Sequential(shift=Shift()).forward(0.0, np.random.default_rng())[0] == 3
