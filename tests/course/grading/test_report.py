"""The report, in a terminal and in a notebook."""

from scratchlm.course.grading.report import EXAMPLE, Mark, Report

REPORT = Report(
    [
        Mark("f: y", 1, 1, True),
        Mark("g: a", 0, 1, False, f"Mistake: first <b>\n{EXAMPLE}\n  x = '<script>'", "first"),
        Mark("h: y", 0, 1, False, f"Mistake: second\n{EXAMPLE}\n  x = 2", "second"),
        Mark("k: y", 0, 1, False, "Failed: not written yet", "not written"),
        Mark("m: y (hidden)", 0, 1, False, "", "not written", "hidden"),
    ],
    ["Skipped <img src=x>"],
)


def test_the_brief_report_has_all_the_advice_and_one_example():
    text = REPORT.brief()
    for part in ("first", "second", "x = '<script>'", "Not written yet: k\n", "only='h'"):
        assert part in text
    assert "x = 2" not in text
    assert "x = 2" in str(REPORT)
    assert repr(REPORT) == "<Report: 1 of 5, with 4 tests failed>"


def test_in_a_notebook_a_students_text_stays_text():
    page = REPORT._repr_html_()
    assert page.count("<tr>") == 5
    assert page.count("<details>") == 2
    assert "&lt;script&gt;" in page
    for tag in ("<script", "<img", "first <b>"):
        assert tag not in page
