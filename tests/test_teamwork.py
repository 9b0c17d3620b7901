"""When the helper thread of the sampling kernel works, and when it rests."""

import threading

import numpy as np
import pytest

from scratchlm.fused.kernels import teamwork


@pytest.mark.parametrize(
    ("helper", "leader", "rests"), [(1, 1, False), (0.5, 0.5, True), (1, 0.5, True), (0.5, 1, True)]
)
def test_the_helper_rests_unless_each_thread_has_a_core(monkeypatch, helper, leader, rests):
    clocks, spare = np.zeros(3), teamwork._SpareCore()
    monkeypatch.setattr(teamwork, "_clocks", clocks.copy)
    for _ in range(2):  # Short calls add up to one trial.
        assert spare.resting_until == 0
        with spare.measuring():
            clocks += 0.6 * teamwork._TRIAL_SECONDS * np.array([1, helper, helper + leader])
    assert (spare.resting_until > 0) == rests


def test_the_leader_works_alone_if_no_thread_will_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(teamwork, "_spare_core", teamwork._SpareCore())
    product = teamwork.Product(np.ones((5, 3)), np.ones(3), np.ones(5), np.zeros(5))
    team = teamwork.team_for([product])
    with teamwork.helped(team):
        teamwork.do_next(team, 1)
    assert product.out.tolist() == [4] * 5
