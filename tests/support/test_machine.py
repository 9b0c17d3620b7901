"""Cores, memory and BLAS's threads, on this machine and on imitations of others."""

import os
import sys
import warnings

import pytest
from threadpoolctl import threadpool_limits

from scratchlm._support import machine as _machine
from scratchlm._support.machine import allowed_threads, blas_threads, parallel_map

SLURM = {
    "own": "0::/slurm/job_7/step_0/task_0",
    "slurm/memory.max": "9000",
    "slurm/job_7/memory.max": "5000",
    "slurm/job_7/cpu.max": "300000 100000",
    "slurm/job_7/step_0/task_0/memory.max": "max",
    "slurm/job_7/step_0/task_0/cpu.max": "max 100000",
    "slurm/job_8/memory.max": "10",
}
OLD_DOCKER = {
    "own": "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:cpuset:/other",
    "memory/memory.limit_in_bytes": "5000",
    "cpu/cpu.cfs_quota_us": "50000",
    "cpu/cpu.cfs_period_us": "100000",
}
NO_QUOTA = OLD_DOCKER | {"cpu/cpu.cfs_quota_us": "-1"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has cgroups")
@pytest.mark.parametrize(("files", "cores"), [(SLURM, 3), (OLD_DOCKER, 1), (NO_QUOTA, 64)])
def test_the_tightest_cgroup_sets_the_limits(tmp_path, monkeypatch, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(_machine, "_cores_in_quota", _machine._cores_in_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (_machine.usable_cores(), _machine.memory_limit()) == (cores, 5000)


def test_this_machine_has_a_plausible_amount_of_memory():
    assert 1e8 < _machine.memory_limit() < 1e14


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(_machine, "usable_cores", lambda: 8)


@pytest.mark.skipif(not _machine._blas().info(), reason="threadpoolctl cannot see this BLAS")
def test_maps_that_overlap_leave_blas_as_they_found_it(eight_cores):
    def in_blas():
        return max(found["num_threads"] for found in _machine._blas().info())

    with threadpool_limits(2):
        first, second = parallel_map(abs, [-1, -2]), parallel_map(abs, [-3, -4])
        assert (next(first), next(second), list(first), in_blas()) == (1, 3, [2], 1)
        assert (list(second), in_blas()) == ([4], 2)
        with blas_threads(1):
            with blas_threads(3):
                assert in_blas() == allowed_threads() == 3
            assert in_blas() == allowed_threads() == 1
        assert in_blas() == allowed_threads() == 2


@pytest.mark.parametrize(("asked", "threads"), [("", 8), ("3", 3), ("99", 8), ("0", 8), ("x", 8)])
def test_a_blas_that_cannot_be_seen_does_not_cost_cores(monkeypatch, eight_cores, asked, threads):
    nothing = _machine._blas().select(user_api="none")
    monkeypatch.setattr(_machine, "_blas", lambda: nothing)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert allowed_threads() == threads
    with blas_threads(2):
        assert allowed_threads() == 2


def test_on_a_mac_only_our_own_matmul_warnings_are_hidden(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        _machine.hide_false_matmul_warnings()
        for line, (operation, module) in enumerate(
            [("matmul", "scratchlm.nn"), ("exp", "scratchlm.nn"), ("matmul", "homework")]
        ):
            message = f"overflow encountered in {operation}"
            warnings.warn_explicit(message, RuntimeWarning, "file.py", line, module)
    assert [warning.lineno for warning in shown] == [1, 2]
