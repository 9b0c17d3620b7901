"""The late policy."""

import pytest

from scratchlm.course.platforms.downloads import Submission, by_name
from scratchlm.course.platforms.late import with_penalties
from scratchlm.course.settings import LateRules
from scratchlm.errors import SettingsError


def penalties(students, extensions=None, **rules):
    judged = with_penalties(by_name(students), LateRules(**rules), extensions or {})
    return [student.penalty for student in judged.values()]


@pytest.mark.parametrize(
    ("due", "submitted", "penalty"),
    [
        ("2027-03-01 17:00", "2027-03-01T17:00:59", 0),
        ("2027-03-01 17:00", "2027-03-01T17:01:00", 0.3),
        ("2027-03-01T9:00", "2027-03-02T09:01:00", 0.5),
        ("1 Mar 2027 5:00 pm", "2027-03-01T17:00:00", 0),
        ("2027/03/01 17:00:00", "2027-03-01T17:00:01", 0.3),
        ("March 1, 2027", "2027-03-01T23:59:00", 0),
        ("2027-03-01", "2027-04-01T00:00:00", 1),
        ("2027-03-01 17:00 -05:00", "2027-03-01 21:59:00+00:00", 0),
        ("2027-03-01 17:00 UTC", "2027-03-01 12:30:00-05:00", 0.3),
    ],
)
def test_each_day_begun_costs_its_share(due, submitted, penalty):
    student = Submission("Ann", "moodle", submitted=submitted)
    assert penalties([student], due=due, penalty=0.1, per_day=0.2) == [penalty]


@pytest.mark.parametrize("name", ["11", "Ann Lee", "lee, ann", "leeann", "ANN@example.edu"])
def test_the_platforms_flag_counts_but_for_an_extension(name):
    ann = Submission("leeann", "canvas", "11", True, aliases=["Lee, Ann", "ann@example.edu"])
    others = [Submission("bo", "canvas", "12", True), Submission("cy", "canvas", "13", False)]
    assert penalties([ann, *others], {name: None}, penalty=0.2) == [0, 0.2, 0]
    assert penalties([ann, *others]) == [0, 0, 0]


def test_an_extension_may_end_and_may_be_the_platforms():
    students = [Submission(name, "moodle", submitted="2027-03-05T12:00:00") for name in "ABC"]
    students[2].extended = "2027-03-05T12:00:00"
    extensions = {"A": "2027-03-05", "B": "2027-03-03"}
    assert penalties(students, extensions, due="2027-03-01", per_day=0.1) == [0, 0.2, 0]


@pytest.mark.parametrize(
    ("student", "extensions", "rules", "message"),
    [
        (("ann", "canvas", "1", True), {}, {"due": "2027-03-01"}, "Canvas only marks a file"),
        (("ann", "canvas", "1", True), {"ann": "2027-03-01"}, {}, "Canvas only marks a file"),
        (("ann", "moodle", "1"), {}, {"penalty": 0.1}, "pass a grading worksheet"),
        (("bo", "canvas", "1", True), {"bo": None}, {}, r"could be bo \(1\) or bo \(2\)"),
        (("ann",), {}, {"due": "01/03/2027"}, "due must be a time such as"),
        (("ann",), {}, {"due": "2027-02-30"}, "due must be a time such as"),
        (("ann",), {}, {"per_day": 0.1}, "also set due"),
    ],
)
def test_a_policy_that_cannot_be_applied_is_refused(student, extensions, rules, message):
    with pytest.raises(SettingsError, match=message):
        penalties(
            [Submission(*student), Submission("bo", "canvas", "2", False)], extensions, **rules
        )
