import re
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import Corpus, LSTMModel
from scratchlm.errors import (
    DivergedError,
    InputError,
    OutputError,
    ScratchlmWarning,
    SettingsError,
    TooLargeError,
)
from scratchlm.training import trainer
from scratchlm.training.settings import SCHEDULES
from tests.contract import TEXT

CORPUS = Corpus.from_text(TEXT * 10)
PAIRS = [(line, line) for line in (TEXT * 10).splitlines()]
SMALL = {"batch_size": 5, "bptt": 7, "epochs": 3, "progress": False}


def train(model=None, valid=None, **settings):
    model = model or LSTMModel(CORPUS.vocabulary, hidden=8)
    scratchlm.train(model, PAIRS if model.kind == "seq2seq" else CORPUS, valid, **SMALL | settings)
    return model


def test_beta1_reaches_adam():
    usual, without = (train(max_steps=3, beta1=beta1).step_losses for beta1 in (0.9, 0))
    assert_allclose(usual[:2], without[:2], rtol=1e-5)  # The first step has no past to remember.
    assert abs(usual[2] - without[2]) > 1e-4


def interrupt_at(number):
    def callback(step):
        if step.step == number:
            raise KeyboardInterrupt

    return callback


def test_a_model_learns_and_its_history_is_saved(tmp_path):
    steps = []
    train(lr=0.1, epochs=12, callback=steps.append, output=tmp_path / "model.npz")
    model = scratchlm.load(tmp_path / "model.npz")
    assert scratchlm.evaluate(model, TEXT).perplexity < 3
    assert [row["epoch"] for row in model.history] == list(range(1, 13))
    assert [step.step for step in steps] == list(range(1, 85))
    assert_allclose(model.step_losses, [step.loss for step in steps])
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


def test_progress_and_validation_number_a_later_runs_epochs_alike(monkeypatch, capsys):
    monkeypatch.setattr("scratchlm._support.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    model = LSTMModel(CORPUS.vocabulary, hidden=8)
    scratchlm.train(model, CORPUS, epochs=2, progress=False)
    scratchlm.train(model, CORPUS, epochs=1, batch_size=2, bptt=8, progress=True)
    assert set(re.findall(r"epoch \d+[,:]", capsys.readouterr().err)) == {"epoch 3,", "epoch 3:"}


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_seed_gives_the_same_bytes(tmp_path, threads):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        train(seed=seed, threads=threads, output=tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    b, c = (scratchlm.load(tmp_path / name).state_dict() for name in "bc")
    assert all((b[name] != c[name]).any() for name in b)


@pytest.mark.parametrize("kind", ["LSTMModel", "WindowModel", "MaxentModel", "Seq2SeqModel"])
def test_threads_change_only_the_rounding(kind):
    vocabularies = [CORPUS.vocabulary] * (2 if kind == "Seq2SeqModel" else 1)
    sizes = {} if kind == "MaxentModel" else {"hidden": 8, "dropout": 0}
    one, four = (
        train(getattr(scratchlm, kind)(*vocabularies, **sizes), threads=n, optimizer="sgd", lr=0.3)
        for n in (1, 4)
    )
    assert_allclose(one.step_losses, four.step_losses, rtol=1e-4)


def test_early_stopping_keeps_the_best_epoch():
    valid = "mat the on sat cat the\nend the\n"
    model = train(valid=valid, lr=0.1, schedule="constant", epochs=50, patience=2)
    losses = [row["valid_loss"] for row in model.history]
    assert len(losses) == np.argmin(losses) + 3 < 50
    assert scratchlm.evaluate(model, valid).nats_per_token == pytest.approx(min(losses))


def test_a_plateau_quarters_the_rate():
    rates = {}
    train(
        valid="mat the on sat cat the\n",
        optimizer="sgd",
        lr=8,
        epochs=30,
        callback=lambda step: rates.setdefault(step.lr),
    )
    assert list(rates)[:3] == [8, 2, 0.5]


def test_the_shapes_of_the_schedules():
    rates = {name: [f(x, 0) for x in (0, 0.1, 0.55, 1)] for name, f in SCHEDULES.items()}
    assert rates["constant"] == rates["plateau"] == [1, 1, 1, 1]
    assert rates["linear"] == pytest.approx([1, 0.9, 0.45, 0])
    assert rates["cosine"] == pytest.approx([1, 0.9755, 0.4218, 0], abs=1e-4)
    assert rates["one-cycle"] == pytest.approx([0.1, 1, 0.5, 0])


@pytest.mark.parametrize(
    ("settings", "softmax"),
    [({}, "full"), ({"samples": 3}, "sampled"), ({"samples": 3, "optimizer": "sgd"}, "full")],
)
def test_a_large_vocabulary_is_sampled_by_default(settings, softmax):
    assert train(**settings).training["softmax"] == softmax


def test_max_steps_ends_with_a_validation():
    assert [row["step"] for row in train(epochs=None, max_steps=10).history] == [7, 10]


def test_the_schedule_fits_itself_to_a_budget_of_time(monkeypatch):
    steps = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(len(steps)))  # A second a step.
    train(epochs=None, max_minutes=1, patience=0, lr=0.01, callback=steps.append)
    assert 60 <= len(steps) <= 62
    assert steps[-1].lr < 0.001 < 0.009 < max(step.lr for step in steps)


@pytest.mark.parametrize("at", [3, 7, 12, 21])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("LSTMModel", {"threads": 2, "softmax": "sampled", "samples": 5}),
        ("AttentionModel", {"optimizer": "sgd", "momentum": 0.5}),
        ("RNNModel", {"optimizer": "muon", "threads": 2}),
        ("MaxentModel", {"batch_size": 33}),
        ("GRUModel", {"eval_every": 4, "shuffle": True, "patience": 0}),
    ],
)
def test_resuming_gives_the_bytes_of_an_unbroken_run(tmp_path, kind, settings, at):
    def run(name, **more):
        sizes = {} if kind == "MaxentModel" else {"hidden": 8}
        model = getattr(scratchlm, kind)(CORPUS.vocabulary, **sizes)
        train(model, output=tmp_path / name, **settings, **more)

    run("unbroken")
    with pytest.raises(KeyboardInterrupt):
        run("broken", callback=interrupt_at(at))
    assert scratchlm.load(tmp_path / "broken.checkpoint").kind == kind.lower().removesuffix("model")
    steps = []
    run("broken", resume=True, callback=steps.append)
    assert len(steps) == 21 - at
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "unbroken").read_bytes()


