"""The rival in `benchmarks/sampled_quality.py` must be right for the comparison to be fair."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from scratchlm import nn
from tests.nn.strategies import rngs, shapes

PATH = Path(__file__).parents[2] / "benchmarks/adaptive_softmax.py"
AdaptiveSoftmax = runpy.run_path(str(PATH))["AdaptiveSoftmax"]


@settings(max_examples=10)
@given(shapes, rngs)
def test_its_gradient_its_loss_and_its_sum(shape, rng):
    layer = AdaptiveSoftmax(8, [2, 5, 9], rng).astype(np.float64)
    layer.start_as_unigram(rng.integers(9, size=9))
    x, targets = rng.normal(size=(*shape, 8)), rng.integers(9, size=shape)
    report = nn.check_gradients(layer, x, targets, max_entries=4)
    assert report.passed, report
    x, targets = x.reshape(-1, 8), targets.ravel()
    assert layer.forward(x, targets)[0] == pytest.approx(-layer.score(x, targets).mean())
    assert np.exp(layer.score(x[[0] * 9], np.arange(9))).sum() == pytest.approx(1)
