"""Grading a class, from a folder or a download."""

import csv
import json
import os
import sys
import textwrap
import zipfile
from functools import partial
from pathlib import Path

import pytest

from scratchlm import course
from scratchlm._support import writing as _writing
from scratchlm.course.assignments.loading import load_assignment
from scratchlm.course.grading.rehearsal import unreadable_python
from scratchlm.errors import InputError, OutputError, SettingsError
from tests.course.grading.test_secret_inputs import table_for_tanh
from tests.course.helpers import notebook, settings, solution, write, write_zip, zipped

RIGHT = "import numpy as np\ndef tanh_forward(x): return np.tanh(x), np.tanh(x)\n"
RIGHT += "def tanh_backward(dy, y): return dy * (1 - y**2)"
HALF = RIGHT.replace("y**2", "y")
CANVAS = "Student,ID,hw (2)\nPoints Possible,,10\nAnn,11,{}\nBo,12,{}\nCy,13,{}\n"

grade_class = partial(course.grade_class, unconfined=True)


@pytest.fixture
def no_rehearsal(monkeypatch):
    monkeypatch.setattr("scratchlm.course.platforms.classroom.rehearse", lambda *_: None)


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
            "leeann_LATE_12_504_work.zip": zipped({"../w/hw.py": HALF, "../w/notes.py": "x = 1"}),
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
        "hw.secret-seed",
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


@pytest.mark.usefixtures("no_rehearsal")
def test_a_regrade_updates_its_students_and_keeps_the_others(tmp_path):
    homework, output = settings(tmp_path, "tanh"), tmp_path / "out"

    def grade(files, *marks, **options):
        book = write(tmp_path / "book.csv", CANVAS.format(*marks))
        download = write_zip(tmp_path / "class.zip", files)
        grade_class(homework, download, output, gradebook=book, **options)
        return [row["hw (2)"] for row in table(output / "gradebook.csv")[1:]]

    files = {"ann_11_1_hw.py": HALF, "bo_12_2_hw.py": HALF, "cy_13_3_hw.py": "?"}
    assert grade(files, "", "", 9.5) == ["5", "5", "9.5"]
    for name in ("ann", "bo"):
        write(output / f"feedback/{name}.txt", "See me.")
    for _ in range(2):  # The same export still has the mark that we replaced.
        assert grade({"ann_11_4_hw.py": RIGHT}, "5.00", "5.00", 9.5) == ["10", "5.00", "9.5"]
    assert [row["score"] for row in table(output / "grades.csv")] == ["2", "1", "0"]
    assert [[*row.values()][:6] for row in table(output / "changes.csv")] == [
        ["Ann", "11", "hw (2)", "5.00", "10", "changed"],
        ["Cy", "13", "hw (2)", "9.5", "0", "kept"],
    ]
    assert (output / "feedback/ann.txt").read_text().endswith("Score: 2 of 2\n")
    for path in ("feedback/bo.txt", "earlier-1/feedback/ann.txt"):
        assert (output / path).read_text() == "See me."
    # In a new export, Ann's 5 was typed in again. Bo's file is named by the instructor.
    assert grade({"12.py": RIGHT}, 5, 7, 9.5, replace=True) == ["5", "10", "9.5"]
    assert [row["name"] for row in table(output / "grades.csv")] == ["ann", "bo", "cy"]


@pytest.mark.usefixtures("no_rehearsal")
def test_no_file_of_another_assignment_stays_or_is_lost(tmp_path):
    output = tmp_path / "out"
    book = write(tmp_path / "book.csv", CANVAS.format("", "", ""))
    grade_class(
        settings(tmp_path, "tanh"),
        write_zip(tmp_path / "a.zip", {"11.py": ""}),
        output,
        gradebook=book,
    )
    before = {path.relative_to(output): path.read_bytes() for path in output.rglob("*.*")}
    grades = grade_class(
        settings(tmp_path, "nll"), write_zip(tmp_path / "a.zip", {"bo.py": ""}), output
    )
    assert list(grades) == ["bo"]
    assert [path.name for path in (output / "feedback").iterdir()] == ["bo.txt"]
    assert not (output / "gradebook.csv").exists()
    del before[Path("record.json")]
    assert {name: (grades.earlier_files / name).read_bytes() for name in before} == before
    write(output / "record.json", "[")
    with pytest.raises(InputError, match="json is damaged"):
        grade_class(settings(tmp_path, "nll"), tmp_path / "a.zip", output)


