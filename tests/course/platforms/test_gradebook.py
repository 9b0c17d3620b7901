"""A gradebook gets its marks, and not one other byte changes."""

import pytest

from scratchlm.course.grading.report import Mark, Report
from scratchlm.course.platforms.downloads import Submission
from scratchlm.course.platforms.gradebook import Gradebook
from scratchlm.errors import InputError

TWO_OF_THREE = Report([Mark("f: y", 2, 2, True), Mark("g: y", 0, 1, False)])
CANVAS = (
    "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7),Week 3 (8),Final Score\n"
    ",,,,,Manual Posting,,\n"
    "    Points Possible,,,,,5.00,10.00,(read only)\n"
    '"Lee, Zoë",11,007,zoe,"A\nand ""B""",4.50,{},\n'
    "Bo,12,11,bo,A,,EX,\n"
    "Cy,13,009,cy,A,,1.00,"
)
MOODLE = (
    '\ufeffIdentifier,"Full name",Status,Grade,"Maximum Grade","Grade can be changed",'
    '"Feedback comments"\r\n'
    '"Participant 11","Zoë Lee","Submitted for grading - 2 hours late",{},30.00,Yes,{}\r\n'
    '"Participant 12",Bo,Submitted,{},30.00,Yes,"Well done"\r\n'
    '"Participant 13",Cy,Submitted,,30.00,No,\r\n'
    '"Participant 14",Di,Submitted,,30.00,Yes,\r\n'
)


def opened(tmp_path, text, column=None, encoding="utf-8-sig"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding.removesuffix("-sig")))
    return Gradebook(tmp_path / "a.csv", column, "hw", encoding)


def fill(book, *students):
    submissions = {student.name: student for student in students}
    return book.fill(submissions, dict.fromkeys(submissions, TWO_OF_THREE))


@pytest.mark.parametrize("column", ["Week 3 (8)", "week 3", "8"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_canvas(column, encoding, tmp_path):
    book = opened(tmp_path, CANVAS.format(""), column, encoding)
    students = [("leezoe", "11"), ("bo", "12"), ("cy", "009")]
    content, filled = fill(book, *(Submission(name, "canvas", id) for name, id in students))
    assert content == CANVAS.format(6.67).encode(encoding.removesuffix("-sig"))
    assert (filled.marks, filled.left_unchanged) == (1, ["bo (12): excused"])
    assert (filled.not_in_gradebook, filled.no_submission) == (["cy (009)"], ["Cy (13)"])


def test_other_downloads_match_by_a_login_or_an_sis_id_if_it_is_one_students(tmp_path):
    book = opened(tmp_path, CANVAS.format("3"), "8")
    others = [Submission("11"), Submission("cy"), Submission("009")]
    content, filled = fill(book, Submission("Z", "gradescope", "007"), *others)
    assert content == CANVAS.format(6.67).encode()
    assert (filled.replaced, filled.not_in_gradebook, len(filled.left_unchanged)) == (1, ["11"], 2)


def test_a_decimal_comma_is_kept(tmp_path):
    text = "LastName;FirstName;ID;Any (1)\n    Points Possible;;;10,00\nLee;Zoë;11,0;{}\n"
    content, _ = fill(opened(tmp_path, text.format("")), Submission("z", "canvas", "11"))
    assert content == text.format('"6,67"').encode()


def test_moodle(tmp_path):
    book = opened(tmp_path, MOODLE.format("", "", ""))
    folders = [("Zoe Lee", "11"), ("Participant", "12"), ("Cy", "13"), ("Team Red", "14")]
    students = [Submission(name, "moodle", id) for name, id in folders]
    content, filled = fill(book, *students)
    assert content == MOODLE.format(20, "Autograder: 2 of 3. Marks were lost on g.", 20).encode()
    assert filled.left_unchanged == ["Cy (13): the grade is locked"]
    assert filled.not_in_gradebook == ["Team Red (14)"]
    assert [book.is_late(student) for student in students] == [True, False, False, None]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (CANVAS, None, r"several assignments: .* Quiz \(7\); Week 3 \(8\)$"),
        (CANVAS.replace("10.00", ""), None, "several assignments"),
        (CANVAS, "Final Score", "no column named Final Score"),
        (CANVAS.replace("10.00", "0.00"), "8", "must be out of a number of points"),
        (CANVAS.replace("10.00", '"1,000"'), "8", "not '1,000'"),
        (CANVAS.replace("Points", "No"), "8", "no Points Possible row"),
        (MOODLE.replace("30.00", ""), None, "must be out of a number of points"),
        ("name,score\n", None, "neither Canvas's columns"),
    ],
    ids=range(8),
)
def test_a_gradebook_that_could_be_filled_wrongly_is_refused(text, column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, text, column)