def test_a_penalty_steers_training_but_is_not_in_the_reported_loss():
    plain, steered = (train(jump_penalty=beta, lr=0.05).step_losses for beta in (0, 50))
    assert steered[0] == pytest.approx(plain[0], rel=1e-5)
    assert steered[-1] != pytest.approx(plain[-1], rel=0.01)


def test_the_jump_penalty_is_the_default_only_where_it_was_measured_to_help():
    letters = Corpus.from_text(TEXT * 10, scratchlm.Tokenizer("char"))
    spelling = LSTMModel(letters.vocabulary, hidden=8)
    scratchlm.train(spelling, letters, **SMALL | {"epochs": 6})
    rnn = scratchlm.RNNModel(CORPUS.vocabulary, hidden=8)
    assert train(epochs=6).training["jump_penalty"] == 1.75
    others = [train(epochs=5), train(epochs=6, max_steps=9), train(epochs=6, optimizer="sgd")]
    for model in [*others, train(rnn, epochs=6), spelling]:
        assert model.training["jump_penalty"] == 0
    with pytest.raises(SettingsError, match="for recurrent language models"):
        train(scratchlm.WindowModel(CORPUS.vocabulary, hidden=8), activation_penalty=1)


def test_another_runs_checkpoint_is_refused(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(output=tmp_path / "model", callback=interrupt_at(2))
    with pytest.raises(SettingsError, match="bptt=7"):
        train(output=tmp_path / "model", resume=True, bptt=8)
    with pytest.raises(SettingsError, match="other text"):
        train(output=tmp_path / "model", resume=True, valid="the cat")


@pytest.mark.parametrize("exists", [False, True])
def test_a_nan_stops_with_advice_and_keeps_the_last_good_model(tmp_path, exists):
    model, path = LSTMModel(CORPUS.vocabulary, hidden=8), tmp_path / "model.npz"
    if exists:
        path.write_bytes(b"mine")

    def spoil(step):
        if step.step == 10:
            model.output.bias.value[3] = np.nan

    with pytest.raises(DivergedError, match=r"step 11.*lower lr.*last good model is in"):
        train(model, output=path, callback=spoil)
    kept = scratchlm.load(tmp_path / "model.last-good.npz" if exists else path)
    assert len(kept.history) == 1
    assert scratchlm.evaluate(kept, TEXT) == scratchlm.evaluate(model, TEXT)
    assert not exists or path.read_bytes() == b"mine"


def test_a_long_epoch_is_checkpointed_on_the_way(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    seen = []
    train(
        output=tmp_path / "m", callback=lambda _: seen.append((tmp_path / "m.checkpoint").exists())
    )
    assert seen[:3] == [False, True, True]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"batch_size": 1000}, InputError, "too short.*batch_size"),
        ({"lr": 0}, SettingsError, "^lr must be above 0"),
        ({"momentum": 0.9}, SettingsError, "optimizer='sgd'"),
        ({"beta1": 0, "optimizer": "sgd"}, SettingsError, "optimizer='adam'"),
        ({"precision": "float16"}, SettingsError, "float32, bfloat16"),
        ({"batch_size": 10**30}, SettingsError, "batch_size must be at most"),
        ({"output": "model.arpa"}, OutputError, "would not be a .arpa file"),
        ({"resume": True}, SettingsError, "needs output"),
        ({"output": "no/such/folder/model.npz"}, OutputError, "cannot write"),
        ({"optimizer": "sgd", "lr": 1e30, "clip": 0}, DivergedError, "no epoch had ended well"),
    ],
)
def test_what_cannot_work_is_refused(settings, error, message):
    with pytest.raises(error, match=message):
        train(**settings)


