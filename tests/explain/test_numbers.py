"""Each view's arrays, against another way to get them."""

import copy

import numpy as np
import pytest
from hypothesis import given, strategies as st

import scratchlm
from scratchlm._support.arrays import leaves
from scratchlm.errors import InputError, SettingsError
from scratchlm.explain import explain
from scratchlm.explain.embedding_map import principal_components
from scratchlm.explain.gradient import gradient_norms
from scratchlm.explain.predictions import TEMPERATURES, tempered
from scratchlm.inference.scoring import exp_entropy_of
from scratchlm.ngram import train_ngram
from scratchlm.nn import LSTMCell
from tests.explain.helpers import TEXT, LeakyCell


@pytest.mark.parametrize("kind", ["ngram", "lstm", "rnn", "attention"])
def test_tokens_are_scored_as_eval_and_score_do(kind, request):
    model = request.getfixturevalue(kind)
    tokens = explain(model, TEXT)["tokens"]
    corpus = scratchlm.Corpus.from_text(TEXT, vocabulary=model.vocabulary)
    assert tokens.tokens[:7] == ["the", "cat", "saw", "a", "<unk>", ".", "</s>"]
    np.testing.assert_allclose(tokens.log_probs, model.score(corpus), rtol=1e-5)
    assert tokens.perplexity == pytest.approx(scratchlm.evaluate(model, TEXT).perplexity, rel=1e-5)
    expected = [token.branching_factor for token in scratchlm.score_tokens(model, TEXT)]
    np.testing.assert_allclose(tokens.branching_factors, expected, rtol=1e-5)
    row = model.log_probs(model.read(corpus.ids[:2]))[0]
    np.testing.assert_allclose(tokens.alternative_log_probs[2], np.sort(row)[::-1][:10], rtol=1e-5)
    assert tokens.alternatives[2][0] == model.vocabulary.words[row.argmax()]


@given(st.lists(st.sampled_from([-np.inf, -1.0]) | st.floats(-50, 0), max_size=30))
def test_tempering_sums_over_the_whole_vocabulary(scores):
    log_probs = np.array([-3.0, *scores])
    for tau, log_z, exp_entropy in zip(
        TEMPERATURES, *tempered(log_probs, TEMPERATURES), strict=True
    ):
        scaled = (log_probs - log_probs.max()) / tau
        assert log_z == pytest.approx(np.logaddexp.reduce(scaled), abs=1e-9)
        assert exp_entropy == pytest.approx(exp_entropy_of(scaled))


def test_temperature_divides_the_logits(ngram):
    view = explain(ngram, TEXT)["next_word"]
    p = np.array([ngram.prob(word, "the cat") for word in view.words])
    np.testing.assert_allclose(view.probs(2), p, rtol=1e-5)
    np.testing.assert_allclose(view.probs(2, 0.5), p**2 / (p @ p), rtol=1e-5)
    with pytest.raises(InputError, match="outside the text's 15 tokens"):
        view.probs(15)
    with pytest.raises(SettingsError, match="above 0"):
        view.probs(0, 0)


@pytest.mark.filterwarnings("ignore::scratchlm.errors.ScratchlmWarning")
@pytest.mark.parametrize("smoothing", ["kneser-ney", "katz", "mle", "add-k", "stupid-backoff"])
@pytest.mark.parametrize(("tokenizer", "limit"), [("word", 500), ("word", 9), ("char", 30)])
def test_backoff_factors_multiply_to_each_probability(smoothing, tokenizer, limit):
    corpus = scratchlm.Corpus.from_text("the cat sat\nthe dog sat", scratchlm.Tokenizer(tokenizer))
    page = explain(scratchlm.train_ngram(corpus, 3, smoothing), TEXT, max_tokens=limit)
    expected = np.exp(page["tokens"].log_probs)
    np.testing.assert_allclose(page["backoff"].factors.prod(axis=1), expected, rtol=1e-5)
    assert [trace.token for trace in page["backoff"].traces] == page["tokens"].tokens
    assert (page["tokens"].perplexity is None) == (smoothing == "stupid-backoff")
    assert "nan" not in page["backoff"]._body() + page["tokens"]._body()


@pytest.mark.parametrize("text", ["the cat sat", TEXT * 3])  # A long text takes `Lookup`'s path.
def test_gates_are_those_of_the_readable_cell(lstm, text):
    view = explain(lstm, text)["gates"]
    states = list(lstm.start()[1])
    for t, token in enumerate(view.tokens):
        x = lstm.embedding.forward([lstm.vocabulary.id(token)])[0]
        for k, layer in enumerate(lstm.rnn.layers):
            states[k], cache = layer.cell.forward(x, states[k])
            x, cell = states[k]
            expected = {**cache._asdict(), "hidden": x, "cell": cell}
            for name, values in view.values.items():
                np.testing.assert_allclose(values[k, t], expected[name][0], atol=1e-5)
    assert len(view.values) == 6


def test_a_cell_of_ones_own_shows_its_cache_and_its_states(corpus):
    model = scratchlm.RecurrentModel(corpus.vocabulary, cell=LeakyCell, hidden=4, layers=2)
    values = explain(model, TEXT)["gates"].values
    assert {name: v.shape for name, v in values.items()} == dict.fromkeys(
        ["h", "fresh", "hidden"], (2, 15, 4)
    )
    np.testing.assert_allclose(values["hidden"], values["h"] / 2 + values["fresh"], atol=1e-6)


def test_the_readable_lstm_has_the_fused_ones_gates(corpus):
    own = scratchlm.RecurrentModel(corpus.vocabulary, cell=LSTMCell, hidden=4)
    ours = explain(own, TEXT)["gates"]
    fused = explain(scratchlm.LSTMModel(corpus.vocabulary, hidden=4), TEXT)["gates"]
    assert ours.title == fused.title
    for name, values in fused.values.items():
        np.testing.assert_allclose(ours.values[name], values, atol=1e-5)


