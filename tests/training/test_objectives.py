"""Objectives, examples, and what a training loop of one's own needs."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Batch, Corpus, Example, NextToken, nn
from scratchlm.errors import InputError, SettingsError
from scratchlm.text.batches import shuffled_epoch, stream_epoch
from scratchlm.text.examples import Examples
from tests.contract import TEXT
from tests.nn.strategies import rngs

VOCABULARY = scratchlm.Vocabulary(["good", "bad", "so", "yes", "no"])


class Choice(scratchlm.Objective):
    """loss = −log softmax(each row's total)[label]."""

    def forward(self, log_probs, batch):
        log_p = nn.LogSoftmax().forward(batch.totals(log_probs))[0]
        right = np.eye(batch.rows_per_example)[batch.labels]
        return -(right * log_p).sum() / batch.examples, (batch, np.exp(log_p) - right)

    def backward(self, d_loss, cache):
        batch, errors = cache
        return batch.totals_backward(d_loss * errors / batch.examples)

    def metrics(self, log_probs, batch):
        return {"accuracy": np.mean(batch.totals(log_probs).argmax(axis=1) == batch.labels)}


def examples(count):
    return [
        Example.from_text(
            VOCABULARY, "so " * (n % 5) + ["bad", "good"][n % 2], "no", "yes so", label=n % 2
        )
        for n in range(count)
    ]


def classifier(kind="TransformerModel", **settings):
    model = getattr(scratchlm, kind)(VOCABULARY, hidden=8, layers=1, dropout=0)
    settings = {"lr": 0.05, "batch_size": 5, "epochs": 3, "progress": False, **settings}
    scratchlm.train(model, examples(40), objective=Choice(), **settings)
    return model


@given(st.integers(1, 4), st.integers(1, 5), st.booleans(), rngs)
def test_the_gradients_of_objectives(rows, steps, weighted, rng):
    ids = np.zeros((2 * rows, steps), int)
    weights = rng.integers(3, size=ids.shape) / 2 if weighted else None
    batch = Batch(ids, ids, weights, 2, rng.integers(2, size=rows))
    for objective in (NextToken(), Choice()):
        assert nn.check_gradients(objective, -rng.random(ids.shape), batch)


def test_a_wrong_objective_fails_the_check():
    class Wrong(NextToken):
        def backward(self, d_loss, shares):
            return d_loss * shares

    ids = np.zeros((2, 3), int)
    assert nn.check_gradients(Wrong(), -np.ones((2, 3)), Batch(ids, ids)).failed == ["log_probs"]


@pytest.mark.parametrize("kind", ["TransformerModel", "LSTMModel"])
def test_an_objective_of_ones_own_learns_and_reports_in_its_own_terms(kind, capsys):
    last = classifier(kind, valid_fraction=0.25, progress=True).history[-1]
    means = {f"{part}_{name}" for part in ("train", "valid") for name in ("loss", "accuracy")}
    assert set(last) == {"epoch", "step", "objective", *means}
    assert last["valid_accuracy"] == 1
    assert "(accuracy 1.00" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["TransformerModel", "LSTMModel"])
def test_no_shard_splits_an_example(kind):
    one, three = (classifier(kind, threads=n, optimizer="sgd", lr=0.3) for n in (1, 3))
    assert_allclose(one.step_losses, three.step_losses, rtol=1e-4)


def test_it_resumes_to_the_same_bytes_and_only_with_the_same_objective(tmp_path):
    def interrupt(step):
        if step.step == 11:
            raise KeyboardInterrupt

    classifier("LSTMModel", output=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        classifier("LSTMModel", output=tmp_path / "m", callback=interrupt)
    model = scratchlm.LSTMModel(VOCABULARY, hidden=8, dropout=0)
    with pytest.raises(SettingsError, match=r"the objective Choice\(\)"):
        settings = {"lr": 0.05, "batch_size": 5, "epochs": 3}
        scratchlm.train(model, examples(40), output=tmp_path / "m", resume=True, **settings)
    classifier("LSTMModel", output=tmp_path / "m", resume=True)
    assert (tmp_path / "m").read_bytes() == (tmp_path / "whole").read_bytes()


def test_only_a_completion_counts():
    batch = Examples(examples(2), VOCABULARY).batch([1, 0])
    assert [
        VOCABULARY.tokens(row[kept]) for row, kept in zip(batch.targets, batch.mask, strict=True)
    ] == [
        ["no"],
        ["yes", "so"],
    ] * 2
    assert VOCABULARY.tokens(batch.inputs[0, :3]) == ["</s>", "so", "good"]
    assert_array_equal(batch.labels, [1, 0])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (("good", "no"), "example 2 has 1 rows"),
        (("good", "", "no"), "no token to learn"),
        (("so " * 200, "yes", "no"), "at most 128"),
    ],
)
def test_an_example_that_cannot_be_used_is_named(odd, message):
    model = scratchlm.TransformerModel(VOCABULARY, hidden=8)
    with pytest.raises(InputError, match=message):
        scratchlm.train(model, [*examples(2), Example.from_text(VOCABULARY, *odd)])


