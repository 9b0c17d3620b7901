"""The updates, readable and fused, against their rules."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

from scratchlm import nn
from tests.nn.strategies import assert_all_close, dtypes, rngs

rates = st.sampled_from([0.0, 0.1, 0.9])


def random_shards(layer, rng):
    """Several threads' gradients: one parameter's dense, one's sparse, and one's both."""
    shards = [nn.Gradients() for _ in range(rng.integers(1, 4))]
    for grads in shards:
        for parameter in (layer.linear.weight, layer.linear.bias):
            noise = rng.normal(size=parameter.value.shape)
            grads.add(parameter, noise.astype(parameter.value.dtype))
        for parameter in (layer.linear.weight, layer.table.weight):
            grads.add_rows(parameter, rng.integers(3, size=4), rng.normal(size=(4, 19)))
    return shards


@pytest.fixture(params=[False, True], ids=["readable", "fused"])
def fused(request):
    return request.param


def follow(optimizer_type, fused, rule, clip, dtype, rng, **options):
    layer = nn.Sequential(table=nn.Embedding(6, 19, rng), linear=nn.Linear(19, 5, rng)).astype(
        dtype
    )
    optimizer, parameters = (
        nn.fuse(optimizer_type(layer, 0.1, clip=clip, **options), fused),
        layer.parameters(),
    )
    states = {name: (found.value.astype(float), 0, 0) for name, found in parameters.items()}
    for t in (1, 2, 3):
        shards = random_shards(layer, rng)
        totals = {name: sum(grads[p] for grads in shards) for name, p in parameters.items()}
        norm = np.sqrt(sum((g**2).sum() for g in totals.values()))
        scale = min(clip / norm, 1) if clip else 1
        states = {name: rule(t, scale * totals[name], *states[name]) for name in states}
        assert_all_close([dtype(optimizer.step(*shards))], [norm], dtype)
        assert_all_close(layer.state_dict().values(), [w for w, _, _ in states.values()], dtype)


@given(rates, rates, st.sampled_from([0, 1, 1000]), dtypes, rngs)
def test_sgd(fused, momentum, decay, clip, dtype, rng):
    def rule(t, g, w, v, _):
        v = momentum * v + g + decay * w
        return w - 0.1 * v, v, 0

    follow(nn.SGD, fused, rule, clip, dtype, rng, momentum=momentum, weight_decay=decay)


@given(rates, st.sampled_from([0, 1, 1000]), dtypes, rngs)
def test_adam(fused, decay, clip, dtype, rng):
    def rule(t, g, w, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        step = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        return w - 0.1 * (step + decay * w), m, v

    follow(nn.Adam, fused, rule, clip, dtype, rng, weight_decay=decay)


def test_a_lazy_step_leaves_unused_rows_alone(fused):
    table, grads = nn.Embedding(4, 2), nn.Gradients()
    before = table.weight.value.copy()
    grads.add_rows(table.weight, np.array([2, 2]), np.ones((2, 2)))
    nn.fuse(nn.Adam(table, 0.1, weight_decay=0.5, lazy=True), fused).step(grads)
    assert_array_equal((table.weight.value != before).any(axis=1), [0, 0, 1, 0])


def test_a_gradient_that_is_not_finite_changes_nothing():
    layer, grads = nn.Linear(2, 2), nn.Gradients()
    before = layer.weight.value.copy()
    grads.add(layer.weight, np.ones((2, 2)))
    grads.add(layer.bias, np.array([0, np.nan]))
    assert np.isnan(nn.SGD(layer, 1.0).step(grads))
    assert_array_equal(layer.weight.value, before)


def test_a_parameter_may_be_frozen_or_free_of_decay(fused):
    layer = nn.Sequential(a=nn.Linear(2, 2), b=nn.Linear(2, 2))
    layer.a.weight.frozen, layer.a.bias.decay = True, False
    before = layer.state_dict()
    nn.fuse(nn.SGD(layer, 0.1, weight_decay=1), fused).step(nn.Gradients())
    moved = [name for name, value in layer.state_dict().items() if (value != before[name]).any()]
    assert moved == ["b.weight", "b.bias"]
