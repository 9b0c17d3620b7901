"""Muon, against the singular value decomposition, its twin and PyTorch."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

from scratchlm import nn
from scratchlm.nn.optimizers.muon import Muon, orthogonalize
from tests.nn.strategies import rngs


@given(st.integers(1, 9), st.integers(1, 9), rngs)
def test_the_singular_vectors_stay_and_the_values_come_near_one(height, width, rng):
    u, _, vt = np.linalg.svd(rng.normal(size=(height, width)), full_matrices=False)
    x = u * rng.uniform(1, 100, len(vt)) @ vt
    values = u.T @ orthogonalize(x) @ vt.T
    assert_allclose(values, np.diag(np.diag(values)), atol=1e-9)
    assert 0.68 < np.diag(values).min() <= np.diag(values).max() < 1.21
    assert not orthogonalize(0 * x.astype(np.float32)).any()


def stepped(kind, fused, gradients):
    """A small network's weights, before and after a step along each of these gradients."""
    rng = np.random.default_rng(0)
    layer = nn.Sequential(embedding=nn.Embedding(5, 6, rng), linear=nn.Linear(6, 9, rng))
    before, optimizer = layer.state_dict(), nn.fuse(kind(layer, 0.1, weight_decay=0.2), fused)
    for gradient in gradients:
        grads = nn.Gradients()
        for parameter in layer.parameters().values():
            grads.add(parameter, np.resize(gradient, parameter.value.shape))
        optimizer.step(grads)
    return before, layer.state_dict()


@settings(max_examples=5)
@given(rngs)
def test_the_twin_is_equal_and_other_parameters_follow_adam(rng):
    gradients = rng.normal(size=(3, 9, 6)).astype(np.float32)
    plain, fused, adam = (
        stepped(*choice, gradients)[1] for choice in [(Muon, False), (Muon, True), (nn.Adam, False)]
    )
    for name, value in plain.items():
        assert_allclose(fused[name], value, atol=1e-5)
        assert np.allclose(adam[name], value) == (name != "linear.weight")


def test_against_pytorch():
    torch = pytest.importorskip("torch")
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("this PyTorch has no Muon")
    gradients = np.random.default_rng(1).normal(size=(3, 9, 6)).astype(np.float32)
    before, after = stepped(Muon, False, gradients)
    weight = torch.nn.Parameter(torch.tensor(before["linear.weight"]))
    peer = torch.optim.Muon([weight], 0.1, 0.2, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        weight.grad = torch.tensor(gradient)
        peer.step()
    assert_allclose(after["linear.weight"], weight.detach(), atol=0.004)  # It uses bfloat16.
