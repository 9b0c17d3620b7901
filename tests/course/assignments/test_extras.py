"""An exercise that joins a released assignment changes no mark, unless the settings name it."""

import pytest

from scratchlm.course import check_submission, grade_class, write_handout
from scratchlm.course.assignments.loading import load_assignment
from tests.course.helpers import failures, settings, solution, write

WITHOUT_DROPOUT = solution("training").partition("def dropout_forward")[0]


def test_work_on_a_starter_without_the_extra_earns_everything(tmp_path):
    answer = write(tmp_path / "class" / "ada.py", WITHOUT_DROPOUT)
    report = check_submission("training", answer)
    assert report.score == report.max_score and "dropout" not in str(report)
    graded = grade_class("training", answer.parent, tmp_path / "grades", unconfined=True)["ada"]
    assert graded.tests == report.tests


def test_an_extra_is_in_the_starter_and_is_checked_for_no_points(tmp_path):
    starter = write_handout("training", tmp_path, self_check=True).read_text("utf-8")
    assert "def dropout_forward" in starter and "Extra, for practice: dropout" in starter
    code = solution("training").replace("dy * kept / (1 - p)", "dy * kept")
    report = check_submission(tmp_path / "training-check.json", write(tmp_path / "a.py", code))
    assert failures(report) == {"dropout_backward: dx": "missing 1/(1 − p) in the gradient"}
    assert report.score == report.max_score and "no points" in report.brief()


@pytest.mark.parametrize("lines", ["transformer=10 rms_norm=3", "rms_norm transformer=10"])
def test_only_its_own_name_gives_an_extra_points(lines, tmp_path):
    tasks = load_assignment(settings(tmp_path, lines, more="[hidden]\ntransformer = 0.5")).tasks
    points = {task.exercise.name: task.points for task in tasks}
    assert (points.pop("rms_norm"), sum(points.values())) == (3, pytest.approx(10))
    assert {task.hidden for task in tasks} == {0.5}
    assert "rms_norm_forward" not in load_assignment(settings(tmp_path, "transformer")).functions
