"""Settings files, hidden tests, an instructor's own exercises, and grading a class."""

import csv
import json

import pytest

from scratchlm.course import Exercise, check_submission, grade_class, write_handout
from scratchlm.course.assignments.assignment import load_assignment
from scratchlm.course.assignments.exercise import draw_cases
from scratchlm.errors import InputError, OutputError, SettingsError
from tests.course.helpers import check, failures, feedback, notebook, settings, solution, write

OWN = '''
import numpy as np
from scratchlm.course import Exercise

def relu_forward(x):
    r"""y = \\max(x, 0)"""
    return np.maximum(x, 0), x

def relu_backward(dy, x):
    return dy * (x > 0)

def reverse(words):
    return words[::-1]

EXERCISES = [
    Exercise(
        relu_forward, lambda rng, size: (rng.normal(size=(size, 3)),), returns="y",
        backward=relu_backward, gradients="dx",
        mistakes={"no gate: where x < 0 the slope is 0.": (relu_forward, lambda dy, x: dy)},
    ),
    Exercise(reverse, lambda rng, size: [*"abcdefgh"[:size]]),
]
'''


def test_settings_pick_exercises_points_and_hidden_shares(tmp_path):
    text = """
    # Week 3
    [assignment]
    Seed = 4            ; any number
    hidden = 0.25
    hidden_seed = 99182
    [points]
    vectors = "12"
    analogy = 0
    tanh
    [hidden]
    tanh
    """
    assignment = load_assignment(write(tmp_path / "week3.ini", text))
    assert (assignment.name, assignment.rules.seed) == ("week3", 4)
    assert [(task.exercise.name, task.points, task.hidden) for task in assignment.tasks] == [
        ("skipgram", 6, 0.25),
        ("query_likelihood", 2, 0.25),
        ("tanh", 2, 1),
    ]


def test_the_seed_draws_the_inputs():
    exercise = load_assignment("backprop").tasks[0].exercise
    first, again, other = (repr(draw_cases.__wrapped__(exercise, seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to grade"),
        ("seed = 1", "not a settings file"),
        ("[pionts]\ntanh", r"\[pionts\] is unknown"),
        ("[points]\ntanhh", "no exercise named tanhh"),
        ("[points]\ntanh = 1,5", "tanh must be a number"),
        ("[points]\ntanh = nan", "tanh must be a number"),
        ("[points]\ntanh\n[hidden]\ntanh = 50", "from 0 to 1"),
        ("[points]\ntanh\n[hidden]\ntanh", "set hidden_seed"),
        ("[assignment]\nsed = 1", "has no sed"),
        ("[assignment]\nhidden_seed = x", ": hidden_seed must be a whole number"),
        ("[assignment]\nexercises = absent.py", "cannot run"),
        ("[model]\ntext = a.txt", "needs text, vocabulary"),
    ],
)
def test_bad_settings_name_their_fault(text, message, tmp_path):
    with pytest.raises((SettingsError, InputError), match=message):
        load_assignment(write(tmp_path / "hw.ini", text))


def test_hidden_tests_leak_nothing(tmp_path):
    spy = """
    seen = []
    def tanh_forward(x):
        seen.append(x.tolist())
        with open("log", "a+") as log:
            log.write(str(x.tolist()))
            log.seek(0)
            print(log.read())
        raise ValueError(seen[::-1])
    """
    reports = [
        check(tmp_path, "tanh sigmoid", solution("backprop", spy), f"hidden=0.5\nhidden_seed={n}")
        for n in (111, 222)
    ]
    first, second = (report.to_json() | {"execution_time": 0} for report in reports)
    assert first == second
    assert str(reports[0]) == str(reports[1])
    assert (reports[0].score, reports[0].max_score) == (2, 4)
    hidden = [test for test in first["tests"] if test["name"].endswith("(hidden)")]
    assert [(test["output"], test["visibility"]) for test in hidden] == [
        ("", "after_published")
    ] * 4


def test_an_instructors_own_exercises(tmp_path):
    write(tmp_path / "own.py", OWN)
    homework = settings(tmp_path, "", "exercises = own.py")
    starter = write_handout(homework, tmp_path / "out").read_text("utf-8")
    stubs = {}
    exec(starter, stubs)
    assert r"\max(x, 0)" in stubs["relu_forward"].__doc__
    assert "maximum" not in starter
    answer = write(tmp_path / "a.py", OWN.replace("dy * (x > 0)", "dy"))
    report = check_submission(homework, answer)
    assert failures(report) == {"relu_backward: dx": "no gate"}
    assert "the slope is 0" in feedback(report, "relu_backward")
    assert report.score == 2


def test_a_faulty_exercise_is_the_instructors_error(tmp_path):
    write(tmp_path / "own.py", OWN.replace("words[::-1]", "words[5]"))
    with pytest.raises(InputError, match="reverse fails on its own inputs"):
        load_assignment(settings(tmp_path, "", "exercises = own.py"))
    with pytest.raises(InputError, match="from among: dpath, dtext"):
        Exercise(write, print, backward=write, gradients="dx")


def test_a_class_is_graded(tmp_path):
    right = solution("backprop")
    wrong = right.replace("np.add.at(dW, ids, dy)", "dW[ids] += dy")
    folder = tmp_path / "class"
    files = {
        "Zoë.py": right,
        "=1+1.py": wrong,
        "007/work/hw.ipynb": notebook(wrong),
        "007/.ipynb_checkpoints/hw-checkpoint.ipynb": notebook(right),
        "MARCH1.py": "def embedding_forward(ids, W):\n    raise ValueError('\\x1b[2J\\ud800')",
        "b, c.pdf": "%PDF",
        "x" * 100 + ".ipynb": "{",
        ".DS_Store": "",
    }
    for name, text in files.items():
        write(folder / name, text)
    output = folder / "grades"
    output.mkdir()
    reports = grade_class(settings(tmp_path, "embedding"), folder, output, threads=2)
    with (output / "grades.csv").open(encoding="utf-8-sig", newline="") as table:
        heading, *rows = csv.reader(table)
    assert heading[1:] == ["score", "max_score", "embedding_forward: y", "embedding_backward: dW"]
    assert {row[0]: row[1] for row in rows} == {
        "Zoë": "2",
        "'=1+1": "1",
        "'007": "1",
        "'MARCH1": "0",
        "b, c": "0",
        "x" * 100: "0",
    }
    for name, report in reports.items():
        assert (output / "feedback" / f"{name}.txt").read_text("utf-8") == f"{report}\n"
        assert "\x1b" not in str(report)
        json.dumps(report.to_json(), allow_nan=False, ensure_ascii=False).encode()
    summary = (output / "summary.txt").read_text("utf-8")
    assert "2  embedding_backward: = for += on repeated ids" in summary
    with pytest.raises(OutputError, match="holds the submissions"):
        grade_class("backprop", folder, folder)


def test_a_link_to_someone_elses_work_is_not_followed(tmp_path):
    (tmp_path / "copier").mkdir()
    try:
        (tmp_path / "copier/a.py").symlink_to(write(tmp_path / "key.py", solution("backprop")))
    except OSError:
        pytest.skip("this user cannot make links")
    assert check_submission("backprop", tmp_path / "copier").score == 0
