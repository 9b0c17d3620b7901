"""The transformer's layers, against finite differences and their fused twins."""

import copy
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

from scratchlm import nn
from scratchlm.errors import InputError
from scratchlm.fused import attention as fused_attention
from scratchlm.fused.activations import FusedExactGELU, FusedGELU, FusedSwiGLU
from scratchlm.fused.norms import FusedLayerNorm, FusedRMSNorm
from scratchlm.fused.rotary_positions import FusedRotaryPositions
from scratchlm.nn.layers.exact_gelu import ExactGELU
from tests.nn.strategies import assert_all_close, dtypes, rngs, run, shapes, sizes

few = st.integers(1, 2)
wide = st.integers(3, 40)  # Past the width of a vector register.


def check(layer, *inputs):
    report = nn.check_gradients(layer, *inputs, max_entries=6)
    assert report.passed, report


def shaken(layer, rng):
    """The layer, with gains and biases that are no longer all 1 and all 0."""
    for parameter in layer.parameters().values():
        parameter.value += rng.normal(scale=0.3, size=parameter.value.shape).astype(np.float32)
    return layer


def heads_of(rng, batch, kv_heads, group, n_queries, earlier, size):
    """Queries, keys and values."""
    shared = (batch, kv_heads, earlier + n_queries, size)
    return [rng.normal(size=s) for s in [(batch, kv_heads * group, n_queries, size), *[shared] * 2]]


def assert_twins(plain, kind, dtype, *inputs):
    plain = plain.astype(dtype)
    twin = copy.copy(plain)
    twin.__class__ = kind
    inputs = [x.astype(dtype) if np.asarray(x).dtype == float else x for x in inputs]
    expected, d_output = run(plain, inputs)
    assert_all_close(run(twin, inputs, d_output)[0], expected, dtype)


@given(shapes, sizes, rngs)
def test_gradients_of_layers_that_work_on_each_position(shape, half, rng):
    x = 2 * rng.normal(size=(*shape, 2 * half + 2))
    for layer in [nn.ReLU(), nn.GELU(), nn.SwiGLU(), nn.Linear(x.shape[-1], 3, rng, bias=False)]:
        check(layer, x)
    for kind in [nn.LayerNorm, nn.RMSNorm]:
        check(shaken(kind(x.shape[-1], 0.01), rng), x)


@given(sizes, sizes, sizes, st.integers(0, 3), rngs)
def test_gradients_of_positions(batch, steps, half, start, rng):
    x = rng.normal(size=(batch, steps, 2 * half))
    check(nn.LearnedPositions(7, 2 * half, rng), x, start)
    check(nn.RotaryPositions(50), x, start)
    positions = rng.integers(7, size=(batch, steps))
    check(nn.LearnedPositions(7, 2 * half, rng), x, positions)
    check(nn.RotaryPositions(50, slowdown=3.0, share=0.5), np.tile(x, 2), positions)


@given(st.tuples(few, few, few, sizes, st.integers(0, 2), sizes), st.booleans(), rngs)
def test_gradients_of_attention_with_grouped_heads(dimensions, causal, rng):
    queries, keys, values = heads_of(rng, *dimensions)
    mask = rng.random((*queries.shape[:-1], keys.shape[2])) < 0.7
    check(nn.Attention(causal=causal), queries, keys, values, mask[:, 0, 0])
    check(nn.Attention(causal=True, window=2, scale=0.3), queries, keys, values, mask)


@pytest.mark.parametrize("kind", [nn.Attention, nn.FusedAttention])
def test_a_mask_for_each_row_or_head_and_a_window(kind):
    x, rng = np.ones((2, 3, 4, 2)), np.random.default_rng(0)
    mask, earlier = rng.random((2, 3, 4, 4)) < 0.6, np.tri(4, dtype=bool)
    for given_mask, meant in [
        (mask, mask),
        (mask[:1, :, :1], mask[:1, :, :1]),
        (mask[:, 0], mask[:, :1]),
        (mask[:, 0, 0], mask[:, :1, :1]),
    ]:
        weights = kind(causal=True).forward(x, x, x, given_mask)[1].weights
        assert ((weights > 0) == (meant & earlier)).all()
    weights = kind(causal=True, window=2).forward(x, x, x)[1].weights
    assert_allclose(weights[0, 0, 1:], [[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5]])


@settings(max_examples=10)
@given(few, sizes, few, few, st.booleans(), rngs)
def test_gradients_of_self_attention_and_the_block(batch, steps, kv_heads, group, is_rotary, rng):
    options = {"kv_heads": kv_heads, "head_size": 4, "bias": not is_rotary}
    rotary = nn.RotaryPositions(10) if is_rotary else None
    options |= {"query_norm": nn.RMSNorm(4), "key_norm": nn.RMSNorm(4)} if is_rotary else {}
    attention = nn.SelfAttention(5, kv_heads * group, rng, rotary=rotary, **options)
    feed_forward = nn.Sequential(up=nn.Linear(5, 5, rng), activation=nn.GELU())
    x = rng.normal(size=(batch, steps, 5))
    check(attention, x)
    check(nn.TransformerBlock(nn.LayerNorm(5), attention, nn.RMSNorm(5), feed_forward, 0.3), x, rng)


