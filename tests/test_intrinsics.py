"""Each hand-written LLVM instruction, in a kernel that is small enough to compile under QEMU.

`.ci/arm` runs this file. A new `@intrinsic` needs a test here, which names it as module.function.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite import binding
from numpy.testing import assert_allclose, assert_array_equal

import scratchlm
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels import (
    atomic,
    float_tile,
    integer_backward,
    integer_tile,
    jobs,
    packing,
    registers,
    scalar,
    tile,
)
from scratchlm.fused.kernels.products import Int4, Int8
from scratchlm.nn import bfloat16
from scratchlm.nn.layers.quantized import QuantizedLinear
from scratchlm.vectors.kernels import rows

random = np.random.default_rng(0).normal


def test_every_intrinsic_is_used_in_this_file():
    own = Path(__file__).read_text(encoding="utf-8")
    names = [
        f"{path.stem}.{name}("
        for path in Path(scratchlm.__file__).parent.rglob("*.py")
        for name in re.findall(r"^@intrinsic.*\ndef (\w+)", path.read_text("utf-8"), re.MULTILINE)
    ]
    assert names
    assert [name for name in names if name not in own] == []


@pytest.mark.parametrize("triple", ["arm64-apple-darwin24.0.0", "aarch64-unknown-linux-gnu"])
def test_arm_gets_its_wide_tile_whatever_features_llvm_lists(monkeypatch, triple):
    monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
    monkeypatch.setattr(registers.codegen, "get_host_cpu_features", lambda: "")
    assert registers._tile_width() == (4, 4)


@kernel
def multiply_in_two_stretches(a, panels, out):
    for start, end in ((0, 3), (3, a.shape[1])):
        tile.multiply_tile(a, panels, out, (1, 1, len(a) - 1, start, end, 0, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tile_of_each_height(dtype):
    for height in range(1, tile.ROWS + 1):
        a, panels = random(size=(1 + height, 9)), random(size=(2, 9, tile.COLUMNS))
        expected = np.full((1 + height, 2 * tile.COLUMNS), 7.0)
        out = expected.astype(dtype)
        multiply_in_two_stretches(a.astype(dtype), panels.astype(dtype), out)
        expected[1:, tile.COLUMNS :] = a[1:] @ panels[1]
        assert_allclose(out, expected, atol=1e-5)


@kernel
def multiply_an_edge(a, panel, bias, out):
    left, added = (np.int64(a.ctypes.data), a.shape[1]), (np.int64(bias.ctypes.data), 0)
    result, size = (np.int64(out.ctypes.data), out.shape[1]), (4, len(bias), len(panel))
    tile.multiply_any_tile(a, left, np.int64(panel.ctypes.data), added, result, size)


def test_a_tile_of_each_width_writes_nothing_beyond_its_edges():
    a, panel = (random(size=shape).astype("f") for shape in [(tile.ROWS, 9), (9, tile.COLUMNS)])
    for width in range(1, tile.COLUMNS + 1):
        bias, out = random(size=width).astype("f"), np.full((tile.ROWS, tile.COLUMNS), 7, "f")
        expected = out.copy()
        expected[:4, :width] = a[:4] @ panel[:, :width] + bias
        multiply_an_edge(a, panel, bias, out)
        assert_allclose(out, expected, atol=1e-5)


@kernel
def copy_a_square(source, square, size, how):
    read, written = np.int64(source.ctypes.data), np.int64(square.ctypes.data)
    packing._copy_square(square, (read, source.shape[1]), (written, len(square)), size, how)


@pytest.mark.parametrize("word", [np.float32, np.uint32])
@pytest.mark.parametrize("along_depth", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_square_is_rounded_padded_and_transposed(word, along_depth, transpose):
    lanes, numbers = registers.LANES, 2 if word is np.uint32 else 1
    factor = np.zeros((lanes, lanes * numbers), np.float32)  # Its rows run along the depth.
    factor[:-1, :-1] = random(size=factor[:-1, :-1].shape)
    source, square = factor[:-1, :-1], np.ones((lanes, lanes), word)
    source = np.ascontiguousarray(source if along_depth else source.T)
    copy_a_square(source, square, (lanes * numbers - 1, lanes - 1), (along_depth, transpose, False))
    if word is np.uint32:
        factor = (bfloat16.rounded(factor).view(word) >> 16).astype(np.uint16).view(word)
    assert_array_equal(square, factor.T if along_depth == transpose else factor)


@kernel
def count_up(counters, times):
    for _ in range(times):
        atomic.add(counters, 0, 2)
        while not atomic.claim(counters, 1, atomic.read(counters, 1)):
            pass


def test_atomic_counters_lose_no_update():
    counters = np.zeros(2, np.int64)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count_up, [counters] * 2, [500_000] * 2))
    assert counters.tolist() == [2_000_000, 1_000_000]


@kernel
def fill(array, value, start, end):
    for i in range(start, end):
        array[i] = value


@kernel
def fill_by_two_jobs(whole, fractions):
    first, second = jobs.bind(fill, (whole, len(whole))), jobs.bind(fill, (fractions, whole[0] / 2))
    jobs.run(second, 0, 2)
    jobs.run(first, 1, 3)


def test_each_job_keeps_its_own_arguments():
    whole, fractions = np.ones(4, np.int8), np.zeros(3)
    fill_by_two_jobs(whole, fractions)
    assert (whole.tolist(), fractions.tolist()) == ([1, 4, 4, 1], [0.5, 0.5, 0])


@kernel
def fill_by_a_call(first, second):
    jobs.call(jobs.bind(fill, (first, 1.0))[0], (second, 2.0))


def test_a_jobs_function_takes_new_arguments():
    first, second = np.zeros(2), np.zeros(2)
    fill_by_a_call(first, second)
    assert (first.tolist(), second.tolist()) == ([0, 0], [2, 0])


@kernel
def multiply_two_chunks(pairs, t, w, dx):
    for chunk in range(2):
        integer_backward._tile(pairs, t, w, np.float32(0.5), dx, (0, chunk, len(w), 0, 0))


def test_a_tile_of_16_bit_integers():
    rng, height, width = np.random.default_rng(0), integer_backward.ROWS, 2 * registers.LANES
    p = rng.integers(-4095, 4096, (2, height, integer_backward.CHUNK), np.int16)
    w = rng.integers(-2047, 2048, (8, width, 2), np.int16)  # Two rows are in each word.
    t, dx = rng.random((height, 2), np.float32), np.full((height, width), np.nan, np.float32)
    multiply_two_chunks(p.view(np.int32), t, w.view(np.int32).reshape(8, width), dx)
    rows = w.swapaxes(1, 2).reshape(16, width).astype(float)
    assert_allclose(dx, 0.5 * np.einsum("nc,cnk,ki->ni", t, p[..., :16], rows), rtol=1e-5, atol=2)


@kernel
def saved_and_restored(like, other, row):
    jobs.save(other, row)
    atomic.pause()
    address, (array, more) = jobs.restore(like, row)
    return numba.carray(scalar.pointer_to(address), 1)[0] + array[1] + more


def test_a_tuple_comes_back_from_a_table():
    x = np.array([1, 20], np.float32)
    like, other = (0, (np.zeros(2, np.float32), 0.0)), (x.ctypes.data, (x, 300.0))
    assert saved_and_restored(like, other, np.zeros(16, np.int64)) == 321


def integer_product(weights, x, rounded, y):
    for n in range(len(x)):
        for g in range(rounded[1].shape[1]):
            integer_tile.round_group(weights, x, rounded, n, g)
    for panel in range(len(weights.scales)):
        top = 0
        while top < len(x):
            top += integer_tile.multiply_panel(weights, rounded, y, top, panel)


@pytest.mark.parametrize("bits", [8, 4])
def test_this_cpus_integer_tile(bits):
    """It includes every height, every edge, and the largest sums."""
    layer, half = QuantizedLinear(70, 37, bits=bits), 2 ** (bits - 1)
    q, x = np.random.default_rng(0).integers(-half, half, (37, 3, 32)), random(size=(15, 70))
    q[0], q[1], x[0], x[1] = half - 1, -half, 1, 0
    layer.store(q, random(size=(37, 3)))
    kind, inputs = (Int8 if bits == 8 else Int4), integer_tile.TILE[bits].inputs
    weights = kind(layer.integers.value, layer.scales.stored, layer.bias.value, 70, 37)
    rounded = np.empty((15, 3, 32), inputs), *(np.empty((15, 3), t) for t in ("f4", "i4"))
    x, y = x.astype(np.float32), np.full((15, 38), 7, np.float32)
    kernel(integer_product)(weights, x, rounded, y[:, :37])
    assert_allclose(y[:, :37], layer.forward(x)[0], rtol=1e-5, atol=2e-3)
    assert_array_equal(y[:, 37], 7)


@pytest.mark.parametrize(
    ("cpu", "features", "expected"),
    [
        ("apple-m2", "", "dotprod"),
        ("neoverse-n1", "+neon", "dotprod"),
        ("cortex-a72", "+neon", "portable"),
        ("znver3", "+avx,+avx2,-avx512vnni", "avx2"),
        ("generic", "", "portable"),
    ],
)
def test_which_integer_tile_a_cpu_gets(monkeypatch, cpu, features, expected):
    monkeypatch.setattr(registers, "LANES", 8 if "+avx" in features else 4)
    monkeypatch.setattr(registers.config, "CPU_NAME", cpu)
    monkeypatch.setattr(registers.config, "CPU_FEATURES", features)
    assert registers.instruction_set() == expected


@pytest.mark.parametrize("word", [np.float32, np.uint16])
@pytest.mark.parametrize("height", [4, 5])
def test_products_of_unpacked_floats(word, height):
    """They run float_tile.dot_tile() and float_tile.sum_tile()."""
    x, w = random(size=(height, 801)).astype("f"), bfloat16.rounded(random(size=(7, 801)))
    y = np.full((height, 7), np.nan, np.float32)
    float_tile.dot_products(x, w if word == np.float32 else w.view(word)[:, 1::2].copy(), y)
    assert_allclose(y, x @ w.T, atol=1e-3)
    float_tile.weighted_sums(y, w, x)
    assert_allclose(x, y @ w, atol=1e-3)


@kernel
def on_scalars(bits, x):
    largest = x[0]
    for i in range(len(x)):
        largest = scalar.maximum(largest, x[i])
    return scalar._float_from_bits(bits), largest


def test_scalar_instructions():
    x = random(size=101).astype(np.float32)
    assert on_scalars(np.float32(-1.5).view(np.int32), x) == (-1.5, x.max())


@kernel
def on_rows(matrix):
    rows.prefetch(matrix, 1)
    first, second = rows.load(matrix, 0), rows.load(matrix, 1)
    rows.store(matrix, 2, rows.plus_scaled(first, np.float32(0.5), second))
    rows.store(matrix, 3, rows.zeros(matrix))
    return rows.dot(first, second)


def test_row_instructions():
    matrix = rows.zero_rows(4, 40)
    numbers = matrix["numbers"]
    numbers[:] = random(size=numbers.shape)
    assert_allclose(on_rows(matrix), numbers[0] @ numbers[1], atol=1e-5)
    assert_allclose(numbers[2], numbers[0] + 0.5 * numbers[1], atol=1e-6)
    assert_array_equal(numbers[3], 0)
