"""Grading a class, from a folder or a download."""

import csv
import json
import os
import sys
import zipfile

import pytest

from scratchlm._support import writing as _writing
from scratchlm.course import grade_class
from scratchlm.course.grading.rehearsal import unreadable_python
from scratchlm.errors import OutputError, SettingsError
from tests.course.helpers import notebook, settings, solution, write, write_zip, zipped

RIGHT = "import numpy as np\ndef tanh_forward(x): return np.tanh(x), np.tanh(x)\n"
RIGHT += "def tanh_backward(dy, y): return dy * (1 - y**2)"
HALF = RIGHT.replace("y**2", "y")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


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
    tests = ["embedding_forward: y", "embedding_backward: dW"]
    assert heading == ["name", "score", "max_score", *tests, "id", "late", "status"]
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


def test_a_canvas_zip_becomes_a_gradebook_with_every_student_accounted_for(tmp_path):
    download = write_zip(
        tmp_path / "submissions.zip",
        {
            "leeann_11_501_hw.py": HALF,
            "leeann_11_502_hw-1.py": RIGHT,
            "leeann_11_503_report.pdf": "%PDF",
            "leeann_LATE_12_504_work.zip": zipped({"../w/hw.py": HALF, "../w/hw_old.py": RIGHT}),
            "=cmd_13_505_hw.zip": "not a zip",
            "guest_99_506_text.html": "<p>",
        },
    )
    gradebook = (
        'Student,ID,Quiz (1),hw (2)\r\n    Points Possible,,5.00,15.00\r\n"Lee, Ann",11,4,{}\r\n'
    )
    gradebook += '"Lee, Ann",12,"3",{}\r\n"=""cmd""",13,,{}\r\nAbsent,14,2,\r\n'
    (tmp_path / "book.csv").write_bytes(gradebook.format("", "", "").encode())
    output = tmp_path / "out"
    grades = grade_class(
        settings(tmp_path, "tanh"), download, output, gradebook=tmp_path / "book.csv"
    )

    assert (output / "gradebook.csv").read_bytes() == gradebook.format(15, 7.5, 0).encode()
    columns = ("name", "id", "score", "late", "status")
    assert [[row[column] for column in columns] for row in table(output / "grades.csv")] == [
        ["leeann", "11", "2", "no", "graded"],
        ["leeann", "12", "1", "yes", "graded"],
        ["'=cmd", "13", "0", "no", "unreadable"],
        ["guest", "99", "0", "no", "unreadable"],
    ]
    summary = (output / "summary.txt").read_text("utf-8")
    for part in (
        "=cmd (13): cannot read hw.zip: it is not a zip file",
        "guest (99): no code was found, only text.html",
        "not found in the gradebook (1):\n  guest (99)",
        "no submission, and unchanged (1):\n  Absent (14)",
    ):
        assert part in summary
    with zipfile.ZipFile(output / "feedback.zip") as feedback:
        assert len(feedback.namelist()) == 4
        assert (
            feedback.read("leeann_LATE_12_504_feedback.txt").decode() == f"{grades['leeann_12']}\n"
        )
    assert {path.name for path in tmp_path.iterdir()} == {
        "submissions.zip",
        "book.csv",
        "hw.ini",
        "out",
    }


def test_a_table_that_is_open_elsewhere_costs_no_marks(tmp_path, monkeypatch):
    write(tmp_path / "class/ada.py", RIGHT)
    replace = _writing.Path.replace

    def refuse(path, target):
        if target.name == "grades.csv":
            raise PermissionError(13, "Permission denied")
        return replace(path, target)

    monkeypatch.setattr(_writing.Path, "replace", refuse)
    with pytest.raises(OutputError, match="it is saved as"):
        grade_class(settings(tmp_path, "tanh"), tmp_path / "class", tmp_path / "out")
    (rescued,) = (tmp_path / "out").glob("rescued-*grades.csv")
    assert table(rescued)[0]["score"] == "2"
    assert (tmp_path / "out/feedback/ada.txt").exists()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("seconds = 0.1", "the reference solution loses marks .* time limit"),
        ("packages = not-installed-here", "allows not-installed-here, .* pip install"),
    ],
)
def test_a_reference_that_fails_stops_the_grading(rules, message, tmp_path, monkeypatch):
    slow = RIGHT.replace("return dy", "\n    while True: pass\n    return dy")
    monkeypatch.setattr("scratchlm.course.grading.rehearsal.model_solution", lambda name: slow)
    write(tmp_path / "class/ada.py", RIGHT)
    with pytest.raises(SettingsError, match=message):
        grade_class(settings(tmp_path, "tanh", rules), tmp_path / "class", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")
def test_another_user_gives_the_same_marks_or_a_message(tmp_path):
    write(tmp_path / "class/ada.py", f"import graphlib\n{RIGHT} * bool(graphlib)")
    arguments = settings(tmp_path, "tanh"), tmp_path / "class", tmp_path / "out"
    if unreadable_python("nobody"):
        with pytest.raises(SettingsError, match="nobody cannot read this Python"):
            grade_class(*arguments, user="nobody")
    else:
        assert grade_class(*arguments, user="nobody")["ada"].score == 2
