"""The bundle, unpacked and run under another root. `setup.sh` downloads, so is only parsed."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import scratchlm
from scratchlm.course import write_bundle
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.platforms import bundle as gradescope
from scratchlm.course.sandbox.packages import LIBRARY_REQUIREMENTS
from scratchlm.course.sandbox.process import DeadlinePassed
from scratchlm.course.sandbox.sandbox import Sandbox
from scratchlm.errors import OutputError, ScratchlmWarning, SettingsError
from scratchlm.ngram import train_ngram
from tests.course.helpers import settings, solution, write

TOP_LEVEL = {
    *("score", "execution_time", "output", "output_format", "test_output_format"),
    *("test_name_format", "visibility", "stdout_visibility", "extra_data", "tests", "leaderboard"),
}
IN_A_TEST = {"name", "score", "max_score", "status", "output", "output_format", "visibility"}


def unpack(assignment, root, **options):
    write_bundle(assignment, root / "bundle.zip", **options)
    with zipfile.ZipFile(root / "bundle.zip") as bundle:
        bundle.extractall(root / "source")
        return {entry.filename: entry.external_attr >> 16 for entry in bundle.infolist()}


@pytest.mark.skipif(os.name != "posix" or not shutil.which("bash"), reason="needs Bash")
def test_the_bundle_grades_a_submission(tmp_path):
    homework = settings(tmp_path, "tanh sigmoid", "hidden = 0.5\nhidden_seed = 123")
    modes = unpack(homework, tmp_path)
    assert modes["setup.sh"] & modes["run_autograder"] & 0o111
    subprocess.run(["bash", "-n", tmp_path / "source/setup.sh"], check=True)
    script = f'#!/bin/sh\n{shlex.quote(sys.executable)} -X importtime "$@" 2>../imports.txt'
    python = write(tmp_path / "venv/bin/python", script)
    python.chmod(0o755)
    code = "import os\ndef tanh_backward(dy, cache):\n    raise ValueError(f'uid {os.getuid()}.')"
    write(tmp_path / "submission/hw.py", solution("backprop", code))
    environment = {**os.environ, "AUTOGRADER_ROOT": str(tmp_path)}
    subprocess.run(["bash", tmp_path / "source/run_autograder"], env=environment, check=True)

    results = json.loads((tmp_path / "results/results.json").read_text())
    assert results.keys() <= TOP_LEVEL
    assert all(test.keys() == IN_A_TEST for test in results["tests"])
    assert results["score"] == sum(test["score"] for test in results["tests"]) == 3
    assert "uid " in results["tests"][1]["output"]
    assert "uid 0." not in results["tests"][1]["output"]
    imported = set((tmp_path / "imports.txt").read_text().split())
    installed = re.findall(r"^\w+", (tmp_path / "source/requirements.txt").read_text(), re.M)
    assert {"numpy"} <= imported & {"numpy", *LIBRARY_REQUIREMENTS} <= {*installed}
    for folder in ("source", "results"):
        assert (tmp_path / folder).stat().st_mode & 0o077 == 0


def run(root):
    write(root / "submission/hw.py", solution("backprop").replace("y**2", "y"))
    (root / "results").mkdir(exist_ok=True)
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(gradescope, "rehearse", lambda *_: None)
        warnings.simplefilter("ignore", ScratchlmWarning)  # Only Linux confines the code.
        gradescope.run_autograder(root)
    return json.loads((root / "results/results.json").read_text())


def test_a_run_ends_at_its_deadline_with_its_marks_so_far(tmp_path, monkeypatch):
    unpack(settings(tmp_path, "tanh sigmoid nll", "deadline = 1000"), tmp_path)
    call = Sandbox.call

    def stalling(self, name, arguments, **options):
        if name == "sigmoid_forward":
            raise DeadlinePassed
        return call(self, name, arguments, **options)

    monkeypatch.setattr(Sandbox, "call", stalling)
    saved = run(tmp_path)
    assert (saved["score"], len(saved["tests"])) == (1, 6)
    assert "stopped at its deadline of 1000 s" in saved["output"]
    assert saved["tests"][-1]["output"].startswith("Not run")


def test_hidden_points_are_in_no_total_until_the_grades_are_published(tmp_path):
    unpack(settings(tmp_path, "tanh", "hidden = 0.5\nvisibility = hidden"), tmp_path)
    results, points = run(tmp_path), Counter()
    for test in results["tests"]:
        points[test["visibility"]] += test["score"]
    assert points == {"visible": 0.5, "hidden": 0, "after_published": 0.5}
    assert results["score"] == 1


@pytest.mark.parametrize(
    ("policy", "own_due", "score"),
    [
        ("penalty = 0.5", "01", 0.5),
        ("penalty = 0.5", "03", 1),
        ("per_day = 0.1\ndue = 2027-02-28 17:00 -08:00", "01", 0.8),
        ("penalty = 0.5\n[extensions]\nada@example.edu", "01", 1),
    ],
)
def test_the_bundle_applies_the_late_policy(policy, own_due, score, tmp_path):
    unpack(settings(tmp_path, "tanh", more=f"[late]\n{policy}"), tmp_path)
    time = "2027-03-{}T12:00:00.000000-08:00".format
    user = {"name": "Ada", "email": "ada@example.edu", "assignment": {"due_date": time(own_due)}}
    details = {"created_at": time("02"), "assignment": {"due_date": time("01")}, "users": [user]}
    write(tmp_path / "submission_metadata.json", json.dumps(details))
    assert run(tmp_path)["score"] == score


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("python = 3.12", "cannot install Python 3.12: set python to 3.10 or 3.11"),
        ("[late]\ndue = 2027-03-01", "with its time zone"),
    ],
)
def test_a_bundle_that_would_fail_on_gradescope_is_refused(rules, message, tmp_path):
    with pytest.raises(SettingsError, match=message):
        write_bundle(settings(tmp_path, "tanh", rules), tmp_path / "a.zip")
    assert not (tmp_path / "a.zip").exists()


def test_the_bundle_installs_what_the_settings_allow(tmp_path):
    unpack(settings(tmp_path, "tanh", "packages = scipy, tqdm >= 4.60\npython = 3.11"), tmp_path)
    required = (tmp_path / "source/requirements.txt").read_text().split()
    assert required[-2:] == ["scipy", "tqdm>=4.60"]
    setup = (tmp_path / "source/setup.sh").read_text()
    assert "python3.11-venv" in setup
    assert "if false; then" in setup
    bundled = load_assignment(tmp_path / "source/assignment/settings.ini")
    assert bundled.name == "hw"
    assert bundled.rules.hidden_seed == int((tmp_path / "hw.secret-seed").read_text())


def test_the_bundle_carries_the_files_that_the_settings_name(tmp_path):
    model = train_ngram("café au lait", 1, "add-k")
    (tmp_path / "private").mkdir()
    model.save(tmp_path / "private/base.npz")
    (tmp_path / "private/text.txt").write_text("café\n", encoding="cp1252")
    text = "[model]\ntext = ../private/text.txt\nvocabulary = ../private/base.npz\n"
    homework = write(tmp_path / "course/hw.ini", f"{text}full_marks = 2\nno_marks = 9")
    with pytest.raises(OutputError, match="would be lost"):
        write_bundle(homework, next((tmp_path / "private").iterdir()), encoding="cp1252")
    unpack(homework, tmp_path, encoding="cp1252")
    shutil.rmtree(tmp_path / "private")
    bundled = load_assignment(tmp_path / "source/assignment/settings.ini")
    assert model.vocabulary.decode(bundled.model.corpus.ids) == "café\n"

    setup = configparser.ConfigParser()
    setup.read(Path(scratchlm.__file__).parents[1] / "setup.cfg")
    if setup.has_section("options"):
        bundled = (tmp_path / "source/requirements.txt").read_text().split()
        required = setup["options"]["install_requires"].strip().splitlines()
        assert sorted(bundled) == sorted(line for line in required if "darwin" not in line)
