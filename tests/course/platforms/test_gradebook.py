"""A gradebook gets its marks, and not one other byte changes."""

from dataclasses import replace

import pytest

from scratchlm.course.grading.report import Mark, Report
from scratchlm.course.platforms.downloads import Submission, by_name
from scratchlm.course.platforms.filling import fill
from scratchlm.course.platforms.gradebook import Gradebook
from scratchlm.errors import InputError

TWO_OF_THREE = Report([Mark("f: y", 2, 2, True), Mark("g: y", 0, 1, False)])
CANVAS = (
    "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7),Week 3 (8),Final Score\n"
    ",,,,,Manual Posting,,\n"
    "    Points Possible,,,,,5.00,10.00,(read only)\n"
    '"Lee, Zoë",11,007,zoe,"A\nand ""B""",4.50,{},\n'
    "Bo,12,11,bo,A,,EX,\n"
    "Cy,13,009,cy,A,,,"
)
MOODLE = (
    '\ufeffIdentifier,"Full name",Status,Grade,"Maximum Grade","Grade can be changed",'
    '"Feedback comments"\r\n'
    '"Participant 11","Zoë Lee","Submitted for grading - 2 hours late",{},30.00,Yes,{}\r\n'
    '"Participant 12",Bo,Submitted,{},30.00,Yes,"Well done"\r\n'
    '"Participant 13",Cy,Submitted,,30.00,No,\r\n'
    '"Participant 14",Di,Submitted,,30.00,Yes,\r\n'
)


TEAMS = (
    "Identifier,Full name,Group,Grade,Maximum Grade\n"
    "Participant 5,Alice Smith,R&D: team_1,,3\n"
    "Participant 6,Ольга Иванова,R&D: team_1,,3\n"
    "Participant 7,张三,第一组,,3\n"
    "Participant 8,Bo,Default group,,3\n"
    "Participant 9,Cy,A/B,,3\n"
    "Participant 10,Di,AB,,3\n"
)


def opened(tmp_path, text, column=None, encoding="utf-8-sig"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding.removesuffix("-sig")))
    return Gradebook(tmp_path / "a.csv", column, "hw", encoding)


def filled_with(book, *submissions, report=TWO_OF_THREE, ours=None, replacing=False):
    students = by_name([student for one in submissions for student in book.identify(one)])
    sources = [student.source for student in submissions if replacing]
    return fill(
        book, students, dict.fromkeys(students, report), {} if ours is None else ours, sources
    )


