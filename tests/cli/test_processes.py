"""What only a real process shows: signals, pipes and a read-only install."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import scratchlm
from tests.contract import TEXT

COMMAND = [sys.executable, "-m", "scratchlm"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


@posix_only
def test_ctrl_c_then_kill_then_resume_equals_an_unbroken_run(tmp_path, cli):
    (tmp_path / "text.txt").write_text(TEXT * 100)
    train = ["train", "rnn", tmp_path / "text.txt", "--hidden", 8, "--bptt", 2, "--patience", 0]
    train += ["--epochs", 80, "--resume", "-o"]
    assert cli(*train, tmp_path / "unbroken").status == 0
    model, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    model.write_bytes(b"an older model")

    for sign, status in [(signal.SIGINT, 130), (signal.SIGKILL, -9)]:
        child = subprocess.Popen(
            [*COMMAND, *map(str, train), model],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        next(line for line in child.stderr if line.startswith("epoch"))
        time.sleep(0.02)
        child.send_signal(sign)
        assert "Traceback" not in child.communicate()[1]
        assert child.returncode == status
        assert checkpoint.exists()
        assert model.read_bytes() == b"an older model"

    assert "Resuming after step" in cli(*train, model).err
    assert model.read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert not checkpoint.exists()


def test_nowhere_to_cache_kernels(tmp_path, saved, process):
    """Files stand where the cache's folders would be, since permissions do not stop root."""
    package = shutil.copytree(
        Path(scratchlm.__file__).parent,
        tmp_path / "scratchlm",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [package, *package.rglob("*/")]:
        if folder.is_dir():
            (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA"], blocked
    )
    done = process("generate", saved / "rnn.npz", cwd=tmp_path, env={**os.environ, **variables})
    assert done.status == 0
    assert done.err.splitlines() == ["Compiling kernels for this CPU (first use only)..."]
