"""The twins of linear layers whose weights are frozen, against the readable layers."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import nn
from scratchlm.nn.bfloat16 import Bfloat16Parameter
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import QuantizedLinear
from tests.nn.strategies import rngs, run

widths = st.sampled_from([1, 7, 33, 100, 770])


@given(st.sampled_from([16, 8, 4]), st.integers(0, 70), widths, widths, st.integers(1, 17), rngs)
def test_lora_over_every_format(bits, rows, inputs, outputs, rank, rng):
    base = exact = nn.Linear(inputs, outputs, rng)
    if bits == 16:
        Bfloat16Parameter.convert(base.weight, (base.weight.value.view("u4") >> 16).astype("u2"))
    else:
        (base := QuantizedLinear(inputs, outputs, bits=bits)).round_from(exact.weight)
    for parameter in base.parameters().values():
        parameter.frozen = True
    layer = LoRALinear(base, rank, rng)
    layer.lora_b.value[...] = rng.normal(size=(outputs, rank))
    x = rng.normal(size=(rows, 2 * inputs)).astype(np.float32)[None, :, ::2]
    results, d_output = run(nn.fuse(layer), [x])
    for ours, expected in zip(results, run(layer, [x], d_output)[0], strict=True):
        # An input may round the other way for y, and dx is computed in 16 bits.
        share = 1e-3 if bits < 16 and any(ours is result for result in results[:2]) else 1e-5
        assert_allclose(ours, expected, atol=share * np.abs(expected).max(initial=1), rtol=0)


@pytest.mark.parametrize("bits", [8, 4])
def test_the_largest_integers_do_not_overflow_in_the_backward_pass(bits):
    layer = QuantizedLinear(32, 512, bits=bits)
    layer.store(np.full((512, 1, 32), -(2 ** (bits - 1))), np.full((512, 1), -3.0))
    dy = np.full((1, 512), 1e-20, np.float32)
    assert_allclose(*(x.backward(dy, None, None) for x in (nn.fuse(layer), layer)), rtol=1e-5)
