"""When the helper thread of the generating kernels works, and when it rests."""

import threading

import numpy as np
import pytest

from scratchlm.fused.kernels import products, teamwork


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(teamwork, "_team", teamwork._Team())
    monkeypatch.setattr(teamwork, "_spare_core", teamwork._SpareCore())
    monkeypatch.setattr(teamwork, "allowed_threads", lambda: 2)


def row_sums():
    queue, y = teamwork.work_queue(teamwork.WEIGHTS_FOR_A_HELPER), np.zeros((1, 5))
    products.multiply(queue, np.ones((5, 3)), np.ones(5), np.ones((1, 3)), y)
    return y[0].tolist()


def test_the_helper_ends_by_itself(two_cores):
    assert row_sums() == [4] * 5
    teamwork._team.helper.join(timeout=60)  # This raises if it never started.
    assert not teamwork._team.helper.is_alive()


def test_a_limit_of_one_thread_allows_no_helper(two_cores, monkeypatch):
    monkeypatch.setattr(teamwork, "allowed_threads", lambda: 1)
    assert row_sums() == [4] * 5
    assert teamwork._team.helper.ident is None


def test_the_leader_works_alone_if_no_thread_will_start(two_cores, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert row_sums() == [4] * 5
