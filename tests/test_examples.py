"""The one-file examples run, and agree with the library."""

import ast
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scratchlm
from scratchlm import nn
from scratchlm.ngram import train_ngram
from tests.ngram.reference import zipf_text

FOLDER = Path(__file__).parents[1] / "docs" / "examples"


def example(name):
    return SimpleNamespace(**runpy.run_path(str(FOLDER / f"{name}.py")))


@pytest.mark.parametrize("name", ["ngram", "lstm"])
def test_an_example_is_short_and_needs_only_numpy(name):
    source = (FOLDER / f"{name}.py").read_text(encoding="utf-8")
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    assert imported <= {"numpy", *sys.stdlib_module_names}
    assert len(source.splitlines()) <= 210


@pytest.mark.filterwarnings("ignore::scratchlm.errors.ScratchlmWarning")
@pytest.mark.parametrize(("order", "sentences"), [(1, 300), (2, 3), (3, 300), (4, 300)])
def test_the_ngram_example_has_the_librarys_probabilities(order, sentences):
    ngram, training, held_out = example("ngram"), zipf_text(sentences), zipf_text(30, seed=1)
    ours = ngram.KneserNey(training, order)
    library = train_ngram(scratchlm.Corpus.from_text(training), order)
    words = [word for word in library.vocabulary if word != "<s>"]
    for history in ([], training[0][:1], training[1][:3], ["<unk>"]):
        expected = library.log_probs(library.read(library.vocabulary.encode(history)))[0]
        probs = [ours.prob(word, ("<s>", *history)) for word in words]
        assert_allclose(np.log(probs), expected[library.vocabulary.encode(words)], atol=1e-5)
    expected = scratchlm.evaluate(library, held_out).perplexity
    assert ngram.perplexity(ours, held_out) == pytest.approx(expected, rel=1e-5)


def test_the_ngram_example_runs(capsys):
    example("ngram").main("the cat sat on the mat\nthe dog sat on a log\na cat ran\n" * 20)
    lines = capsys.readouterr().out.splitlines()
    unigram, bigram, trigram = (float(line.split()[-1]) for line in lines[:3])
    assert unigram > bigram > trigram
    assert len(lines) == 8


def test_the_lstm_example_has_the_loss_and_gradients_of_the_librarys_layers():
    lstm, rng = example("lstm"), np.random.default_rng(0)
    params = lstm.initial_parameters(V=6, E=3, H=4, rng=rng)
    inputs, targets = rng.integers(6, size=(2, 7, 2))
    embedding, rnn = nn.Embedding(6, 3, rng), nn.Recurrent(nn.LSTMCell(3, 4, rng))
    output = nn.Sequential(linear=nn.Linear(4, 6, rng), log_softmax=nn.LogSoftmax())
    embedding, rnn, output = layers = [x.astype(np.float64) for x in (embedding, rnn, output)]
    # The library has two biases in its LSTM, as PyTorch does. Only their sum matters.
    names = ["embedding", "W_x", "W_h", "b", "b", "W_out", "b_out"]
    theirs = [parameter for layer in layers for parameter in layer.parameters().values()]
    for name in params:
        params[name] = sum(p.value for n, p in zip(names, theirs, strict=True) if n == name)

    state, grads, nll = rnn.initial_state(2), nn.Gradients(), nn.NegativeLogLikelihood()
    xs, embedding_cache = embedding.forward(inputs)
    (hs, _), rnn_cache = rnn.forward(xs, state)
    log_probs, output_cache = output.forward(hs)
    expected, nll_cache = nll.forward(log_probs, targets)
    d_hs = output.backward(nll.backward(1.0, nll_cache, grads), output_cache, grads)
    embedding.backward(rnn.backward((d_hs, state), rnn_cache, grads)[0], embedding_cache, grads)

    loss, _, steps = lstm.forward(params, inputs, targets, lstm.initial_state(params, 2))
    assert loss == pytest.approx(expected, rel=1e-12)
    ours = lstm.backward(params, steps)
    for name, parameter in zip(names, theirs, strict=True):
        assert_allclose(ours[name], grads[parameter], atol=1e-12)


def test_the_lstm_example_has_the_perplexity_of_the_librarys_model():
    lstm, corpus = example("lstm"), scratchlm.Corpus.from_text("a b a c\nb b a")
    model = scratchlm.LSTMModel(corpus.vocabulary, embedding=3, hidden=4, layers=1, tied=False)
    weights = model.state_dict()
    params = {
        "embedding": weights["embedding.weight"],
        "W_x": weights["rnn.weight_ih_l0"],
        "W_h": weights["rnn.weight_hh_l0"],
        "b": weights["rnn.bias_ih_l0"] + weights["rnn.bias_hh_l0"],
        "W_out": weights["output.weight"],
        "b_out": weights["output.bias"].copy(),
    }
    params["b_out"][corpus.vocabulary.never_predicted] = -np.inf
    targets = corpus.ids[:, None]
    loss, _, _ = lstm.forward(params, np.roll(targets, 1), targets, lstm.initial_state(params, 1))
    assert loss == pytest.approx(scratchlm.evaluate(model, corpus).nats_per_token, rel=1e-5)


def test_the_lstm_example_runs_and_learns(capsys):
    example("lstm").main("the cat sat on the mat\n" * 40, steps=25)
    out = capsys.readouterr().out
    assert float(re.search(r"perplexity ([\d.]+)", out)[1]) < 1.5
    assert "the cat sat" in out