@pytest.mark.usefixtures("no_rehearsal")
def test_a_saved_record_is_carried_on(tmp_path):
    saved = Path(__file__).parents[2] / "saved/grades-record.json"
    write(tmp_path / "out/record.json", saved.read_text("utf-8"))
    book = write(tmp_path / "book.csv", CANVAS.format(5, "", ""))
    download = write_zip(tmp_path / "a.zip", {"bo_12_2_hw.py": RIGHT})
    grades = grade_class(settings(tmp_path, "tanh"), download, tmp_path / "out", gradebook=book)
    assert {name: report.score for name, report in grades.items()} == {"ann": 1, "bo": 2}
    assert "missing square" in (tmp_path / "out/feedback/ann.txt").read_text("utf-8")


@pytest.mark.usefixtures("no_rehearsal")
def test_a_team_is_graded_once_and_each_member_has_their_own_lateness(tmp_path):
    late = "[late]\npenalty = 0.25\n[extensions]\nOlga Ivanova\nNobody Here"
    rows = "Identifier,Full name,Status,Group,Grade,Maximum Grade,Feedback comments\n"
    rows += "Participant 5,Al Smith,Submitted - 1 hour late,C,{},100,{}\n"
    rows += "Participant 6,Olga Ivanova,Submitted - 1 hour late,C,{},100,{}\n"
    book = write(tmp_path / "book.csv", rows.format(*[""] * 4))
    download = write_zip(tmp_path / "a.zip", {"C_6_assignsubmission_file/hw.py": RIGHT})
    output = tmp_path / "out"
    grades = grade_class(settings(tmp_path, "tanh", more=late), download, output, gradebook=book)
    comments = "Autograder: 1.5 of 2. Late: 25% was taken off.", "Autograder: 2 of 2."
    expected = rows.format(75, comments[0], 100, comments[1])
    assert (output / "gradebook.csv").read_text("utf-8") == expected
    marks = [(row["score"], row["late"], row["penalty"]) for row in table(output / "grades.csv")]
    assert marks == [("1.5", "yes", "0.25"), ("2", "no", "0")]
    assert "Extensions that match no submission (1):\n  Nobody Here" in str(grades)
    assert all("/" in row["second"] for row in table(output / "similarity.csv"))


@pytest.mark.usefixtures("no_rehearsal")
def test_the_later_upload_wins_and_a_table_of_visible_answers_earns_nothing(tmp_path):
    homework = settings(tmp_path, "tanh")
    files = {"ann_11_1_hw.py": HALF, "ann_11_2_final.py": RIGHT}
    files["bo_12_3_hw.py"] = textwrap.dedent(table_for_tanh(load_assignment(homework)))
    grades = grade_class(homework, write_zip(tmp_path / "a.zip", files), tmp_path / "out")
    assert [(r.score, r.status) for r in grades.values()] == [(2, "graded"), (0, "graded")]


def test_nothing_is_graded_where_code_cannot_be_confined(tmp_path, monkeypatch):
    monkeypatch.setattr("scratchlm.course.sandbox.inside.landlock.version", lambda: 0)
    write(tmp_path / "class/ada.py", RIGHT)
    arguments = settings(tmp_path, "tanh"), tmp_path / "class", tmp_path / "out"
    with pytest.raises(SettingsError, match=r"cannot confine .* unconfined=True"):
        course.grade_class(*arguments)
    assert {path.name for path in tmp_path.iterdir()} == {"class", "hw.ini"}
    assert course.grade_class(*arguments, unconfined=True)["ada"].score == 2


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
