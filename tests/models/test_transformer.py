"""The transformer: its gradients, its key-value cache, its window, and the one-file version."""

import importlib.util

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import Corpus, nn
from scratchlm.models.windowed import empty_window, read_in_windows
from scratchlm.text.batches import Batch
from tests.conftest import ROOT
from tests.contract import HELD_OUT, TEXT, check_language_model
from tests.nn.strategies import assert_all_close, rngs

CORPUS = Corpus.from_text(TEXT)
WORDS = len(CORPUS.vocabulary)
SETTINGS = st.fixed_dictionaries(
    {
        "style": st.sampled_from(["gpt2", "llama"]),
        "layers": st.integers(1, 2),
        "kv_heads": st.sampled_from([None, 1]),
        "head_size": st.sampled_from([None, 2]),
        "dropout": st.sampled_from([0, 0.3]),
        "tied": st.booleans(),
    }
)


def random_model(rng, context=8, **sizes):
    sizes = {"hidden": 8, "heads": 2, "layers": 2, "context": context, **sizes}
    model = scratchlm.TransformerModel(CORPUS.vocabulary, **sizes)
    for parameter in model.distinct_parameters().values():
        parameter.value[...] = rng.normal(size=parameter.value.shape) / 2
    return model


def random_batch(rng, steps=5, batch=2):
    ids = rng.integers(2, WORDS, size=(batch, steps + 1))
    return Batch(ids[:, :-1], ids[:, 1:])


def loss_and_gradients(model, batch):
    (log_probs, _), cache = model.forward(batch, (), np.random.default_rng(0))
    loss, d_log_probs = -log_probs.mean(), np.full(log_probs.shape, -1 / log_probs.size)
    model.backward((d_log_probs, ()), cache, grads := nn.Gradients())
    return loss, {name: grads[p] for name, p in model.network.distinct_parameters().items()}


@settings(max_examples=6)
@given(SETTINGS, rngs)
def test_gradients(sizes, rng):
    report = nn.check_gradients(
        random_model(rng, **sizes), random_batch(rng), (), rng, max_entries=2
    )
    assert report.passed, report


@settings(max_examples=8)
@given(SETTINGS, rngs)
def test_the_fused_model_equals_the_readable_one(sizes, rng):
    model, batch = random_model(rng, **sizes).astype(np.float64), random_batch(rng)
    (loss, grads), (fast_loss, fast) = (
        loss_and_gradients(m, batch) for m in (nn.fuse(model, False), model)
    )
    assert fast_loss == pytest.approx(loss, rel=1e-10)
    assert_all_close(fast.values(), grads.values(), np.float64)


@settings(max_examples=8)
@given(SETTINGS, st.integers(1, 7), rngs)
def test_no_position_sees_the_future(sizes, place, rng):
    network, ids = random_model(rng, **sizes).network, rng.integers(WORDS, size=(2, 8))
    changed = ids.copy()
    changed[:, place:] = (ids[:, place:] + 1) % WORDS
    for each in (network, nn.fuse(network, False)):
        before, after = each.forward(ids)[0], each.forward(changed)[0]
        assert_array_equal(before[:, :place], after[:, :place])
        assert not np.allclose(before[:, place], after[:, place])


@settings(max_examples=8)
@given(SETTINGS, st.sets(st.integers(1, 7)), rngs)
def test_cached_steps_equal_the_whole_pass(sizes, cuts, rng):
    network = random_model(rng, **sizes).network.astype(np.float64)
    ids = rng.integers(WORDS, size=(3, 8))
    for each in (network, nn.fuse(network, False)):
        caches, pieces = [None] * 3, []
        for piece in np.split(ids, sorted(cuts), axis=1):
            features, caches = each.extend_rows(piece, caches)
            pieces.append(features)
        assert_allclose(np.concatenate(pieces, axis=1), network.forward(ids)[0], atol=1e-10)


def test_the_cache_is_a_value_that_is_copied_only_at_a_fork():
    network = random_model(np.random.default_rng(0), context=8192).network
    _, caches = network.extend_rows(np.array([[3, 4, 3]]), [None])
    _, (cache,) = network.extend_rows(np.array([[5]]), caches)
    assert cache.buffers[0].shape[-2] == 6  # It grows on demand.
    _, (first, second) = network.extend_rows(np.array([[7], [8]]), [cache, cache])
    assert np.shares_memory(first.buffers[0], cache.buffers[0])
    assert not np.shares_memory(second.buffers[0], cache.buffers[0])
    features, _ = network.extend_rows(np.array([[3], [4], [3]]), [second, first, cache])
    for row, whole in enumerate([[3, 4, 3, 5, 8, 3], [3, 4, 3, 5, 7, 4], [3, 4, 3, 5, 3]]):
        assert_allclose(features[row, 0], network.forward([whole])[0][0, -1], atol=1e-5)


