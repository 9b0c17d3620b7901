"""Random shapes and arrays for the property tests."""

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from scratchlm._support.arrays import leaves, map_leaves
from scratchlm.nn import Gradients

sizes = st.integers(1, 4)
shapes = st.lists(sizes, min_size=1, max_size=3).map(tuple)
rngs = st.integers(0, 2**32).map(np.random.default_rng)
dtypes = st.sampled_from([np.float32, np.float64])


def random_like(tree, rng):
    """Normal noise in place of each array of floats."""
    return map_leaves(
        lambda x: rng.normal(size=x.shape).astype(x.dtype) if x.dtype.kind == "f" else x, tree
    )


def run(layer, inputs, d_output=None):
    """Every output and gradient of a layer, in one list, and the d_output that it used."""
    output, cache = layer.forward(*inputs)
    if d_output is None:
        d_output = random_like(output, np.random.default_rng(0))
    grads = Gradients()
    d_inputs = layer.backward(d_output, cache, grads)
    results = [*leaves(output), *leaves(d_inputs), *(grads[p] for p in layer.parameters().values())]
    return results, d_output


def assert_all_close(ours, theirs, dtype):
    tolerance = 3e-5 if dtype == np.float32 else 1e-11
    for a, b in zip(ours, theirs, strict=True):
        assert np.asarray(a).dtype == dtype
        assert_allclose(a, b, rtol=tolerance, atol=tolerance * max(np.abs(b).max(initial=0), 1))
