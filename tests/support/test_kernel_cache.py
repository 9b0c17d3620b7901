"""The kernel cache, on a small package whose kernel uses a helper from another file."""

import importlib
import os
import sys

import numba
import pytest

from scratchlm._support import kernel_cache as _kernel_cache, kernel_sources

FILES = {
    "__init__.py": "",
    "constants.py": "STEP = 1\n",
    "helper.py": """
from scratchlm._support.jit import inline
from toy.constants import (
    STEP,
)

@inline
def step():
    return STEP
""",
    "loop.py": """
from scratchlm._support.jit import kernel
from toy import helper

@kernel
def advance(x):
    return x + helper.step()
""",
    "unrelated.py": "",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    for name, source in FILES.items():
        (tmp_path / "toy" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(_kernel_cache, "user_cache_dir", lambda *_, **__: tmp_path / "user")
    yield tmp_path / "toy"
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    kernel_sources._source_and_imports.cache_clear()


def run(x=10):
    """Call the kernel as a new process would. Return its result, and where its code came from."""
    forget()
    advance = importlib.import_module("toy.loop").advance
    return advance(x), "disk" if advance.stats.cache_hits else "compiled"


def test_a_kernel_is_compiled_again_only_if_something_that_it_includes_changes(toy):
    assert [run(), run(), run(0.5)] == [(11, "compiled"), (11, "disk"), (1.5, "compiled")]
    (toy / "unrelated.py").write_text("STEP = 5\n")
    assert run() == (11, "disk")
    for path in toy.rglob("*.kernel"):
        os.utime(path, (0, 0))
    (toy / "constants.py").write_text("STEP = 2\n")
    assert [run(), run()] == [(12, "compiled"), (12, "disk")]
    assert len(list(toy.rglob("*.kernel"))) == 1


@pytest.mark.parametrize("missing", ["an import", "an attribute"])
def test_without_a_private_name_numbas_cache_is_used_and_is_never_stale(toy, monkeypatch, missing):
    if missing == "an import":
        monkeypatch.delitem(sys.modules, _kernel_cache.__name__)
        monkeypatch.delattr("numba.misc.appdirs.user_cache_dir")
    else:
        monkeypatch.setattr(_kernel_cache, "rtsys", object())
    assert [run(), run()] == [(11, "compiled"), (11, "disk")]
    (toy / "constants.py").write_text("STEP = 2\n")
    assert [run(), run()] == [(12, "compiled"), (12, "disk")]
    assert list(toy.rglob("*.nbc")) and not list(toy.rglob("*.kernel"))


def test_each_cpu_has_its_own_file(toy, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(numba.core.codegen.JITCPUCodegen, "magic_tuple", lambda _: "another CPU")
        assert run() == (11, "compiled")
    assert run() == (11, "disk")


def test_a_damaged_file_is_rebuilt(toy):
    run()
    [path] = toy.rglob("*.kernel")
    good = path.read_bytes()
    for damaged in (b"", good[:-100], good[:500] + bytes([good[500] ^ 1]) + good[501:]):
        path.write_bytes(damaged)
        assert [run(), run()] == [(11, "compiled"), (11, "disk")]


def test_an_unwritable_folder_is_skipped(toy):
    user = toy.parent / "user"
    for folder in (toy / "__pycache__", user):
        folder.write_text("A file here stops even the superuser from making the folder.")
    assert [run(), run()] == [(11, "compiled")] * 2
    user.unlink()
    assert [run(), run()] == [(11, "compiled"), (11, "disk")]


def test_the_key_of_a_real_kernel_covers_the_tile_that_it_uses():
    importlib.import_module("scratchlm.fused.kernels.lstm")
    included = kernel_sources.included_sources("scratchlm.fused.kernels.lstm")
    assert {"scratchlm.fused.kernels.tile", "scratchlm._support.jit"} <= set(included)
    assert "scratchlm.fused.kernels.softmax" not in included