@settings(max_examples=10)
@given(SETTINGS, st.lists(st.integers(0, 12), min_size=1, max_size=4), st.booleans(), rngs)
def test_rows_of_different_lengths_are_read_side_by_side(sizes, lengths, fused, rng):
    network = random_model(rng, 6, fused=fused, **sizes).network
    texts = [rng.integers(WORDS, size=(1, 1 + length + 8)) for length in lengths]
    alone = [read_in_windows(network, 6, text, empty_window(1))[0][:, -8:] for text in texts]
    rows = [read_in_windows(network, 6, text[:, :-8], empty_window(1))[1][0] for text in texts]
    memory, pieces = (np.concatenate(rows),), []
    for piece in np.split(np.concatenate([text[:, -8:] for text in texts]), [1, 2, 7], axis=1):
        features, memory = read_in_windows(network, 6, piece, memory)
        pieces.append(features)
    assert_allclose(np.concatenate(pieces, axis=1), np.concatenate(alone), atol=1e-4)


@settings(max_examples=8)
@given(SETTINGS, st.booleans(), rngs)
def test_texts_that_are_packed_in_one_row_do_not_see_each_other(sizes, fused, rng):
    network = random_model(rng, fused=fused, **sizes).network.astype(np.float64)
    ids, d_features = rng.integers(WORDS, size=(2, 7)), rng.normal(size=(2, 7, 8))
    text = np.array([[0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1, 2]])
    positions = np.array([[0, 1, 2, 0, 1, 2, 3], [0, 0, 1, 2, 3, 4, 0]])
    packed, cache = network.forward(
        ids, mask=text[:, :, None] == text[:, None], positions=positions
    )
    network.backward(d_features, cache, grads := nn.Gradients())
    expected = nn.Gradients()
    for row, number in [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]:
        part = (slice(row, row + 1), text[row] == number)
        features, cache = network.forward(ids[part])
        network.backward(d_features[part], cache, expected)
        assert_allclose(packed[part], features, atol=1e-10)
    for parameter in network.parameters().values():
        assert_allclose(grads[parameter], expected[parameter], atol=1e-9)


def test_a_network_of_your_own_extends_each_row_from_its_own_past():
    class Summing(nn.Layer):
        context, read = 6, 0

        def __init__(self, words, rng):
            self.embedding = nn.Embedding(words, 4, rng)

        def forward(self, ids):
            return self.embedding.forward(ids)[0].cumsum(axis=1), None

        def extend(self, ids, past):
            self.read += ids.size
            sums = self.forward(ids)[0] + (0 if past is None else past[:, None])
            return sums, sums[:, -1]

    model = scratchlm.NeuralModel(CORPUS.vocabulary, Summing)
    state = model.join([model.read([3, 4]), model.read([5])])
    model.network.read = 0
    together = model.log_probs(model.advance(state, [6, 7]))
    assert model.network.read == 2
    alone = [model.log_probs(model.read(text))[0] for text in ([3, 4, 6], [5, 7])]
    assert_allclose(together, alone, atol=1e-6)


class RunningSum(nn.Layer):
    """It mixes positions, and knows nothing of a cache, a mask or a generator."""

    def forward(self, x):
        return x.cumsum(axis=1) / 4, None

    def backward(self, dy, cache, grads):
        return dy[:, ::-1].cumsum(axis=1)[:, ::-1] / 4


class IgnoresItsPast(RunningSum):
    def forward(self, x, rng=None, past=None):
        return super().forward(x)


@pytest.mark.parametrize("kind", [RunningSum, IgnoresItsPast])
@pytest.mark.parametrize("is_block", [True, False])
def test_a_block_or_an_attention_layer_of_your_own(kind, is_block):
    rng = np.random.default_rng(0)
    model, ids = random_model(rng), rng.integers(WORDS, size=(2, 8))
    if is_block:
        model.blocks[0] = kind()
    else:
        model.blocks[0].attention = kind()
    assert nn.check_gradients(model.network, ids, rng, max_entries=2).passed
    memory, steps = empty_window(2), []
    for column in ids.T:
        features, memory = read_in_windows(model.network, 8, column[:, None], memory)
        steps.append(features)
    assert_allclose(np.concatenate(steps, axis=1), model.network.forward(ids)[0], atol=1e-5)
    assert list(model.activations_of(ids[0])) == ["lens"]


@settings(max_examples=6)
@given(SETTINGS, st.sampled_from([1, 2, 5, 8, 64]), rngs)
def test_the_contract_within_the_context_and_past_it(tmp_path, sizes, context, rng):
    check_language_model(random_model(rng, context, **sizes), tmp_path, recurrent=True)


def test_gains_and_biases_do_not_decay():
    for style in ("gpt2", "llama"):
        parameters = random_model(np.random.default_rng(0), style=style).parameters()
        assert all(p.decay == (p.value.ndim == 2) for p in parameters.values())