def test_attention_is_the_models_own(attention):
    view = explain(attention, TEXT)["attention"]
    np.testing.assert_allclose(view.weights, attention.attention_weights(TEXT), atol=1e-6)
    np.testing.assert_allclose(view.weights.sum(axis=1), 1, rtol=1e-5)
    assert view.keys[:3] == ["(start)", "the", "cat"]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("RecurrentModel", {"cell": LeakyCell}),
        ("RecurrentModel", {"cell": LSTMCell, "layers": 2}),
        ("RNNModel", {}),
        ("AttentionModel", {"window": 3, "cell": "rnn"}),
    ],
)
def test_gradient_norms_against_finite_differences(corpus, kind, settings):
    model = getattr(scratchlm, kind)(corpus.vocabulary, hidden=3, **settings).astype(np.float64)
    ids = corpus.ids[:9]
    positions, norms = gradient_norms(model, ids)
    assert (positions.tolist(), norms.shape) == ([6, 7, 8], (3, 6))

    def loss(state, t, k):
        for token in ids[t - k : t]:
            state = model.advance(state, [token])
        return -model.log_probs(state)[0, ids[t]]

    for n, k in [(0, 1), (0, 6), (2, 2), (1, 4)]:
        t, slopes = positions[n], []
        state = copy.deepcopy(model.read(ids[: t - k]))
        for array in (a for a in leaves(state[1]) if a.dtype == np.float64):
            for index in np.ndindex(array.shape):
                array[index] += 1e-5
                above = loss(state, t, k)
                array[index] -= 2e-5
                slopes.append((above - loss(state, t, k)) / 2e-5)
                array[index] += 1e-5
        assert norms[n, k - 1] == pytest.approx(np.linalg.norm(slopes), rel=1e-3)


def test_an_open_forget_gate_keeps_the_gradient_that_an_rnn_loses(corpus, rnn):
    lstm = scratchlm.LSTMModel(corpus.vocabulary, hidden=6)
    lstm.rnn.layers[0].cell.bias_hh.value[6:12] = 3
    decay = explain(lstm, [TEXT] * 5, compare=rnn)["gradient"].decay
    assert decay["lstm"][0] == decay["rnn"][0] == 1
    assert decay["rnn"][20] < 1e-3 < 0.02 < decay["lstm"][20]


@pytest.mark.parametrize("factor", [0.0, 0.01, 20.0])
def test_a_gradient_may_vanish_or_explode_past_float32(corpus, factor):
    model = scratchlm.RNNModel(corpus.vocabulary, hidden=2)
    for parameter in model.rnn.parameters().values():
        parameter.value[...] = 0  # So h stays 0, where tanh's slope is 1.
    model.rnn.layers[0].cell.weight_hh.value[...] = factor * np.eye(2)
    view = explain(model, [TEXT] * 5)["gradient"]
    expected = factor ** np.arange(50) * (factor > 0)
    np.testing.assert_allclose(view.decay["rnn"], expected, rtol=1e-4)
    assert "<svg" in view._body()


def test_a_mixtures_shares_are_its_parts_contributions(ngram, lstm):
    page = explain(scratchlm.mix([ngram, lstm], weights=[0.25, 0.75]), TEXT)
    ratio = np.exp(page["part1.tokens"].log_probs - page["tokens"].log_probs)
    np.testing.assert_allclose(page["tokens"].shares[:, 0], 0.25 * ratio, rtol=1e-5)
    np.testing.assert_allclose(page["tokens"].shares.sum(axis=1), 1)


def test_the_curves_are_the_history(lstm):
    view = explain(lstm, TEXT)["training"]
    assert view.valid_losses.tolist() == [row["valid_loss"] for row in lstm.history]
    by_step, by_epoch = view.figure().axes
    np.testing.assert_allclose(by_step.lines[0].get_ydata(), lstm.step_losses)
    np.testing.assert_allclose(by_epoch.lines[0].get_ydata(), view.train_losses)


def test_the_map_keeps_the_distances_of_points_in_a_plane():
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(20, 2)) * [3, 1]
    places, shares = principal_components(flat @ np.linalg.qr(rng.normal(size=(7, 2)))[0].T + 5)
    distances = [np.linalg.norm(x[:, None] - x, axis=2) for x in (places, flat)]
    np.testing.assert_allclose(*distances, atol=1e-9)
    np.testing.assert_allclose(shares, places.var(axis=0) / flat.var(axis=0).sum())
    assert shares[0] > shares[1]


def test_the_map_marks_the_texts_words(lstm):
    view = explain(lstm, "bird zebra dog")["embeddings"]
    assert np.array(view.words)[view.in_text].tolist() == ["bird", "dog"]
    assert sorted(view.words) == sorted(lstm.vocabulary.words[3:])


def test_byte_level_tokens_are_shown_as_text_and_read_as_one_document():
    text = "the café\nthe cat"
    corpus = scratchlm.Corpus.from_text([text] * 3, scratchlm.Tokenizer("bpe"), vocab_size=300)
    model = train_ngram(corpus, 2, smoothing="witten-bell")
    page = explain(model, text)
    tokens = page["tokens"]
    assert "Ġ" not in page["backoff"]._body()
    assert np.log(page["backoff"].probs) == pytest.approx(tokens.log_probs, abs=1e-5)
    assert "".join(tokens.tokens) == f"{text}<|endoftext|>"
    assert tokens.perplexity == pytest.approx(scratchlm.evaluate(model, text).perplexity, rel=1e-4)
