"""`scratchlm course`."""

import json
import os
import zipfile

import pytest

from tests.course.helpers import settings, solution, write


def test_list(cli):
    assert list(cli("course", "list", "--json").json()) == [
        "ngram",
        "backprop",
        "training",
        "vectors",
        "transformer",
        "posttraining",
    ]
    assert "lstm_cell" in cli("course", "list").out


def test_init_writes_a_starter_and_never_overwrites_work(cli, tmp_path):
    assert cli("course", "init", "backprop", tmp_path / "hw").status == 0
    starter = (tmp_path / "hw/backprop.py").read_text("utf-8")
    for part in ("def lstm_cell_backward(dh_next, dc_next, cache):", "y = x Wᵀ + b", "(out, in)"):
        assert part in starter
    write(tmp_path / "hw/backprop.py", "my work")
    assert "exists" in cli("course", "init", "backprop", tmp_path / "hw").error()
    assert (tmp_path / "hw/backprop.py").read_text() == "my work"
    assert cli("course", "init", "backprop", tmp_path / "hw", "--notebook").status == 0
    assert json.loads((tmp_path / "hw/backprop.ipynb").read_bytes())["nbformat"] == 4


def test_check_prints_feedback_or_results(cli, tmp_path):
    answer = write(
        tmp_path / "a.py", solution("vectors").replace("word in query", "word in {*query}")
    )
    text = cli("course", "check", "vectors", answer).out
    assert "Mistake: repeats ignored" in text
    assert text.endswith("Score: 5 of 6\n")
    results = cli("course", "check", "vectors", answer, "--json").json()
    assert results["score"] == 5
    assert results["tests"][-1]["name"] == "query_likelihood: scores"


@pytest.mark.parametrize("arguments", [["check", "transformer", "a.py"], ["list"]])
def test_nothing_is_compiled(arguments, process, tmp_path):
    write(tmp_path / "a.py", "")
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    outcome = process("course", *arguments, cwd=tmp_path, env=environment)
    assert outcome.status == 0
    assert "numpy" in outcome.err
    assert "numba" not in outcome.err
    assert "scipy" not in outcome.err


def test_a_first_report_is_short_and_only_gives_the_details(cli, tmp_path):
    code = solution("backprop").replace("    return ", "    return None and ")
    answer = write(tmp_path / "a.py", code)
    assert len(cli("course", "check", "backprop", answer).out.splitlines()) <= 70
    answer = write(answer, solution("backprop").replace("y**2", "y"))
    text = cli("course", "check", "backprop", answer, "--only", "tanh_backward").out
    assert "expected dx = " in text
    assert "The grader has Python 3.10" in text
    assert text.endswith("Score: 0 of 1\n")


def test_run_prints_losses_and_samples(cli, tmp_path):
    answer = write(tmp_path / "a.py", solution("training"))
    lines = cli(
        "course", "run", settings(tmp_path, "sgd_step"), answer, "--steps", 2
    ).out.splitlines()
    assert lines[0].startswith("step: 1   loss: ")
    assert lines[2].startswith("temperature: 0.3   sample: ")


def test_grade_and_gradescope(cli, tmp_path):
    homework = settings(tmp_path, "tanh")
    write(tmp_path / "class/ada.py", solution("backprop").replace("y**2", "y"))
    options = ["-o", tmp_path / "out", "--json", "--unconfined"]
    graded = cli("course", "grade", homework, tmp_path / "class", *options)
    assert graded.json()["scores"] == {"ada": 1}
    assert graded.json()["mistakes"] == [
        {"students": 1, "function": "tanh_backward", "mistake": "missing square"}
    ]
    assert cli("course", "gradescope", homework, "-o", tmp_path / "a.zip").status == 0
    with zipfile.ZipFile(tmp_path / "a.zip") as bundle:
        assert "scratchlm/course/assignments/solutions/backprop.txt" in bundle.namelist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "backprob", "a.pdf"], "the assignments are ngram, backprop"),
        (["check", "ngram", "absent.py"], "no such file"),
        (["check", "ngram", "a.pdf"], "takes .py, .ipynb"),
        (["init", "ngram", "a.pdf"], "cannot make the folder"),
        (["check", "ngram", "empty", "--only", "perplexty"], "did you mean perplexity?"),
        (["run", "ngram", "empty"], "no code was found"),
        (["run", "ngram", "empty", "--text", "a.pdf"], "too short to train on"),
        (["grade", "ngram", "absent"], "not a folder"),
        (["grade", "ngram", "a.pdf"], "not a zip file"),
        (["grade", "ngram", "empty", "--gradebook", "a.pdf"], "neither Canvas's columns"),
        (["grade", "ngram", "empty"], "is empty"),
        (["grade", "ngram", ".", "--threads", "0"], "at least 1"),
        (["grade", "ngram", ".", "--replace"], "--replace is for a gradebook"),
        (["gradescope", "ngram", "-o", "absent/a.zip"], "cannot write"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.pdf", "")
    (tmp_path / "empty").mkdir()
    unconfined = ["--unconfined"] * (arguments[0] == "grade")
    assert message in cli("course", *arguments, *unconfined).error()
