"""A model that a user has changed is saved as it is, or is refused before any work."""

import copy

import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, TransformerModel, nn
from scratchlm.errors import InputError, ModelFileError
from tests.contract import TEXT

CORPUS = Corpus.from_text(TEXT * 10)
SIZES = {"hidden": 8, "layers": 2}


def test_assigning_a_layer_changes_the_network():
    model, one = (TransformerModel(CORPUS.vocabulary, hidden=8, layers=n) for n in (2, 1))
    model.blocks = model.blocks[:1]
    one.load_state_dict(model.state_dict())
    assert_allclose(model.score(CORPUS), one.score(CORPUS))


CHANGES = {
    "blocks.2 is": lambda model: model.blocks.append(copy.deepcopy(model.blocks[0])),
    "blocks.1 is missing": lambda model: model.blocks.pop(),
    "norm is LayerNorm": lambda model: setattr(model, "norm", nn.LayerNorm(8)),
    r"norm is RMSNorm\(epsilon=1": lambda model: setattr(model.norm, "epsilon", 1.0),
    "norm is a patched": lambda model: setattr(model.norm, "forward", model.norm.forward),
    "tied to": lambda model: setattr(model.embedding, "weight", copy.copy(model.embedding.weight)),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_that_a_file_would_lose_is_refused_before_training(message, tmp_path):
    model, steps = TransformerModel(CORPUS.vocabulary, **SIZES), []
    CHANGES[message](model)
    with pytest.raises(InputError, match=message):
        scratchlm.train(model, CORPUS, output=tmp_path / "m", callback=steps.append)
    with pytest.raises(InputError, match=message):
        model.save(tmp_path / "m")
    assert not steps
    assert not list(tmp_path.iterdir())
    scratchlm.train(model, CORPUS, max_steps=1, progress=False)  # With no file, it may train.


def test_a_subclass_that_makes_the_change_comes_back_whole(tmp_path):
    class Deeper(TransformerModel):
        def __init__(self, vocabulary, **options):
            super().__init__(vocabulary, **options)
            self.blocks = [*self.blocks, copy.deepcopy(self.blocks[0])]

    model = Deeper(CORPUS.vocabulary, **SIZES)
    scratchlm.train(model, CORPUS, max_steps=2, output=tmp_path / "m", progress=False)
    loaded = scratchlm.load(tmp_path / "m", Deeper, classes=[Deeper])
    assert_allclose(loaded.score(CORPUS), model.score(CORPUS), rtol=0)
    with pytest.raises(ModelFileError, match="your own Deeper"):
        scratchlm.load(tmp_path / "m")
    with pytest.raises(ModelFileError, match="holds a Deeper, not a LSTMModel"):
        scratchlm.load(tmp_path / "m", scratchlm.LSTMModel, classes=[Deeper])


def test_a_subclass_that_only_chooses_settings_is_not_needed(tmp_path):
    class Small(TransformerModel):
        def __init__(self):
            super().__init__(CORPUS.vocabulary, **SIZES)

    class Smaller(Small):
        def log_probs(self, state):
            return super().log_probs(state)

    Small().save(tmp_path / "m")
    assert_allclose(scratchlm.load(tmp_path / "m").score(CORPUS), Small().score(CORPUS))
    with pytest.raises(InputError, match="its settings do not build a Smaller"):
        Smaller().save(tmp_path / "m")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("self.embedding = nn.Embeding(words, 4)", "plugin.py, line 4 (AttributeError"),
        ("self.table = nn.Embedding(words, 4)", "pass the class as it was"),
    ],
)
def test_a_mistake_in_a_plugin_is_not_blamed_on_the_file(cli, tmp_path, line, message):
    plugin, text = tmp_path / "plugin.py", tmp_path / "t"
    source = (
        "from scratchlm import nn\nclass Net(nn.Layer):\n"
        "    def __init__(self, words, rng):\n        {}\n"
        "    def forward(self, ids):\n        return [*vars(self).values()][0].forward(ids)\n"
        "    def backward(self, dy, ids, grads):\n        self.embedding.backward(dy, ids, grads)\n"
    )
    plugin.write_text(source.format("self.embedding = nn.Embedding(words, 4)"))
    text.write_text(TEXT * 10)
    flags = ["--plugin", plugin, "--network", "Net", "--max-steps", 1]
    assert cli("train", "custom", text, "-o", tmp_path / "m", *flags).status == 0
    plugin.write_text(source.format(line))
    error = cli("info", tmp_path / "m", "--plugin", plugin).error()
    assert message in error
    assert "corrupt" not in error


@pytest.mark.parametrize("style", ["gpt2", "llama"])
def test_a_new_model_reads_no_longer_windows_than_it_was_trained_on(cli, tmp_path, style):
    model = TransformerModel(CORPUS.vocabulary, style=style, **SIZES)
    scratchlm.train(model, CORPUS, TEXT, bptt=4, max_steps=2, output=tmp_path / "m", progress=False)
    loaded = scratchlm.load(tmp_path / "m")
    assert model.context == loaded.context == 4
    assert scratchlm.evaluate(loaded, TEXT).nats_per_token == pytest.approx(
        model.history[-1]["valid_loss"]
    )
    scratchlm.train(loaded, CORPUS, bptt=2, max_steps=1, progress=False)
    assert loaded.context == 4  # Fine-tuning on short windows keeps what was learned.

    (tmp_path / "t").write_text(TEXT * 10)
    train = [
        "train",
        "transformer",
        tmp_path / "t",
        "--style",
        style,
        "--hidden",
        8,
        "--max-steps",
        2,
    ]
    for flag in ("bptt", "context"):
        assert cli(*train, f"--{flag}", 4, "-o", tmp_path / flag).status == 0
    assert (tmp_path / "bptt").read_bytes() == (tmp_path / "context").read_bytes()