@pytest.mark.parametrize("kind", ["TransformerModel", "LSTMModel", "WindowModel"])
def test_a_target_of_weight_0_is_not_learned(kind):
    text = Corpus.from_text("good yes\ngood no\n" * 50, vocabulary=VOCABULARY)
    weighted = Corpus(text.ids, VOCABULARY, (text.ids != VOCABULARY.id("no")).astype(np.float32))
    model = getattr(scratchlm, kind)(VOCABULARY, hidden=8, layers=1, dropout=0)
    settings = {"lr": 0.05, "batch_size": 4, "bptt": 7, "max_steps": 60, "progress": False}
    scratchlm.train(model, weighted, weighted, **settings)
    assert model.history[-1]["valid_perplexity"] < 1.1


@given(st.integers(1, 200), st.integers(1, 9), rngs)
def test_a_long_epoch_still_takes_each_example_once(examples, batch_size, rng):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scratchlm.text.batches._LONGEST_PERMUTATION", 16)
        epoch = shuffled_epoch(examples, batch_size, rng, None)
    assert sorted(np.concatenate([*map(epoch.choose, range(epoch.steps))])) == [*range(examples)]


def test_a_loop_of_ones_own_stops_and_goes_on(tmp_path):
    corpus = Corpus.from_text(TEXT)
    first = [batch for batch, _ in zip(scratchlm.batches(corpus, 3, 5), range(6), strict=False)]
    assert first[0].inputs.shape == (3, 5)
    assert_array_equal(first[0].inputs[:, 1:], first[0].targets[:, :-1])

    def new():
        model = scratchlm.TransformerModel(corpus.vocabulary, hidden=8, layers=1)
        return model, nn.Adam(model, 0.1)

    def run(model, optimizer, steps):
        for batch in first[optimizer.steps : steps]:
            (log_probs, state), cache = model.forward(batch)
            d_log_probs = NextToken().backward(1.0, NextToken().forward(log_probs, batch)[1])
            model.backward((d_log_probs, state), cache, grads := nn.Gradients())
            optimizer.lr = nn.warmup_cosine(optimizer.steps + 1, 0.1, 2, 6)
            optimizer.step(grads)

    whole, broken, resumed = new(), new(), new()
    run(*whole, 6)
    run(*broken, 3)
    np.savez(tmp_path / "adam.npz", **broken[1].state_dict())
    resumed[0].load_state_dict(broken[0].state_dict())
    with np.load(tmp_path / "adam.npz") as file:
        resumed[1].load_state_dict(file)
    run(*resumed, 6)
    np.testing.assert_equal(resumed[0].state_dict(), whole[0].state_dict())


def test_the_warm_up_and_the_cosine():
    rates = [nn.warmup_cosine(step, 1.0, 4, 12, final=0.1) for step in (0, 2, 4, 8, 12, 99)]
    assert rates == pytest.approx([0, 0.5, 1, 0.55, 0.1, 0.1])


@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 3))
def test_the_shards_of_a_stream_are_its_rows_in_order(batch_size, bptt, shards):
    corpus = Corpus.from_text(TEXT * 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scratchlm.text.batches._READ_AHEAD", 10)
        epoch = stream_epoch(corpus, batch_size, bptt)
    length = corpus.tokens // batch_size
    for name, ids in [("inputs", np.roll(corpus.ids, 1)), ("targets", corpus.ids)]:
        read = [getattr(epoch.shard(i, 0, shards)[0], name) for i in range(epoch.steps)]
        assert_array_equal(
            np.hstack(read), ids[: batch_size * length].reshape(-1, length)[::shards]
        )
