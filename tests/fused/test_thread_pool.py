"""The team of threads: its size, and when its helpers work, rest and end."""

import threading

import numpy as np
import pytest

from scratchlm._support.machine import blas_threads
from scratchlm.fused.kernels import products, thread_pool


def row_sums():
    weights = products.Float32(np.ones((900, 300), np.float32), np.ones(900, np.float32))
    queue = thread_pool.work_queue(weights.weight.size)
    return set(products.product(queue, weights, np.ones((1, 300), np.float32))[0])


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "scratchlm-helper"]


@pytest.fixture(autouse=True)
def no_helper_is_left(monkeypatch):
    row_sums()
    for thread in helpers():
        thread.join(timeout=60)
    monkeypatch.setattr(thread_pool, "_helpers", [])
    monkeypatch.setattr(thread_pool, "_gathered", (0.0, None))


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_the_team_has_the_chosen_size_and_ends_by_itself(monkeypatch, threads):
    with monkeypatch.context() as patch, blas_threads(threads):
        patch.setattr(thread_pool, "_IDLE_SECONDS", 30)
        assert row_sums() == {301}
        team = helpers()
    assert len(team) == threads - 1
    for helper in thread_pool._helpers:
        helper.patience = 0
    for thread in team:
        thread.join(timeout=20)
    assert not helpers()


def test_the_leader_works_alone_if_no_thread_will_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with blas_threads(3):
        assert row_sums() == {301}


def test_a_helper_with_no_core_of_its_own_rests_for_longer_each_time():
    helper, rests = thread_pool._Helper(1), []
    for used in (0.4, 0.4, 1):
        helper.spent += 1, used
        helper._judge()
        rests.append(helper.rest)
    assert helper.resting_until > 0
    assert rests[0] < rests[1] > rests[2]
