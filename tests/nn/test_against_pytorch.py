"""Outputs, gradients and training steps, against PyTorch's."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import scratchlm
from scratchlm import nn
from scratchlm._support.arrays import leaves, map_leaves
from scratchlm.text.batches import stream_epoch
from scratchlm.training.stepper import Stepper
from tests.nn.strategies import assert_all_close, random_like, rngs, run, shapes, sizes

torch = pytest.importorskip("torch")
F = torch.nn.functional


def compare(layer, module, *inputs, call=None):
    """`call` adapts the module's arguments and results to the layer's."""
    layer, weights = layer.astype(np.float64), {}
    if isinstance(module, torch.nn.Module):
        weights = dict(module.double().named_parameters())
        layer.load_state_dict(module.state_dict())
    ours, d_output = run(layer, inputs)
    tensors = map_leaves(lambda x: torch.tensor(x, requires_grad=x.dtype.kind == "f"), inputs)
    outputs = list(leaves((call or module)(*tensors)))
    torch.autograd.backward(outputs, [torch.tensor(d) for d in leaves(d_output)])
    floats = [x for x in leaves(tensors) if x.requires_grad]
    theirs = [*outputs, *(x.grad for x in floats), *(weights[n].grad for n in layer.parameters())]
    ours = [result for result in ours if result is not None]
    assert_all_close(ours, [result.detach().numpy() for result in theirs], np.float64)


@given(shapes, sizes, rngs)
def test_feed_forward_layers(shape, size, rng):
    x = rng.normal(size=shape)
    compare(nn.Linear(shape[-1], size), torch.nn.Linear(shape[-1], size), x)
    compare(nn.Embedding(3, size), torch.nn.Embedding(3, size), rng.integers(3, size=shape))
    compare(nn.Tanh(), torch.tanh, x)
    compare(nn.Sigmoid(), torch.sigmoid, x)
    compare(nn.LogSoftmax(), torch.nn.LogSoftmax(-1), x)


@given(sizes, sizes, rngs)
def test_the_loss(rows, words, rng):
    inputs = rng.normal(size=(rows, words)), rng.integers(words, size=rows), np.arange(rows) != 1
    compare(nn.NegativeLogLikelihood(), lambda x, y, m: F.nll_loss(x, y.where(m, -100)), *inputs)


@given(sizes, sizes, sizes, rngs)
def test_cells(batch, size, hidden, rng):
    x, (h, c) = rng.normal(size=(batch, size)), rng.normal(size=(2, batch, hidden))
    compare(nn.LSTMCell(size, hidden), torch.nn.LSTMCell(size, hidden), x, (h, c))
    for name in ("RNNCell", "GRUCell"):
        ours, cell = (getattr(package, name)(size, hidden) for package in (nn, torch.nn))
        compare(ours, cell, x, (h,), call=lambda x, state, cell=cell: cell(x, *state))


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
@settings(max_examples=10)
@given(sizes, sizes, sizes, sizes, sizes, rngs)
def test_stacks(name, steps, batch, size, hidden, layers, rng):
    stack = nn.Stack(getattr(nn, name), size, hidden, layers).astype(np.float64)
    module = getattr(torch.nn, name)(size, hidden, layers)

    def call(xs, state):
        first = tuple(map(torch.stack, zip(*state, strict=True)))
        hs, last = module(xs, first if name == "LSTM" else first[0])
        return hs, tuple(zip(*leaves(last), strict=True))

    state = random_like(stack.initial_state(batch), rng)
    compare(stack, module, rng.normal(size=(steps, batch, size)), state, call=call)


@given(sizes, sizes, sizes, st.booleans(), rngs)
def test_attention(batch, length, size, scaled, rng):
    def attend(q, k, v, mask):
        visible = mask[:, None] & torch.ones(length, length, dtype=bool).tril()
        return F.scaled_dot_product_attention(q, k, v, visible, scale=None if scaled else 1)

    mask = (rng.random((batch, length)) < 0.7) | (np.arange(length) == 0)
    arrays = rng.normal(size=(3, batch, length, size))
    compare(nn.Attention(scaled=scaled, causal=True), attend, *arrays, mask)


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [(nn.SGD, "SGD", {"momentum": 0.5}), (nn.Adam, "AdamW", {})],
)
def test_training_a_tied_model_on_two_threads(ours, theirs, options):
    corpus = scratchlm.Corpus.from_text("the cat sat on the mat\nthe dog sat on a cat\n" * 5)
    words, options = len(corpus.vocabulary), {**options, "weight_decay": 0.01}
    model = scratchlm.LSTMModel(corpus.vocabulary, hidden=6, layers=2, dropout=0).astype(float)
    peer = torch.nn.ModuleDict(
        {
            "embedding": torch.nn.Embedding(words, 6),
            "rnn": torch.nn.LSTM(6, 6, 2),
            "output": torch.nn.Linear(6, words),
        }
    ).double()
    peer.output.weight = peer.embedding.weight
    peer.load_state_dict({name: torch.tensor(x) for name, x in model.state_dict().items()})
    optimizer = getattr(torch.optim, theirs)(peer.parameters(), 0.05, **options)

    epoch, state = stream_epoch(corpus, 3, 5), None
    with Stepper(model, ours(model, 0.05, clip=0.1, **options), threads=2) as stepper:
        stepper.reset(3)
        for i, batch in enumerate(map(epoch.batch, range(epoch.steps))):
            hs, state = peer.rnn(peer.embedding(torch.tensor(batch.inputs.T)), state)
            logits = peer.output(hs).index_fill(-1, torch.tensor(1), -torch.inf)
            loss = F.cross_entropy(
                logits.flatten(0, 1), torch.tensor(batch.targets.T).long().ravel()
            )
            optimizer.zero_grad()
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(peer.parameters(), 0.1)
            optimizer.step()
            state = tuple(part.detach() for part in state)
            assert stepper.step(epoch, [i], (0,))[:2] == pytest.approx(
                (loss.item(), norm.item()), rel=1e-5
            )
    for name, value in peer.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[name], value, atol=1e-5)
