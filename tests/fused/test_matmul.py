"""The large matrix product, and training in bfloat16.

On a CPU without the instructions, the kernel uses slower ones, so these tests run there too.
"""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm import nn
from scratchlm.fused import matmul as products
from scratchlm.fused.kernels import packed
from scratchlm.fused.kernels.thread_pool import team_of, work_queue
from scratchlm.fused.matmul import matmul, precision
from scratchlm.nn import bfloat16
from scratchlm.nn.layers.lora_linear import LoRALinear
from scratchlm.training import trainer  # noqa: F401  (It is imported before `plan` is patched.)
from tests.contract import TEXT
from tests.nn.strategies import assert_all_close, dtypes, rngs, run, sizes

TWINS = {"float32": np.matmul, "bfloat16": bfloat16.matmul}
awkward, orders = st.integers(1, 70), st.sampled_from("CF")
each_precision = pytest.mark.parametrize("name", TWINS)


@pytest.fixture(autouse=True, scope="module")
def our_kernel_in_float32_on_any_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_beats_blas", lambda products, threads: True)
        yield


def part_of_a_larger_array(rng, shape, order="C"):
    """NaN lies all around it, so that reading beyond an edge would show."""
    whole = np.full([size + 2 for size in shape], np.nan, np.float32, order)
    part = whole[(slice(1, -1),) * len(shape)]
    part[...] = rng.normal(size=shape)
    return part


def test_rounding_is_that_of_ml_dtypes():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    high = np.arange(2**16, dtype=np.uint32) << 16
    x = (high[:, None] + np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
    with np.errstate(invalid="ignore"):
        assert_array_equal(bfloat16.rounded(x), x.astype(ml_dtypes.bfloat16).astype(np.float32))


def test_the_kernel_rounds_ties_to_even_and_keeps_nan():
    x = np.float32([[1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, np.inf, 0]])
    x.view(np.uint32)[0, -1] = 0x7FFFFFFF
    with precision("bfloat16"):
        result = matmul(np.ones((1, 1), np.float32), x)
    assert_array_equal(result, [[1, 1 + 2**-6, -1 - 2**-7, np.inf, np.nan]])


@each_precision
@given(awkward, awkward, st.integers(1, 140), orders, orders, st.integers(0, 2), rngs)
def test_edges_transposes_and_what_is_added(name, m, k, n, first, second, axes, rng):
    a, b = part_of_a_larger_array(rng, (m, k), first), part_of_a_larger_array(rng, (k, n), second)
    added = part_of_a_larger_array(rng, (m, n)[-axes:]) if axes else None
    out = added if axes == 2 else part_of_a_larger_array(rng, (m, n))
    expected = TWINS[name](a, b) + (added if axes else 0)
    with precision(name):
        assert matmul(a, b, added, out) is out
    assert_all_close([out], [expected], np.float32)
    assert np.isnan(out.base).sum() == out.base.size - out.size


@each_precision
@pytest.mark.parametrize("shape", [(1100, 5, 3), (7, 1701, 70), (3, 799, 1000), (531, 810, 455)])
@pytest.mark.parametrize("order", "CF")
def test_products_of_several_blocks(name, shape, order):
    (m, k, n), rng = shape, np.random.default_rng(0)
    a, b = (part_of_a_larger_array(rng, size, order) for size in ((m, k), (k, n)))
    bias = part_of_a_larger_array(rng, (n,))
    results = []
    for threads in (1, 2, 7):
        with precision(name), team_of(threads):
            results.append(matmul(a, b, bias))
        assert_array_equal(results[-1], results[0])
    assert_allclose(results[0], TWINS[name](a, b) + bias, atol=1e-3)


@each_precision
@given(awkward, awkward, awkward, orders, st.sampled_from([1, -1, 2]), rngs)
def test_factors_with_any_strides(name, m, k, n, order, step, rng):
    a = part_of_a_larger_array(rng, (m, k), order)[::step, ::step]
    b = part_of_a_larger_array(rng, (n, k)).T[::step]
    with precision(name):
        assert_all_close([matmul(a, b)], [TWINS[name](a, b)], np.float32)


@given(awkward, awkward | st.just(900), awkward, orders, dtypes, rngs)
def test_weights_in_bfloat16_are_widened_exactly(m, k, n, order, dtype, rng):
    a = rng.normal(size=(m, k)).astype(dtype)
    floats = part_of_a_larger_array(rng, (k, n), order)
    bits = (floats.base.view(np.uint32) >> 16).astype(np.uint16)[1:-1, 1:-1]
    assert_array_equal(matmul(a, bits), matmul(a, bfloat16.widened(bits)))


def test_numpy_takes_what_the_kernel_cannot():
    x = np.random.default_rng(0).normal(size=(3, 3))
    single = x.astype(np.float32)
    with precision("bfloat16"):
        assert_array_equal(matmul(x, x), x @ x)
        assert_array_equal(matmul(single[:, :0], single[:0]), np.zeros((3, 3)))
        for arguments in [(single, single[:2]), (single, single, single[0, :2])]:
            with pytest.raises(ValueError, match=r"mismatch|broadcast"):
                matmul(*arguments)


@given(st.integers(1, 20), awkward | st.integers(1020, 1100), awkward, orders, rngs)
def test_the_recurrent_product_in_bfloat16(m, k, n, order, rng):
    a, b = rng.normal(size=(m, k)).astype("f"), rng.normal(size=(k, n)).astype("f", order)
    panels = packed.pack(b, np.uint32)
    out = np.full_like(packed.product_buffer(m, panels), np.nan)
    packed.multiply(work_queue(0), a, panels, out, 0)
    assert_all_close([out[:, :n]], [bfloat16.matmul(a, b)], np.float32)


@given(sizes, awkward, awkward, st.booleans(), st.booleans(), dtypes, rngs)
def test_linear_layers(batch, inputs, outputs, bias, lora, dtype, rng):
    layer = nn.Linear(inputs, outputs, rng, bias=bias).astype(dtype)
    if lora:
        layer = LoRALinear(layer, 2, rng)
        layer.lora_b.value += 1
    x = rng.normal(size=(batch, 3, inputs)).astype(dtype)
    with precision("float32"):
        assert_all_close(run(nn.fuse(layer), [x])[0], run(layer, [x])[0], dtype)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="it is x86 code")