@given(shapes, wide, dtypes, rngs)
def test_twins_of_norms_activations_and_rotary_positions(shape, half, dtype, rng):
    x = 3 * rng.normal(size=(2 * half, *shape)).T + 1  # Not contiguous.
    assert_twins(shaken(nn.LayerNorm(2 * half), rng), FusedLayerNorm, dtype, x)
    assert_twins(shaken(nn.RMSNorm(2 * half, 0.1), rng), FusedRMSNorm, dtype, x)
    assert_twins(nn.GELU(), FusedGELU, dtype, x)
    assert_twins(ExactGELU(), FusedExactGELU, dtype, x)
    assert_twins(nn.SwiGLU(), FusedSwiGLU, dtype, x)
    assert_twins(nn.RotaryPositions(100), FusedRotaryPositions, dtype, x, 5)
    partly = nn.RotaryPositions(100, slowdown=tuple(rng.uniform(1, 3, half)), share=0.5)
    heads = rng.normal(size=(2, 3, 5, 4 * half))
    assert_twins(partly, FusedRotaryPositions, dtype, heads, rng.integers(99, size=(2, 5)))


def test_twins_of_activations_far_from_zero():
    x = np.array([[-1e4, -90, -20, 0, 20, 90, 1e4, 1]])
    assert_twins(nn.GELU(), FusedGELU, np.float64, x)
    assert_twins(nn.SwiGLU(), FusedSwiGLU, np.float32, x)
    assert_twins(ExactGELU(), FusedExactGELU, np.float32, x)


def test_the_kernel_of_exact_gelu_is_within_float32s_rounding():
    x = np.linspace(-12, 12, 10_001, dtype=np.float32)
    below, exact = FusedExactGELU().forward(x)[1][1], ExactGELU().forward(x.astype(float))[1][1]
    assert_allclose(below, exact, rtol=0, atol=4e-7)


@given(
    st.tuples(few, few, sizes, st.integers(1, 20), st.integers(0, 5), sizes),
    st.none() | st.integers(1, 9),
    dtypes,
    rngs,
)
def test_attention_in_blocks_equals_attention(dimensions, window, dtype, rng):
    arrays, plain = heads_of(rng, *dimensions), nn.Attention(causal=True, window=window)
    mask = rng.random((*arrays[0].shape[:-1], arrays[1].shape[2])) < 0.7
    with patch.object(fused_attention, "BLOCK", 4):
        assert_twins(plain, nn.FusedAttention, dtype, *arrays)
        assert_twins(plain, nn.FusedAttention, dtype, *arrays, mask)
        assert_twins(plain, nn.FusedAttention, dtype, *(x[:, 0] for x in arrays))
    weights = nn.FusedAttention(causal=True, window=window).forward(*arrays)[1].weights
    assert_allclose(weights, plain.forward(*arrays)[1].weights, atol=1e-12)


def test_attention_in_blocks_needs_memory_linear_in_the_context():
    def peak(steps):
        x, layer = np.ones((1, 1, steps, 4), np.float32), nn.FusedAttention(causal=True)
        tracemalloc.start()
        run(layer, [x, x, x])
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2)  # Compiling uses memory too.
    assert peak(4096) < 4.5 * peak(1024)


@given(sizes, st.integers(0, 50), st.integers(0, 1000), rngs)
def test_rotated_dot_products_depend_only_on_the_distance(half, distance, shift, rng):
    query, key = rng.normal(size=(2, 1, 2 * half))

    def score(start):
        turn = nn.RotaryPositions().forward
        return np.sum(turn(query, start + distance)[0] * turn(key, start)[0])

    assert score(shift) == pytest.approx(score(0), abs=1e-9)


def test_frozen_parameters_get_no_gradient():
    x, kinds = (
        np.ones((1, 2, 4), np.float32),
        [nn.LayerNorm, nn.RMSNorm, FusedLayerNorm, FusedRMSNorm],
    )
    for layer in [nn.Linear(4, 4), nn.LearnedPositions(2, 4), *(kind(4) for kind in kinds)]:
        for parameter in layer.parameters().values():
            parameter.frozen = True
        layer.backward(x, layer.forward(x)[1], grads := nn.Gradients())
        assert not grads.dense
        assert not grads.sparse


def test_wrong_shapes_are_refused():
    x = np.ones((1, 3, 5), np.float32)
    for layer, message in [
        (FusedLayerNorm(4), "size 4"),
        (nn.LearnedPositions(2, 5), "context of 2"),
        (FusedRotaryPositions(), "cannot be 5"),
    ]:
        with pytest.raises(InputError, match=message):
            layer.forward(x)
    for kind in [nn.Attention, nn.FusedAttention]:
        with pytest.raises(InputError, match="cannot attend"):
            kind(causal=True).forward(np.ones((1, 3, 2, 2)), *[np.ones((1, 2, 2, 2))] * 2)
