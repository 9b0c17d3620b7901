"""The twins of linear layers whose weights are frozen, against the readable layers."""

from unittest.mock import patch

import numpy as np
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from scratchlm import nn
from scratchlm.fused import linear
from scratchlm.nn.bfloat16 import Bfloat16Parameter
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.nn.layers.quantized import QuantizedLinear
from tests.nn.strategies import rngs, run

widths = st.sampled_from([1, 7, 33, 100, 770])


@given(st.sampled_from([16, 8, 4]), st.integers(1, 70), widths, widths, st.integers(1, 17), rngs)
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
    with patch.object(linear, "_WEIGHTS_AT_ONCE", 3000):  # So that a small layer has many blocks.
        results, d_output = run(nn.fuse(layer), [x])
    for ours, expected in zip(results, run(layer, [x], d_output)[0], strict=True):
        # A difference in an input's last bit can make it round the other way.
        share = 1e-3 if ours is results[0] and bits < 16 else 1e-5
        assert_allclose(ours, expected, atol=share * max(np.abs(expected).max(), 1), rtol=0)