@pytest.mark.parametrize("column", ["Week 3 (8)", "week3", "8"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_canvas(column, encoding, tmp_path):
    book = opened(tmp_path, CANVAS.format(""), column, encoding)
    students = [("leezoe", "11"), ("bo", "12"), ("cy", "009")]
    content, filled = filled_with(book, *(Submission(name, "canvas", id) for name, id in students))
    assert content == CANVAS.format(6.67).encode(encoding.removesuffix("-sig"))
    assert (filled.marks, filled.left_unchanged) == (1, ["bo (12): excused"])
    assert (filled.not_in_gradebook, filled.no_submission) == (["cy (009)"], ["Cy (13)"])
    assert filled.changes == [
        ("Lee, Zoë", "11", "Week 3 (8)", "", "6.67", ""),
        ("Bo", "12", "Week 3 (8)", "EX", "6.67", "excused"),
    ]


def test_other_downloads_match_by_a_login_or_an_sis_id_if_it_is_one_students(tmp_path):
    book = opened(tmp_path, CANVAS.format(""), "8")
    others = [Submission("11"), Submission("cy"), Submission("009")]
    content, filled = filled_with(book, Submission("Z", "gradescope", "007"), *others)
    assert content == CANVAS.format(6.67).encode()
    assert (filled.not_in_gradebook, len(filled.left_unchanged)) == (["11"], 2)


def test_the_number_of_a_gradescope_submission_is_no_student_id(tmp_path):
    book = opened(tmp_path, CANVAS.format(""), "8")
    nameless = Submission("submission_11", "gradescope", "11")
    assert [student.row for student in book.identify(replace(nameless, name="Di"))] == [""]
    assert [student.row for student in book.identify(replace(nameless, email="cy"))] == [
        "canvas 13"
    ]


def test_a_decimal_comma_is_kept(tmp_path):
    text = "LastName;FirstName;ID;HW (1)\n    Points Possible;;;10,00\nLee;Zoë;11,0;{}\n"
    content, _ = filled_with(opened(tmp_path, text.format("")), Submission("z", "canvas", "11"))
    assert content == text.format('"6,67"').encode()


@pytest.mark.parametrize("old", ["9.5", "0", "complete"])
def test_a_mark_that_is_not_ours_is_kept_unless_it_is_to_be_replaced(old, tmp_path):
    book, zoe = opened(tmp_path, CANVAS.format(old), "8"), Submission("z", "canvas", "11")
    content, filled = filled_with(book, zoe, ours={"week 3 (8) canvas 11": [4]})
    assert content == CANVAS.format(old).encode()
    assert filled.changes[0][3:5] == (old, "6.67")
    assert "another mark" in filled.changes[0].reason_to_keep
    content, filled = filled_with(book, zoe, replacing=True)
    assert (content, filled.replaced) == (CANVAS.format(6.67).encode(), 1)


def test_a_mark_that_only_equals_ours_does_not_become_ours(tmp_path):
    book, ours = opened(tmp_path, CANVAS.format("6.670"), "8"), {}
    content, filled = filled_with(book, Submission("z", "canvas", "11"), ours=ours)
    assert (content, filled.changes, ours) == (CANVAS.format("6.670").encode(), [], {})


def test_a_doubt_leaves_the_cell_unfilled(tmp_path):
    book, zoe = opened(tmp_path, CANVAS.format(""), "8"), Submission("z", "canvas", "11")
    content, filled = filled_with(book, replace(zoe, doubt="or 12"))
    assert (content, filled.not_in_gradebook) == (CANVAS.format("").encode(), ["z (11): or 12"])
    content, filled = filled_with(book, zoe, report=replace(TWO_OF_THREE, status="ambiguous"))
    assert (content, len(filled.left_unchanged)) == (CANVAS.format("").encode(), 1)


def test_moodle(tmp_path):
    book = opened(tmp_path, MOODLE.format("", "", ""))
    folders = [("Lee Zoe", "11"), ("Participant", "12"), ("Cy", "13"), ("第一组", "14")]
    students = [Submission(name, "moodle", id) for name, id in folders]
    content, filled = filled_with(book, *students)
    assert content == MOODLE.format(20, "Autograder: 2 of 3. Marks were lost on g.", 20).encode()
    assert filled.left_unchanged == ["Cy (13): the grade is locked"]
    assert filled.not_in_gradebook == ["第一组 (14)"]
    assert [change.old for change in filled.changes if change.reason_to_keep] == ["Well done", ""]
    assert [book.identify(student)[0].late for student in students] == [True, False, False, None]


def test_our_comment_changes_with_its_mark_and_only_with_it(tmp_path):
    comment = '"Autograder: {} See me, ""soon""."'
    old = comment.format("1 of 3. Marks were lost on f, g. Late: 10% was taken off.")
    new, zoe = (
        comment.format("2 of 3. Marks were lost on g."),
        Submission("Zoë Lee", "moodle", "11"),
    )
    content, _ = filled_with(opened(tmp_path, MOODLE.format("10.00", old, "")), zoe)
    assert content == MOODLE.format(20, new, "").encode()
    content, _ = filled_with(opened(tmp_path, MOODLE.format("28.00", old, "")), zoe)
    assert content == MOODLE.format("28.00", old, "").encode()


@pytest.mark.parametrize("is_blind", [False, True])
@pytest.mark.parametrize(
    ("folder", "number", "members"),
    [
        ("Ramp;D team 1", "7", ["5", "6"]),
        ("第一组", "5", ["7"]),
        ("Default group", "", ["8"]),
        ("Another group", "6", []),
        ("AB", "1", []),
    ],
)
def test_a_moodle_team_is_found_by_its_group(folder, number, members, is_blind, tmp_path):
    text = TEAMS.replace("Full name", "Other") if is_blind else TEAMS
    _, filled = filled_with(opened(tmp_path, text), Submission(folder, "moodle", number))
    assert [change.id for change in filled.changes] == members
    assert len(filled.not_in_gradebook) == (not members)


@pytest.mark.parametrize(
    "time", ["Monday, 1 March 2027, 5:04\u202fPM", "Monday, March 1, 2027, 17:04"]
)
def test_moodles_times_are_read(time, tmp_path):
    status = f"Submitted for grading - Extension granted until: {time.replace('2027', '2028')} - "
    text = "Identifier,Status,Grade,Maximum Grade,Last modified (submission)\n"
    book = opened(tmp_path, f'{text}Participant 1,"{status}",,5,"{time}"')
    (student,) = book.identify(Submission("Participant", "moodle", "1"))
    times = student.submitted, student.extended
    assert times == ("2027-03-01T17:04", "2028-03-01T17:04")


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (CANVAS, None, r"no column named hw: .* Quiz \(7\); Week 3 \(8\)$"),
        ("Student,ID,Midterm (7)\nPoints Possible,,100\nAda,1,93", None, "no column named hw"),
        (CANVAS.replace("Quiz", "Week 3"), "week 3", "several columns named week 3"),
        (CANVAS, "Final Score", "no column named Final Score"),
        (CANVAS.replace("10.00", "0.00"), "8", "must be out of a number of points"),
        (CANVAS.replace("10.00", '"1,000"'), "8", "not '1,000'"),
        (CANVAS.replace("Points", "No"), "8", "no Points Possible row"),
        (CANVAS.replace("Bo,12", "Bo,13"), "8", "two rows with the id 13"),
        (MOODLE.replace("Status", "Grade"), None, "two columns named Grade"),
        (MOODLE.replace("30.00", ""), None, "must be out of a number of points"),
        ("name,score\n", None, "neither Canvas's columns"),
    ],
    ids=range(11),
)
def test_a_gradebook_that_could_be_filled_wrongly_is_refused(text, column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, text, column)