def test_validation_may_go_by_steps():
    rows = train(eval_every=5, patience=0).history
    assert [(row["epoch"], row["step"]) for row in rows] == [
        (1, 5),
        (2, 10),
        (3, 15),
        (3, 20),
        (3, 21),
    ]


def test_accumulating_batches_equals_one_larger_batch():
    def losses(**settings):
        model = scratchlm.WindowModel(CORPUS.vocabulary, hidden=8, dropout=0)
        return train(model, lr=0.05, **settings).step_losses

    assert_allclose(losses(batch_size=8, accumulate=3), losses(batch_size=24), rtol=1e-4)


def test_shuffling_keeps_a_model_from_learning_the_order_of_the_lines():
    letters = Corpus.from_text("a\nb\nc\nd\n" * 40)
    for shuffle, (low, high) in {False: (1, 1.2), True: (1.8, 2.3)}.items():
        model = LSTMModel(letters.vocabulary, hidden=16, dropout=0)
        scratchlm.train(model, letters, **SMALL | {"epochs": 12}, lr=0.05, shuffle=shuffle)
        assert low < scratchlm.evaluate(model, letters).perplexity < high


def test_fine_tuning_never_resets_a_weight_and_may_keep_the_starting_ones():
    model = train(lr=0.1, epochs=12)
    model.output.bias.value[...] = 0
    before = model.state_dict()
    scratchlm.train(model, "mat end ran to a\n" * 30, TEXT, **SMALL, lr=0.3)
    np.testing.assert_equal(model.state_dict(), before)
    assert [row["epoch"] for row in model.history] == list(range(1, 16))


def test_resuming_a_finished_run_points_to_init(tmp_path):
    train(output=tmp_path / "m")
    with pytest.raises(SettingsError, match="start from it"):
        train(output=tmp_path / "m", resume=True)


def test_an_earlier_runs_checkpoint_is_set_aside(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(output=tmp_path / "m.npz", callback=interrupt_at(9))
    with pytest.warns(ScratchlmWarning, match="kept as .*m.old1.npz.checkpoint"):
        train(output=tmp_path / "m.npz")
    train(output=tmp_path / "m.old1.npz", resume=True)
    assert (tmp_path / "m.old1.npz").read_bytes() == (tmp_path / "m.npz").read_bytes()


def test_training_goes_on_if_a_checkpoint_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    (tmp_path / "m.checkpoint").mkdir()
    with pytest.warns(ScratchlmWarning, match="without a new checkpoint") as caught:
        train(output=tmp_path / "m")
    assert len(caught) == 1
    assert len(scratchlm.load(tmp_path / "m").history) == 3


def test_a_run_too_big_for_memory_is_refused(monkeypatch):
    model = LSTMModel(CORPUS.vocabulary, hidden=8)
    monkeypatch.setattr("scratchlm._support.machine.memory_limit", lambda: 20_000)
    with pytest.raises(TooLargeError, match="batch_size"):
        train(model)


def test_the_defaults_learn_shakespeare(data):
    lines = (data / "shakespeare/input.txt").read_text().splitlines()[:4000]
    corpus = Corpus.from_text(lines, min_count=2)
    history = scratchlm.train(LSTMModel(corpus.vocabulary, hidden=64), corpus, progress=False)
    unigram = scratchlm.train_ngram(corpus.split(0.05, spread=True)[0], order=1)
    baseline = scratchlm.evaluate(unigram, corpus.split(0.05, spread=True)[1]).perplexity
    assert history[-1]["valid_perplexity"] < 0.6 * baseline
