"""Marks count only if they also hold on inputs that no student has seen."""

import os

import pytest

from scratchlm.course import check_submission, write_handout
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.assignments.secret_seed import with_secret_seed
from scratchlm.course.grading.checking import Checking
from scratchlm.course.grading.files import File, files_in
from scratchlm.course.sandbox.inside import wire
from scratchlm.course.sandbox.process import DeadlinePassed
from scratchlm.course.sandbox.sandbox import Sandbox
from scratchlm.errors import InputError, ScratchlmWarning
from tests.course.helpers import settings, solution, write


def table_for_tanh(assignment):
    """Code that knows only the visible answers, and shouts any other input."""
    cases = assignment.tasks[0].cases
    forward = {str(c.arguments[0].tolist()): c.results[0].tolist() for c in cases}
    backward = {str(c.upstream[0].tolist()): c.gradients[0].tolist() for c in cases}
    return f"""
    def tanh_forward(x):
        print(x)
        return {forward}[str(x.tolist())], None
    def tanh_backward(dy, cache):
        return {backward}[str(dy.tolist())]
    """


def graded(assignment, answer):
    *_, report = Checking(assignment, [File.at(answer, answer.name)]).run()
    return report


def test_a_table_loses_its_marks_and_real_work_keeps_them(tmp_path, monkeypatch):
    homework = settings(tmp_path, "tanh sigmoid nll")
    half = "def sigmoid_backward(dy, cache):\n    dy *= cache[1] * (1 - cache[1])\n    return dy"
    code = solution("backprop", table_for_tanh(load_assignment(homework)), half)
    answer = write(tmp_path / "a.py", code.replace("-picked", "picked"))
    at_home = check_submission(homework, answer)
    assert [test.score for test in at_home.tests] == [1, 1, 1, 0.5, 0, 1]

    sent, dumps = [], wire.dumps
    secret = with_secret_seed(load_assignment(homework), tmp_path)
    monkeypatch.setattr(wire, "dumps", lambda value: sent.append(dumps(value)) or sent[-1])
    report = graded(secret, answer)
    assert report.tests[2:] == at_home.tests[2:]
    assert [(t.score, t.mistake) for t in report.tests[:2]] == [
        (0, "fails only on secret inputs")
    ] * 2
    assert not any(map(str.isdigit, report.tests[0].feedback))
    seed, messages = secret.rules.hidden_seed, b"".join(sent)
    case = draw_cases(secret.tasks[0].exercise, seed)[6]
    assert dumps(case.arguments[0]).strip() in messages
    assert dumps(case.results[0]).strip() not in messages
    assert str(seed) not in f"{messages} {report} {report.to_json()}"


def test_a_table_gains_nothing_by_running_out_the_clock(tmp_path, monkeypatch):
    assignment = with_secret_seed(load_assignment(settings(tmp_path, "tanh")), tmp_path)
    seen, call = {wire.dumps(c.arguments) for c in assignment.tasks[0].cases}, Sandbox.call

    def stalling(self, name, arguments, **options):
        if name == "tanh_forward" and wire.dumps(arguments) not in seen:
            raise DeadlinePassed
        return call(self, name, arguments, **options)

    monkeypatch.setattr(Sandbox, "call", stalling)
    answer = write(tmp_path / "a.py", solution("backprop"))
    reports = list(Checking(assignment, [File.at(answer, "a.py")]).run())
    assert {report.score for report in reports} == {0}
    assert "deadline" in reports[-1].notes[0]


def test_the_seed_is_made_once_and_kept(tmp_path, monkeypatch):
    def seed(assignment, folder):
        return with_secret_seed(load_assignment(assignment), tmp_path / folder).rules.hidden_seed

    homework = settings(tmp_path / "course", "tanh")
    assert seed(homework, "a") == seed(homework, "b") > 2**64
    assert seed("vectors", "a") == seed("vectors", "a") != seed("vectors", "b")
    assert [file.name for file in files_in(tmp_path)] == ["course/hw.ini"]
    assert seed(settings(tmp_path / "own", "tanh", "hidden_seed = 77"), "c") == 77
    assert seed(settings(tmp_path / "own", "tanh", "seed = 7\nhidden_seed = 7"), "c") != 7

    write(tmp_path / "course/hw.secret-seed", "oops")
    with pytest.raises(InputError, match="restore it"):
        seed(homework, "a")

    read_only = settings(tmp_path / "shared", "tanh")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        first = seed(read_only, "d")
    assert seed(read_only, "d") == first == int((tmp_path / "d/hw.secret-seed").read_text())


def test_the_instructor_is_told_if_there_can_be_no_secret_inputs(tmp_path):
    key = "def f(n): return -n\nEXERCISES = [Exercise(f, lambda rng, size: size)]"
    write(tmp_path / "own.py", f"from scratchlm.course import Exercise\n{key}")
    homework = settings(tmp_path, "f", "exercises = own.py")
    with pytest.warns(ScratchlmWarning, match="a table of answers would pass"):
        with_secret_seed(load_assignment(homework), tmp_path)
    write_handout(homework, tmp_path, self_check=True)
    with pytest.warns(ScratchlmWarning, match="holds no secret inputs"):
        with_secret_seed(load_assignment(tmp_path / "hw-check.json"), tmp_path)
