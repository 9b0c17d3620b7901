"""Every layer's backward pass, against finite differences, over random shapes."""

import pytest
from hypothesis import given, settings, strategies as st

from scratchlm import nn
from scratchlm.fused.dropout import FusedDropout
from scratchlm.fused.lookup import Lookup
from scratchlm.nn.layers.variational_dropout import VariationalDropout
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import CandidateSampler, SampledSoftmax
from tests.nn.strategies import random_like, rngs, shapes, sizes

SEQUENCE_LAYERS = {
    "Recurrent(RNNCell)": lambda *arguments: nn.Recurrent(nn.RNNCell(*arguments)),
    "Recurrent(LSTMCell)": lambda *arguments: nn.Recurrent(nn.LSTMCell(*arguments)),
    "RNN": nn.RNN,
    "Recurrent(GRUCell)": lambda *arguments: nn.Recurrent(nn.GRUCell(*arguments)),
    "GRU": nn.GRU,
    "LSTM": nn.LSTM,
}


def check(layer, *inputs):
    report = nn.check_gradients(layer, *inputs, max_entries=8)
    assert report.passed, report


@given(shapes, sizes, rngs)
def test_linear(shape, outputs, rng):
    check(nn.Linear(shape[-1], outputs, rng), rng.normal(size=shape))


@given(shapes, sizes, sizes, rngs)
def test_embedding_with_repeated_ids(shape, words, size, rng):
    check(nn.Embedding(words, size, rng), rng.integers(words, size=shape))


@pytest.mark.parametrize("layer", [nn.Tanh(), nn.Sigmoid(), nn.LogSoftmax()], ids=type)
@given(shapes, rngs)
def test_layers_without_parameters(layer, shape, rng):
    check(layer, 3 * rng.normal(size=shape))


@given(shapes, st.floats(0, 0.9), rngs)
def test_dropout(shape, p, rng):
    check(nn.Dropout(p), rng.normal(size=shape), rng)
    check(FusedDropout(p), rng.normal(size=(*shape, 2)), rng)
    check(VariationalDropout(p), rng.normal(size=(3, *shape)), rng)


@given(sizes, shapes, st.floats(0, 3), st.floats(0.1, 3), rngs)
def test_activation_penalty(steps, shape, alpha, beta, rng):
    check(ActivationPenalty(alpha, beta), rng.normal(size=(steps, *shape)))


@given(shapes, sizes, rngs)
def test_sequential(shape, size, rng):
    layer = nn.Sequential(a=nn.Linear(shape[-1], size, rng), b=nn.Dropout(0.3), c=nn.Tanh())
    check(layer, rng.normal(size=shape), rng)


@given(shapes, sizes, sizes, rngs)
def test_losses_with_padding(shape, size, words, rng):
    targets, mask = rng.integers(words, size=shape), rng.random(shape) < 0.7
    check(nn.NegativeLogLikelihood(), rng.normal(size=(*shape, words)), targets, mask)
    for fused in (False, True):
        for width, linear in [
            (words + 1, None),
            (size, nn.Linear(size, words + 1, rng, bias=False)),
        ]:
            head = nn.fuse(nn.SoftmaxHead(linear, words + 1, never=words), fused)
            check(head, rng.normal(size=(*shape, width)), targets, mask)
    for bias in (True, False):
        output = nn.SoftmaxOutput(size, words, rng, bias=bias)
        check(output, rng.normal(size=(*shape, size)), targets, mask)


@given(shapes, sizes, sizes, rngs)
def test_sampled_softmax(shape, size, samples, rng):
    candidates = CandidateSampler(rng.integers(20, size=7), samples).draw(rng)
    inputs = rng.normal(size=(*shape, size)), rng.integers(6, size=shape), rng.random(shape) < 0.8
    for bias in (True, False):
        head = nn.SoftmaxHead(nn.Linear(size, 7, rng, bias=False), 7, never=6, bias=bias)
        check(SampledSoftmax(head, candidates), *inputs)


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
@given(sizes, sizes, sizes, rngs)
def test_cells(kind, batch, inputs, hidden, rng):
    cell = kind(inputs, hidden, rng)
    check(cell, rng.normal(size=(batch, inputs)), random_like(cell.initial_state(batch), rng))


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
@settings(max_examples=12)
@given(sizes, sizes, sizes, sizes, st.integers(1, 2), rngs)
def test_stacks_with_carried_state_masks_and_dropout(name, steps, batch, size, hidden, layers, rng):
    stack = nn.Stack(SEQUENCE_LAYERS[name], size, hidden, layers, 0.3, rng, weight_dropout=0.3)
    xs, state = rng.normal(size=(steps, batch, size)), random_like(stack.initial_state(batch), rng)
    check(stack, xs, state, rng.random((steps, batch)) < 0.7, rng)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@settings(max_examples=12)
@given(sizes, sizes, sizes, sizes, st.booleans(), rngs)
def test_inputs_that_are_looked_up(kind, steps, batch, size, words, dropout, rng):
    layer, dropped = kind(size, 3, rng), rng.random((steps, batch, size)) < 0.4 if dropout else None
    xs = Lookup(rng.normal(size=(words, size)), rng.integers(words, size=(steps, batch)), dropped)
    check(layer, xs, random_like(layer.initial_state(batch), rng))


@pytest.mark.parametrize("kind", [nn.Attention, nn.FusedAttention])
@given(st.tuples(*[sizes] * 5), st.booleans(), st.booleans(), rngs)
def test_attention(kind, dimensions, scaled, causal, rng):
    b, n_q, n_k, d, d_v = dimensions
    arrays = [rng.normal(size=shape) for shape in [(b, n_q, d), (b, n_k, d), (b, n_k, d_v)]]
    check(kind(scaled=scaled, causal=causal), *arrays, rng.random((b, n_k)) < 0.7)
