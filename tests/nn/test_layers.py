"""What the layers promise besides their gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchlm import nn
from scratchlm.errors import InputError
from scratchlm.nn.layers.variational_dropout import VariationalDropout
from scratchlm.nn.losses.activation_penalty import ActivationPenalty
from scratchlm.nn.losses.sampled_softmax import CandidateSampler, SampledSoftmax
from scratchlm.nn.losses.softmax_head import output_projection
from tests.nn.strategies import run

RNG = np.random.default_rng(0)


def test_the_activation_penalty_counts_sizes_and_jumps_along_time():
    h = np.array([[1.0, 0.0], [3.0, 0.0]])
    assert ActivationPenalty(2, 7).forward(h)[0] == (2 * (1 + 9) + 7 * 4) / 4


@pytest.mark.parametrize("kind", [nn.Attention, nn.FusedAttention])
def test_a_fully_masked_row_gives_zeros(kind):
    x = RNG.normal(size=(2, 3, 4)).astype(np.float32)
    results, _ = run(kind(), [x, x, x, np.array([[True, False, True], [False] * 3])])
    assert all(result[0].any() and not result[1].any() for result in results)


def test_causal_queries_are_the_last_positions():
    x = RNG.normal(size=(1, 4, 2))
    _, cache = nn.Attention(causal=True).forward(x[:, 2:], x, x)
    assert_array_equal(cache.weights[0] > 0, [[1, 1, 1, 0], [1, 1, 1, 1]])


def test_huge_inputs_do_not_overflow():
    x = np.float32([[1e4, -1e4, 0]])
    assert_array_equal(nn.Sigmoid().forward(x)[0], [[1, 0, 0.5]])
    assert_array_equal(nn.LogSoftmax().forward(x)[0], [[0, -2e4, -1e4]])


def test_padding_may_hold_anything():
    log_probs = np.array([[-1.0, -2.0], [-np.inf, -np.inf]])
    assert nn.NegativeLogLikelihood().forward(log_probs, [1, -100], [True, False])[0] == 2


def test_dropout_keeps_the_mean_and_rests_without_a_generator():
    x = np.ones(20_000, np.float32)
    y, _ = nn.Dropout(0.25).forward(x, RNG)
    assert_allclose([y.mean(), (y == 0).mean()], [1, 0.25], atol=0.02)
    assert y.dtype == np.float32
    assert nn.Dropout(0.25).forward(x)[0] is x


def test_variational_dropout_has_one_mask_for_all_time():
    y, _ = VariationalDropout(0.5).forward(np.ones((4, 3, 20)), RNG)
    assert (y == y[0]).all()
    assert (y[0, 0] != y[0, 1]).any()


def test_a_dropped_weight_gets_no_gradient_and_the_layer_is_unchanged():
    stack = nn.Stack(nn.RNN, 2, 30, weight_dropout=0.5)
    before, state = stack.state_dict(), stack.initial_state(2)
    gradients = run(stack, [RNG.normal(size=(3, 2, 2)), state, None, RNG])[0][-4:]
    assert 0.4 < (gradients[1] == 0).mean() < 0.6
    assert_array_equal(stack.state_dict()["weight_hh_l0"], before["weight_hh_l0"])


def test_the_sampled_denominator_is_unbiased():
    layer = nn.SoftmaxHead(output_projection(3, 50, RNG), 50)
    x, sampler = 5 * RNG.normal(size=(1, 3)), CandidateSampler(1000 // np.arange(1, 51) ** 2, 10)
    assert_allclose(sampler.probabilities.sum(), 10, rtol=1e-5)
    assert sampler.probabilities[0] == 1
    for target in (0, 40):  # exp(loss) is Z / exp(the target's logit).
        losses = [
            -SampledSoftmax(layer, sampler.draw(RNG)).forward(x, [target])[0] for _ in range(1000)
        ]
        assert_allclose(np.exp(losses).mean(), np.exp(-layer.forward(x, [target])[0]), rtol=0.04)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nn.Embedding(3, 2).forward([3]),
        lambda: nn.Embedding(3, 2).forward([0, -1]),
        lambda: nn.fuse(nn.SoftmaxOutput(2, 3)).forward(np.ones((1, 2)), [3]),
        lambda: nn.fuse(nn.SoftmaxOutput(2, 3)).forward(np.ones((1, 2)), [0, 1]),
        lambda: nn.LSTM(2, 3).forward(np.ones((1, 2, 2)), nn.LSTM(2, 3).initial_state(1)),
        lambda: nn.RNN(2, 3).forward(np.ones((2, 1, 2)), (np.ones((1, 3)),), np.ones((1, 1))),
        lambda: nn.Linear(2, 3).load_state_dict({"weight": np.ones((2, 3)), "bias": np.ones(3)}),
        lambda: nn.Linear(2, 3).load_state_dict({"weight": np.ones((3, 2))}),
    ],
)
def test_bad_ids_and_shapes_never_reach_a_kernel(call):
    with pytest.raises(InputError):
        call()


def test_sequential_hands_the_generator_to_any_layer_that_takes_one():
    class Noise(nn.Layer):
        def forward(self, x, generator=None):
            return (x if generator is None else x + generator.normal(size=x.shape)), None

    layer, x = nn.Sequential(tanh=nn.Tanh(), noise=Noise()), np.zeros(3)
    assert layer.forward(x, RNG)[0].all()
    assert not layer.forward(x)[0].any()


def test_a_layer_shows_its_parts():
    layer = nn.Sequential(linear=nn.Linear(3, 2), dropout=nn.Dropout(0.5))
    assert (
        repr(layer)
        == "Sequential()\n  linear: Linear(weight (2, 3), bias (2,))\n  dropout: Dropout(p=0.5)"
    )