def test_a_cpu_with_the_instructions_gets_them(tmp_path):
    """The code is compiled and read, and is never run."""
    program = """
import numpy as np
from scratchlm.fused.kernels import blocked
blocked.multiplier(np.dtype(np.uint32))
[assembly] = blocked._address_of_multiply.inspect_asm().values()
assert assembly.count("vdpbf16ps") >= 24 and "vcvtne2ps2bf16" in assembly
"""
    target = {"NUMBA_CPU_NAME": "cooperlake", "NUMBA_CPU_FEATURES": "+avx512f,+avx512bf16"}
    environment = {**os.environ, **target, "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def trained(kind, **settings):
    model = kind(scratchlm.Corpus.from_text(TEXT).vocabulary, hidden=16, layers=1)
    scratchlm.train(
        model, TEXT * 9, TEXT, batch_size=4, bptt=8, max_steps=12, threads=2, **settings
    )
    return model


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (scratchlm.LSTMModel, {"softmax": "sampled", "samples": 5}),
        (scratchlm.TransformerModel, {}),
    ],
)
def test_training_in_bfloat16_is_close_and_validation_is_exact(kind, settings, monkeypatch):
    monkeypatch.setattr("scratchlm.training.plan.why_not_bfloat16", lambda model: None)
    exact, rounded = (trained(kind, precision=name, **settings) for name in TWINS)
    assert 0 < np.abs(rounded.step_losses - exact.step_losses).max() < 0.02
    assert rounded.training["precision"] == "bfloat16"
    assert {weights.dtype for weights in rounded.state_dict().values()} == {np.dtype(np.float32)}
    rounded.fused = False
    nats = scratchlm.evaluate(rounded, TEXT).nats_per_token
    assert_allclose(rounded.history[-1]["valid_loss"], nats, rtol=2e-6)


@pytest.mark.parametrize(
    ("has_them", "fused", "reason"),
    [
        (False, True, "this CPU has no bfloat16 instructions"),
        (True, False, "only the fused layers"),
    ],
)
def test_without_the_instructions_it_says_so_and_uses_float32(
    has_them, fused, reason, monkeypatch, capsys
):
    monkeypatch.setattr("scratchlm.fused.kernels.registers.HAS_BFLOAT16", has_them)
    exact, asked = (trained(scratchlm.LSTMModel, precision=name, fused=fused) for name in TWINS)
    assert capsys.readouterr().err.count(f"Using float32, since {reason}") == 1
    assert asked.training["precision"] == "float32"
    assert_array_equal(asked.step_losses, exact.step_losses)


def test_a_run_is_resumed_in_the_other_precision(tmp_path, monkeypatch):
    def interrupt(step):
        if step.step == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr("scratchlm.training.plan.why_not_bfloat16", lambda model: None)
    with pytest.raises(KeyboardInterrupt):
        trained(scratchlm.LSTMModel, output=tmp_path / "m", callback=interrupt)
    resumed = trained(scratchlm.LSTMModel, output=tmp_path / "m", resume=True, precision="bfloat16")
    differences = np.abs(resumed.step_losses - trained(scratchlm.LSTMModel).step_losses)
    assert differences[:5].max() == 0 < differences.max() < 0.02
