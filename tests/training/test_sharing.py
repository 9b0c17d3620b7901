"""Threads that share a batch by rows, or as one team."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import nn
from scratchlm.fused.kernels import thread_pool
from scratchlm.nn.parameter import ShapesOnly
from scratchlm.text.batches import Batch, Epoch
from scratchlm.training import stepper as sharing
from scratchlm.training.stepper import Stepper
from tests.contract import TEXT

VOCABULARY = scratchlm.Vocabulary(map(str, range(300)))
MODELS = {
    "gpt2": lambda: scratchlm.TransformerModel(VOCABULARY, style="gpt2", hidden=96, layers=1),
    "llama": lambda: scratchlm.TransformerModel(
        VOCABULARY, style="llama", hidden=96, layers=1, heads=4, kv_heads=2
    ),
    "lstm": lambda: scratchlm.LSTMModel(VOCABULARY, hidden=160, layers=1),
    "gru": lambda: scratchlm.GRUModel(VOCABULARY, hidden=160, layers=1),
}


@pytest.fixture
def always_a_team(monkeypatch):
    monkeypatch.setattr(sharing, "_MOST_WEIGHTS_COPIED", 0)
    monkeypatch.setattr(thread_pool, "WEIGHTS_FOR_A_TEAM", 0)


def stepped(model, threads, rows, parts=1):
    """The results of two steps, each on the same rows in this many batches."""
    ids = np.random.default_rng(0).integers(3, 300, (rows, 61))
    chosen = np.array_split(np.arange(rows), parts)
    epoch = Epoch(parts, chosen.__getitem__, lambda some: Batch(ids[some, :-1], ids[some, 1:]))
    with Stepper(model, nn.Adam(model, 0.01, clip=0.5), threads) as stepper:
        stepper.reset(rows // parts)
        return [stepper.step(epoch, range(parts), (i,))[:2] for i in range(2)]


@pytest.mark.parametrize("rows", [1, 14])
@pytest.mark.parametrize("kind", MODELS)
def test_a_team_of_any_size_gives_the_bits_of_one_thread(always_a_team, kind, rows):
    one, five, plain = (MODELS[kind]() for _ in range(3))
    plain.fused, blocks_before = False, thread_pool._queue[thread_pool._READY]
    expected = stepped(one, 1, rows)
    assert thread_pool._queue[thread_pool._READY] == blocks_before
    assert stepped(five, 5, rows) == expected
    assert thread_pool._queue[thread_pool._READY] > blocks_before + 50
    np.testing.assert_equal(five.state_dict(), one.state_dict())
    assert_allclose(expected, stepped(plain, 1, rows), rtol=2e-4)


def test_batches_add_to_one_set_of_gradients(always_a_team):
    sizes = {"hidden": 96, "layers": 1, "dropout": 0}
    whole, parts = (scratchlm.TransformerModel(VOCABULARY, **sizes) for _ in range(2))
    assert_allclose(stepped(parts, 2, 6, parts=3), stepped(whole, 2, 6), rtol=1e-4)


def test_eight_threads_keep_no_copies_of_large_gradients():
    def peak(threads):
        model = scratchlm.TransformerModel(VOCABULARY, hidden=384, layers=2)
        tracemalloc.start()
        stepped(model, threads, 8)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    stepped(MODELS["llama"](), 1, 1)  # Compiling uses memory too.
    assert peak(8) < 1.15 * peak(1)


@pytest.mark.parametrize("frees_caches", [False, True])
def test_a_backward_pass_frees_the_blocks_caches_only_if_asked(frees_caches):
    network = MODELS["gpt2"]().network
    features, cache = network.forward(np.full((1, 4), 5))
    network.backward(features, cache, nn.Gradients(frees_caches=frees_caches))
    assert len(cache.blocks) == (0 if frees_caches else 1)


def test_the_sizes_choose_between_rows_and_a_team():
    def shards(model, threads, examples, sampled=False):
        return sharing.count_shards(model, threads, examples, sampled=sampled)

    small = scratchlm.LSTMModel(VOCABULARY, hidden=64)
    wide = scratchlm.LSTMModel(scratchlm.Vocabulary(map(str, range(30_000))), hidden=64)
    assert (shards(small, 8, 20), shards(small, 8, 7)) == (8, 1)
    assert (shards(wide, 2, 20), shards(wide, 8, 20), shards(wide, 8, 20, True)) == (2, 1, 8)
    wide.fused = False
    assert (shards(wide, 8, 20), shards(wide, 8, 3)) == (8, 3)


def test_one_row_has_every_core_unless_your_own_layers_do_the_work(monkeypatch):
    class Mine(nn.Linear):
        pass

    monkeypatch.setattr(sharing, "usable_cores", lambda: 8)
    model = scratchlm.TransformerModel(VOCABULARY, hidden=256, layers=2)
    batch = Batch(*np.zeros((2, 1, 128), int))
    assert sharing.useful_threads(model, batch) == 8
    assert sharing.useful_threads(scratchlm.LSTMModel(VOCABULARY, hidden=8), batch) == 1
    model.network.blocks[0].feed_forward.up = Mine(256, 1024, ShapesOnly())
    assert sharing.useful_threads(model, batch) == 1


@pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 8), (8, 8), (8, 2)])
def test_a_run_resumes_by_rows_or_as_a_team(tmp_path, before, after):
    """A batch has four rows, so eight threads are a team."""

    def interrupt(step):
        if step.step == 3:
            raise KeyboardInterrupt

    def train(threads, **more):
        vocabulary = scratchlm.Corpus.from_text(TEXT).vocabulary
        model = scratchlm.LSTMModel(vocabulary, hidden=16, layers=2, dropout=0)
        settings = {"batch_size": 4, "bptt": 8, "max_steps": 6, "progress": False}
        scratchlm.train(model, TEXT * 9, TEXT, threads=threads, **settings, **more)
        return model.step_losses

    with pytest.raises(KeyboardInterrupt):
        train(before, output=tmp_path / "m", callback=interrupt)
    resumed, unbroken = train(after, output=tmp_path / "m", resume=True), train(before)
    if before == after:
        assert_array_equal(resumed, unbroken)
    assert_allclose(resumed, unbroken, rtol=1e-5)
