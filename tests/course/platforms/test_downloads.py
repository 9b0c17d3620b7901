"""Telling whose file is whose."""

from contextlib import ExitStack

import pytest

from scratchlm.course.platforms.downloads import by_name, find_submissions
from tests.course.helpers import write, write_zip

METADATA = """---
submission_7:
  :submitters:
  - :name: 'Ann O''Neil: the first'
    :sid: '007'
    :email: ann@example.edu
  - :email: zoe@example.edu
    :name: "Zo\\xEB"
    :sid:
  :created_at: 2027-03-01 17:00:00.861687000 Z
  :results:
    tests:
    - name: not a student
  :history:
  - :submitters:
    - :name: An earlier partner
"""
LAYOUTS = [
    (
        [
            "leeann_11_501_hw.py",
            "leeann_11_502_hw-1.py",
            "leeann_11_503_model.npz",
            "van_dykejo_LATE_12_504_part_1_2_a.py",
            "LATE_anon_a1B2c_505_hw.py",
            "ngöbo_13_text.html",
        ],
        {
            "leeann": ("11", False, ["hw.py", "model.npz", "older/501/hw.py"]),
            "van_dykejo": ("12", True, ["part_1_2_a.py"]),
            "anon_a1B2c": ("anon_a1B2c", True, ["hw.py"]),
            "ngöbo": ("13", False, ["ngöbo_13_text.html"]),
        },
    ),
    (
        [
            "Ann Lee_31_assignsubmission_file_/src/hw.py",
            "Ann Lee_31_assignsubmission_onlinetext/onlinetext.html",
            "Ann Lee_32_assignsubmission_file/hw_1_2_b.py",
            "Bo_33_assignsubmission_file_hw.py",
            "Default group_assignsubmission_file/hw.py",
        ],
        {
            "Ann Lee_31": ("31", None, ["onlinetext.html", "src/hw.py"]),
            "Ann Lee_32": ("32", None, ["hw_1_2_b.py"]),
            "Bo": ("33", None, ["hw.py"]),
            "Default group": ("", None, ["hw.py"]),
        },
    ),
    (
        ["submission_7/hw.py", "submission_8/hw.py", "submission_metadata.yml"],
        {
            "Ann O'Neil: the first": ("007", None, ["hw.py"]),
            "Zoë": ("7", None, ["hw.py"]),
            "submission_8": ("8", None, ["hw.py"]),
        },
    ),
]


def found(source):
    with ExitStack() as stack:
        return {
            key: (s.id, s.late, sorted(file.name for file in s.files))
            for key, s in by_name(find_submissions(source, stack)).items()
        }


@pytest.mark.parametrize("wrapper", ["", "export/week 3/"])
@pytest.mark.parametrize(("names", "expected"), LAYOUTS, ids=["canvas", "moodle", "gradescope"])
def test_a_download_is_read_as_a_zip_or_a_folder(names, expected, wrapper, tmp_path):
    files = {wrapper + name: METADATA for name in names} | {"__MACOSX/._a": "", ".DS_Store": ""}
    for name, text in files.items():
        write(tmp_path / "class" / name, text)
    assert found(tmp_path / "class") == found(write_zip(tmp_path / "a.zip", files)) == expected


def test_a_plain_folder_has_a_file_or_a_folder_for_each_student(tmp_path):
    names = ["ada.py.txt", "ada.arpa.gz", "b.c/d/hw.py", "hw_2025_3_cy.py", "hw_2025_3_di.py"]
    for name in names:
        write(tmp_path / "class" / name, "")
    expected = {
        "ada": ("", None, ["ada.arpa.gz", "ada.py.txt"]),
        "b.c": ("", None, ["d/hw.py"]),
        "hw_2025_3_cy": ("", None, ["hw_2025_3_cy.py"]),
        "hw_2025_3_di": ("", None, ["hw_2025_3_di.py"]),
    }
    assert found(write_zip(tmp_path / "a.zip", {f"class/{n}": "" for n in names})) == expected
    (tmp_path / "class/empty").mkdir()
    assert found(tmp_path / "class") == expected | {"empty": ("", None, [])}
    assert found(tmp_path / "class/b.c") == {"d": ("", None, ["hw.py"])}


@pytest.mark.parametrize(
    ("names", "roster", "owners"),
    [
        (["1_501_9001_a.py", "team_2_502_9002_a.py", "2027_503_9003_a.py"], {}, "501 502 503"),
        (["ann_11_501_2027_a.py", "bo_12_502_a.py"], {}, "11 12"),
        (["ann_11_501_123_a.py", "ann_11_502_b.py"], {}, "11"),
        (["team_2_LATE_502_9002_1_a.py"], {"2": "Team"}, "502"),
        (["leeann_11_501_2027_a.py"], {"11": "Lee, Ann", "501": "Bo"}, "11"),
        (["team_2_502_9002_a.py"], {"502": "Bo"}, "502"),
        (["team_2_502_9002_a.py"], {"2": "Ann", "502": "Bo"}, "2?"),
    ],
)
def test_digits_in_canvass_names(names, roster, owners, tmp_path):
    download = write_zip(tmp_path / "a.zip", dict.fromkeys(names, ""))
    with ExitStack() as stack:
        students = find_submissions(download, stack, roster=roster)
    assert [student.id + "?" * bool(student.doubt) for student in students] == owners.split()


def test_gradescope_says_when_a_group_handed_in(tmp_path):
    files = {"submission_7/hw.py": "", "submission_metadata.yml": METADATA}
    with ExitStack() as stack:
        students = find_submissions(write_zip(tmp_path / "a.zip", files), stack)
    assert [student.submitted for student in students] == ["2027-03-01 17:00:00+00:00"] * 2
