"""A user's network gets all that ours get."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, NeuralModel, nn
from scratchlm.errors import InputError, ModelFileError
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.models import own_networks
from tests.models.own_networks import Bigram, RunningMean, TinyGPT

CORPUS = Corpus.from_text(TEXT * 10)


@pytest.mark.parametrize(
    ("network", "options"),
    [(TinyGPT, {"tied": True, "context": 5}), (Bigram, {"output_bias": False}), (RunningMean, {})],
)
def test_it_trains_saves_scores_and_mixes(network, options, tmp_path):
    model, rng = NeuralModel(CORPUS.vocabulary, network, **options), np.random.default_rng(0)
    batch = model.epoch(CORPUS, 2, 3, rng).batch(0)
    assert nn.check_gradients(model, batch, model.initial_state(2), rng, max_entries=4)
    scratchlm.train(model, CORPUS, TEXT, batch_size=2, bptt=10, lr=0.1, epochs=25, progress=False)
    assert scratchlm.evaluate(model, TEXT).perplexity < 3
    check_language_model(model, tmp_path, recurrent=True, classes=[network])
    mixture = scratchlm.mix([model, scratchlm.train_ngram(CORPUS, smoothing="witten-bell")], TEXT)
    check_language_model(mixture, tmp_path, recurrent=True, classes=[network])
    with pytest.raises(ModelFileError, match=f"your own {network.__name__}.*classes"):
        scratchlm.load(tmp_path / "model.npz")


def test_the_window_slides_by_half_the_context():
    model, ids = NeuralModel(CORPUS.vocabulary, TinyGPT), CORPUS.ids[:9]
    inputs = np.append(CORPUS.vocabulary.end_id, ids)
    starts = [0, 0, 0, 0, 2, 2, 4, 4, 6]
    last = [model.network.forward(inputs[None, s : t + 1])[0][0, -1] for t, s in enumerate(starts)]
    assert_allclose(model.score(CORPUS)[:9], model.output.score(np.stack(last), ids), rtol=1e-5)


class TimeFirst(Bigram):
    def forward(self, ids):
        return super().forward(ids)[0].cumsum(axis=0), None


@pytest.mark.parametrize(
    ("network", "sizes", "message"),
    [(TinyGPT, {"causal": False}, "sees the future"), (TimeFirst, {}, r"mixes.*\(B, T\)")],
)
def test_a_network_that_could_cheat_is_refused(network, sizes, message):
    with pytest.raises(InputError, match=message):
        NeuralModel(CORPUS.vocabulary, network, **sizes)


@pytest.mark.parametrize(
    "flags",
    [
        ["custom", "--network", "TinyGPT"],
        ["attention", "--cell", "PlainCell", "--hidden", 4],
        ["gru", "--tokenizer", "Pairs", "--hidden", 4],
    ],
    ids=lambda flags: flags[2],
)
def test_a_plugin_lets_the_commands_use_it(cli, tmp_path, flags):
    text, model, plugin = tmp_path / "t", tmp_path / "m", ["--plugin", own_networks.__file__]
    text.write_text((TEXT + HELD_OUT) * 3)
    train = ["train", flags[0], text, "--valid", text, "--max-steps", 2, "--json", *plugin]
    trained = cli(*train, *flags[1:], "-o", model).json()["valid_perplexity"]
    assert cli("eval", model, text, "--json", *plugin).json()["perplexity"] == pytest.approx(
        trained
    )
    assert flags[2] in cli("eval", model, text).error()
    for command in (
        ["info", model],
        ["generate", model],
        ["score", model, text],
        ["mix", model, model, "--valid", text, "-o", tmp_path / "mixed"],
        ["cache", model, "--valid", text, "-o", tmp_path / "cached"],
        ["explain", model, "--text", "the cat sat on the mat", "-o", tmp_path / "page.html"],
    ):
        done = cli(*command, *plugin)
        assert done.status == 0, done.err
    tuned = cli(*train, "--init", model, "-o", model).json()
    assert tuned["valid_perplexity"] <= tuned["initial_valid_perplexity"] == pytest.approx(trained)
