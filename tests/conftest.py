"""Settings and fixtures for every test."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from scratchlm._support.machine import FALSE_MATMUL_WARNING

ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure(config):
    if sys.platform == "darwin":
        config.addinivalue_line("filterwarnings", f"ignore:{FALSE_MATMUL_WARNING}:RuntimeWarning")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def error(self):
        """The one line that a refused command ends with."""
        assert self.status != 0
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("scratchlm: error: ")
        return last


@pytest.fixture
def cli(capsys):
    """Run a command in this process: cli("eval", model, text, "--json").json()."""
    from scratchlm.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def process():
    """Run a command as a process of its own, for standard input and the environment."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "scratchlm", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of real corpora."""
    folder = os.environ.get("SCRATCHLM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SCRATCHLM_DATA names no folder of corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def saved():
    """The folder of files that releases saved. They are never rewritten."""
    return ROOT / "tests" / "saved"


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    """Kernels may be cached there. Downloaded models stay where they are."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
