"""Files that a release saved still open, and give what they gave then."""

import shutil

import pytest

import scratchlm
from scratchlm.errors import SettingsError
from tests.contract import HELD_OUT, TEXT
from tests.models.own_networks import Bigram, mean_loss

NATS_PER_TOKEN = {
    "maxent": 2.30957,
    "logbilinear": 2.54137,
    "window": 2.48413,
    "autoencoder": 1.69216,
    "rnn": 2.47236,
    "lstm": 2.54399,
    "gru": 2.51840,
    "custom": 2.42308,
    "attention": 2.50259,
    "seq2seq": 2.21133,
    "recurrent": 2.49786,
    "bigram": 2.25386,
}


@pytest.mark.parametrize("name", NATS_PER_TOKEN)
def test_a_saved_model(saved, name):
    model = scratchlm.load(saved / f"{name}.npz", cell=scratchlm.nn.LSTMCell, classes=[Bigram])
    pairs = list(zip(TEXT.splitlines(), HELD_OUT.splitlines(), strict=True))
    loss = mean_loss(model, pairs if name == "seq2seq" else HELD_OUT)
    assert loss == pytest.approx(NATS_PER_TOKEN[name], abs=1e-4)
    assert model.history[-1]["step"] == len(model.step_losses)


def test_a_saved_checkpoint_is_resumed(saved, tmp_path):
    shutil.copy(saved / "interrupted.npz.checkpoint", tmp_path)
    model, steps = scratchlm.LSTMModel(scratchlm.Corpus.from_text(TEXT).vocabulary, hidden=3), []
    settings = {"batch_size": 4, "bptt": 3, "epochs": 3, "lr": 0.1, "threads": 1}
    output = tmp_path / "interrupted.npz"
    with pytest.raises(SettingsError, match="jump_penalty=0"):  # The file is older than the flag.
        scratchlm.train(model, TEXT, TEXT, output=output, resume=True, jump_penalty=1, **settings)
    history = scratchlm.train(
        model, TEXT, TEXT, output=output, resume=True, callback=steps.append, **settings
    )
    assert [step.step for step in steps] == [4, 5, 6]
    assert history[-1]["valid_loss"] == pytest.approx(2.33885, abs=1e-4)


def test_a_saved_cache(saved):
    evaluation = scratchlm.evaluate(scratchlm.load(saved / "cache.npz"), HELD_OUT)
    assert evaluation.nats_per_token == pytest.approx(2.59382, abs=1e-4)
