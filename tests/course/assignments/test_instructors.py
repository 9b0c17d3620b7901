"""Settings files, hidden tests, an instructor's own exercises, and the self-check."""

import re

import numpy as np
import pytest

from scratchlm.course import Exercise, check_submission, write_handout
from scratchlm.course.assignments.cases import draw_cases
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.sandbox.inside import wire
from scratchlm.errors import InputError, ScratchlmWarning, SettingsError
from tests.course.helpers import (
    check,
    failures,
    feedback,
    settings,
    solution,
    told,
    verdicts,
    write,
)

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
    Exercise(reverse, lambda rng, size: rng.permutation([*"abcdefgh"])[:size].tolist()),
]
'''


def test_settings_pick_exercises_points_and_hidden_shares(tmp_path):
    text = """
    # Week 3
    [assignment]
    Seed = 4            ; any number
    hidden = 0.25
    hidden_seed = 99182
    [Points]
    Vectors = "12"
    ANALOGY = 0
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
        ("[points]\ntanh\n[late]\npenalty = 10", "penalty must be at most 1"),
        ("[assignment]\nsed = 1", "has no sed"),
        ("[assignment]\nhidden_seed = x", ": hidden_seed must be a whole number"),
        ("[assignment]\nexercises = absent.py", "cannot run"),
        ("[assignment]\npackages = scipy; tqdm", "packages cannot hold 'scipy;'"),
        ("[assignment]\npackages = torch", "torch is in packages, but is banned"),
        ("[assignment]\npython = 3.9", "python must be a version"),
        ("[assignment]\nname = ../hw", "name must be usable"),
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


DROPOUT = """
from scratchlm.course import Exercise

def dropout_forward(x, p, rng):
    mask = (rng.random(x.shape) >= p) / (1 - p)
    return x * mask, mask

def dropout_backward(dy, mask):
    return dy * mask

def unscaled(x, p, rng):
    mask = rng.random(x.shape) >= p
    return x * mask, mask

EXERCISES = [
    Exercise(
        dropout_forward, lambda rng, size: (rng.normal(size=(size, 3)), 0.25, rng), returns="y",
        backward=dropout_backward, gradients="dx", mistakes={"not scaled: divide.": unscaled},
        sizes=[1, 2, 9, 9],
    )
]
"""


def test_an_exercise_may_take_a_random_generator(tmp_path):
    key = write(tmp_path / "own.py", DROPOUT)
    homework = settings(tmp_path, "", "exercises = own.py\nhidden_seed = 918273645")
    assert check_submission(homework, key).score == 2
    (task,) = load_assignment(homework).tasks
    secret = wire.dumps(draw_cases(task.exercise, 918273645))
    assert len(set(re.findall(rb'"generator": (\d+)', secret))) == 4
    assert b"918273645" not in secret

    write_handout(homework, tmp_path, self_check=True)
    wrong = write(tmp_path / "a.py", DROPOUT.replace(" / (1 - p)", ""))
    report = check_submission(tmp_path / "hw-check.json", wrong)
    assert failures(report) == {"dropout_forward: y": "not scaled"}
    assert "rng = np.random.default_rng(" in feedback(report, "dropout_forward")


def test_a_self_check_blames_a_gradient_on_the_forward_pass_too(tmp_path):
    write_handout(settings(tmp_path, "layer_norm"), tmp_path, self_check=True)
    code = solution("transformer").replace("(centered**2).mean(", "x.var(ddof=1, ")
    report = check_submission(tmp_path / "hw-check.json", write(tmp_path / "a.py", code))
    assert [*failures(report).values()] == ["unbiased variance"] * 2
    assert "of layer_norm_forward reaches" in feedback(report, "layer_norm_backward: dx")


def test_a_faulty_exercise_is_the_instructors_error(tmp_path):
    write(tmp_path / "own.py", OWN.replace("words[::-1]", "words[5]"))
    with pytest.raises(InputError, match="reverse fails on its own inputs"):
        load_assignment(settings(tmp_path, "", "exercises = own.py"))
    with pytest.raises(InputError, match="from among: dpath, dtext"):
        Exercise(write, print, backward=write, gradients="dx")


def test_a_starter_keeps_default_arguments(tmp_path):
    parameters = "words, step=-1, *, big=np.inf, kind=np.float64, end=('.',), f=lambda: 0"
    write(tmp_path / "own.py", OWN.replace("reverse(words)", f"reverse({parameters})"))
    starter = write_handout(settings(tmp_path, "reverse", "exercises = own.py"), tmp_path)
    assert (
        "def reverse(words, step=-1, *, big=float(\"inf\"), kind=np.float64, end=('.',), f=None):"
        in starter.read_text("utf-8")
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dy * (x > 0)", "dy * (x > 0) * 1.01", "relu_backward fails a gradient check: its dx"),
        ("dy * (x > 0)", "dy * (x > 0) * (len(x) != 5)", "fails a gradient check"),
        ("words[::-1]", "[1]", "a constant answer would pass reverse"),
    ],
)
def test_a_key_that_would_misjudge_is_refused(old, new, message, tmp_path):
    write(tmp_path / "own.py", OWN.replace(old, new))
    with pytest.raises(SettingsError, match=message):
        load_assignment(settings(tmp_path, "", "exercises = own.py"))


def test_a_kink_or_a_declared_approximation_passes_the_gradient_check(tmp_path):
    homework = settings(tmp_path, "relu", "exercises = own.py")
    write(tmp_path / "own.py", OWN.replace("3)),)", "3)).round(),)"))
    assert load_assignment(homework).functions == ["relu_forward", "relu_backward"]
    key = OWN.replace("dy * (x > 0)", "dy").replace('"dx",', '"dx", check_gradients=False,')
    write(tmp_path / "own.py", key)
    with pytest.warns(ScratchlmWarning, match="no input of relu detects the mistake 'no gate'"):
        load_assignment(homework)


def test_tolerances_are_relative_and_can_be_set():
    def product(x):
        return float(np.prod(x))

    def credit(answer, **tolerances):
        exercise = Exercise(product, lambda rng, n: rng.uniform(0.001, 0.02, n + 3), **tolerances)
        return not told(verdicts(exercise, {"product": answer}), "product")

    assert credit(lambda x: np.exp(np.log(x).sum()))
    assert not credit(lambda x: 0.0)
    assert not credit(lambda x: 1.001 * product(x))
    assert credit(lambda x: 1.001 * product(x), rtol=0.01)
    assert credit(lambda x: 0.0, atol=1e-6)


def test_a_self_check_marks_as_the_visible_tests_do_and_holds_no_secret(tmp_path):
    write(tmp_path / "own.py", OWN)
    rules = "exercises = own.py\nhidden = 0.5\nhidden_seed = 918273645\npython = 3.12"
    homework = settings(
        tmp_path, "relu reverse tanh sigmoid", rules, "[hidden]\nsigmoid\n[extensions]\nAda"
    )
    starter = write_handout(homework, tmp_path / "out", notebook=True, self_check=True)
    assert "check_submission('hw-check.json', 'hw.ipynb')" in starter.read_text("utf-8")
    tests = tmp_path / "out/hw-check.json"
    for secret in ("918273645", "maximum", "own.py", "sigmoid_forward", 'Ada"'):
        assert secret not in tests.read_text("utf-8")

    wrong = (
        OWN.replace("dy * (x > 0)", "dy")
        + "def tanh_forward(x): return np.sinh(x) / np.cosh(x), (x, np.tanh(x))"
    )
    answer = write(tmp_path / "a.py", solution("backprop", wrong))
    graded = check_submission(homework, answer)
    (tmp_path / "own.py").unlink()
    at_home = check_submission(tests, answer)
    assert at_home.tests == [test for test in graded.tests if test.visibility == "visible"]
    assert failures(at_home) == {"relu_backward: dx": "no gate", "tanh_forward: y": "unstable tanh"}
    assert "The grader has Python 3.12." in str(at_home)
    tests.write_bytes(tests.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a self-check, or is damaged"):
        load_assignment(tests)


def test_a_released_self_check_opens(saved, tmp_path):
    answer = write(tmp_path / "a.py", solution("backprop").replace("y**2", "y"))
    report = check_submission(saved / "tanh-check.json", answer)
    assert failures(report) == {"tanh_backward: dx": "missing square"}


def test_a_link_to_someone_elses_work_is_not_followed(tmp_path):
    (tmp_path / "copier").mkdir()
    try:
        (tmp_path / "copier/a.py").symlink_to(write(tmp_path / "key.py", solution("backprop")))
    except OSError:
        pytest.skip("this user cannot make links")
    assert check_submission("backprop", tmp_path / "copier").score == 0