def test_the_one_file_version_has_the_same_loss_and_gradients(tmp_path, capsys):
    spec = importlib.util.spec_from_file_location("gpt", ROOT / "docs/examples/gpt.py")
    spec.loader.exec_module(gpt := importlib.util.module_from_spec(spec))
    gpt.LAYERS, gpt.WIDTH, gpt.HEADS, gpt.CONTEXT, gpt.BATCH = 2, 8, 2, 8, 4
    # One token both starts and ends a text here, so the library rules none out either.
    vocabulary = scratchlm.Vocabulary(map(str, range(WORDS)), unk=None, start="0", end="0")
    model = scratchlm.TransformerModel(
        vocabulary, style="gpt2", hidden=8, layers=2, heads=2, context=8, dropout=0
    ).astype(np.float64)
    rng = np.random.default_rng(0)
    first = gpt.initial_weights(WORDS, rng)
    weights = {name: x + rng.normal(size=x.shape) / 4 for name, x in first.items()}
    model.network.load_state_dict(weights)
    batch = random_batch(rng)
    loss, grads = gpt.loss_and_gradients(weights, batch.inputs, batch.targets)
    expected_loss, expected = loss_and_gradients(model, batch)
    assert loss == pytest.approx(expected_loss, rel=1e-10)
    assert_all_close([grads[name] for name in expected], expected.values(), np.float64)

    (tmp_path / "text").write_text("abcd" * 100)
    gpt.main(tmp_path / "text", 200)
    printed = capsys.readouterr().out
    assert float(printed.split("at most ")[1].split(".\n")[0]) < 1e-6
    assert "abcdabcd" in printed


def test_a_long_text_is_scored_in_half_overlapping_windows():
    model, corpus = random_model(np.random.default_rng(0), 6), Corpus.from_text(TEXT)
    inputs, expected = np.append(model.vocabulary.end_id, corpus.ids), []
    for t, target in enumerate(corpus.ids):
        first = max(t - 3, 0) // 3 * 3
        features = model.network.forward(inputs[None, first : t + 1])[0][:, -1]
        expected.append(model.output.log_probs(features)[0, target])
    assert_allclose(model.score(corpus), expected, atol=1e-5)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    def run(name, **more):
        model = scratchlm.TransformerModel(CORPUS.vocabulary, hidden=8, layers=1, context=6)
        settings = {"batch_size": 4, "epochs": 2, "threads": 2, "progress": False}
        scratchlm.train(model, TEXT * 4, TEXT, output=tmp_path / name, **settings, **more)
        return model.state_dict()

    def interrupt(step):
        if step.step == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("cut.npz", callback=interrupt)
    steps = []
    resumed = run("cut.npz", resume=True, callback=steps.append)
    assert steps[0].step > 1
    np.testing.assert_equal(resumed, run("whole.npz"))


@pytest.mark.parametrize("style", ["gpt2", "llama"])
def test_the_command_learns_a_text_and_writes_past_its_context(cli, tmp_path, style):
    text, model = tmp_path / "text", tmp_path / "model.npz"
    text.write_text("a b c d e\n" * 60)
    sizes = f"--style {style} --hidden 16 --layers 1 --heads 4 --kv-heads 2 --context 4"
    flags = [*sizes.split(), "--max-steps", 80, "--lr", 0.02]
    assert cli("train", "transformer", text, *flags, "-o", model).status == 0
    assert cli("eval", model, text, "--json").json()["perplexity"] < 1.2
    written = scratchlm.generate(scratchlm.load(model), max_tokens=18, temperature=0)
    assert written.split() == list("abcde" * 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hidden 10 --heads 4", "--heads 4 must divide the width"),
        ("--heads 4 --kv-heads 3", "--kv-heads 3 must divide --heads 4"),
        ("--hidden 12 --heads 4", "an even size"),
        ("--context 0", "--context must be at least 1"),
        ("--style gpt2 --context 1000000000", "memory"),
        ("--context 1000000 --no-fused", "--context"),
    ],
)
def test_impossible_sizes_get_one_line(cli, tmp_path, flags, message):
    (tmp_path / "text").write_text(TEXT * 10_000 if "--no-fused" in flags else TEXT)
    arguments = [tmp_path / "text", *flags.split(), "-o", tmp_path / "model.npz"]
    assert message in cli("train", "transformer", *arguments).error()


@pytest.mark.parametrize(("style", "nats"), [("gpt2", 2.52403), ("llama", 2.57103)])
def test_a_saved_model(saved, style, nats):
    model = scratchlm.load(saved / f"transformer-{style}.npz")
    assert scratchlm.evaluate(model, HELD_OUT).nats_per_token == pytest.approx(nats, abs=1e-4)
