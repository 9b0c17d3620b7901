"""Zips, and choosing the file to run."""

import io
import zipfile
from contextlib import ExitStack

import pytest

from scratchlm.course import check_submission
from scratchlm.course.grading import files
from scratchlm.course.grading.files import File, with_zips_opened
from scratchlm.course.grading.submission import choose_code
from tests.course.helpers import notebook, settings, solution, write, zipped

STARTER = "def f(x):\n    raise NotImplementedError\ndef g(x):\n    raise NotImplementedError\n"
HALF = STARTER.replace("raise NotImplementedError", "return x", 1)
WHOLE = STARTER.replace("raise NotImplementedError", "return 2 * x")


def choose(contents, in_order=False):
    raw = {name: c.encode() if isinstance(c, str) else c for name, c in contents.items()}
    given = [
        File(name, len(c), lambda c=c: io.BytesIO(c), uploaded=at * in_order)
        for at, (name, c) in enumerate(raw.items())
    ]
    with ExitStack() as stack:
        opened, problems = with_zips_opened(given, stack)
        choice = choose_code(opened, ["f", "g"], "hw")
    return choice._replace(problems=problems + choice.problems)


@pytest.mark.parametrize(
    ("contents", "chosen"),
    [
        ({"hw copy.py": WHOLE, "HW.py": HALF}, "HW.py"),
        ({"hw.py": HALF, "backup/hw.py": WHOLE}, "hw.py"),
        ({"hw.py": STARTER, "mine.py": HALF}, "mine.py"),
        ({"hw.py": HALF, "hw.ipynb": notebook(WHOLE)}, "hw.ipynb"),
        ({"a.py": WHOLE, "hw.py.txt": HALF}, "hw.py.txt"),
        ({"a_test.py": "f(1)\ng(2)\n", "b.py": HALF, "c.py": STARTER}, "b.py"),
        (
            {"a.py": STARTER, "b.zip": zipped({"c.zip": zipped({"/../d.py": HALF})})},
            "b.zip/c.zip/d.py",
        ),
    ],
)
def test_the_handouts_name_wins_if_it_holds_any_work(contents, chosen):
    (note,) = choose(contents).notes
    assert f"nly {chosen} was run." in note


OTHER = WHOLE.replace("2 * x", "3 * x")


@pytest.mark.parametrize(
    ("contents", "in_order", "chosen", "is_doubtful"),
    [
        ({"hw.py": HALF, "hw_final.py": WHOLE}, False, "hw.py", True),
        ({"a.py": WHOLE, "b.ipynb": notebook(OTHER)}, False, "a.py", True),
        ({"hw.py": WHOLE, "old.py": HALF, "starter.py": STARTER}, False, "hw.py", False),
        ({"hw.py": WHOLE, "hw.ipynb": notebook("%time\n# Mine", WHOLE)}, False, "hw.py", False),
        ({"hw.py": "from mine import *", "mine.py": WHOLE}, True, "hw.py", False),
        ({"hw.py": HALF, "hw_final.py": WHOLE}, True, "hw_final.py", False),
        ({"hw.py": WHOLE, "z.zip": zipped({"a.py": OTHER})}, True, "z.zip/a.py", False),
        ({"hw.py": WHOLE, "starter.py": STARTER}, True, "hw.py", False),
        ({"hw.py": WHOLE, "scratch.py": HALF}, True, "scratch.py", True),
    ],
)
def test_of_two_versions_the_later_wins_or_the_doubt_is_told(
    contents, in_order, chosen, is_doubtful
):
    choice = choose(contents, in_order)
    assert all(f"nly {chosen} was run" in note for note in choice.notes)
    assert all(name in choice.doubt for name in contents) if is_doubtful else not choice.doubt


def test_the_status_tells_of_a_doubt(tmp_path):
    write(tmp_path / "ada/hw.py", "def tanh_forward(x): return x, x")
    write(tmp_path / "ada/hw_final.py", solution("backprop"))
    report = check_submission(settings(tmp_path, "tanh"), tmp_path / "ada")
    assert report.status == "ambiguous"
    assert report.problems == ["hw.py or hw_final.py could be the submission: only hw.py was run"]


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "cp1251"])
def test_a_comment_may_be_in_any_encoding(encoding):
    code = f"# да\n{HALF}# нет\n"
    for name, text in (("hw.py", code), ("hw.ipynb", notebook("@").replace("@", "# да"))):
        (read,) = choose({name: text.encode(encoding)}).code.cells.values()
        assert "\ufffd" in read
        assert (HALF in read) == (name == "hw.py")


def test_a_helper_may_lie_beside_the_zip():
    choice = choose(
        {"a.zip": zipped({"w/hw.py": f"import os, aid as a\n{HALF}"}), "aid.py": "A = 1"}
    )
    assert (choice.code.helpers, choice.notes) == ({"aid.py": "A = 1"}, [])


def test_a_zip_that_cannot_be_opened_safely_is_reported(monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES", 100_000)
    nested = zipped({"hw.py": HALF})
    for _ in range(25):
        nested = zipped({"a.zip": nested})
    unusual, link = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(unusual, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("hw.py", HALF)
    with zipfile.ZipFile(link, "w") as archive:
        member = zipfile.ZipInfo("hw.py")
        member.external_attr = 0o120777 << 16
        archive.writestr(member, "../key.py")
    good = zipped({"hw.py": HALF})
    locked = good.replace(b"\x14\x00\x00\x00\x08", b"\x14\x00\x01\x00\x08")
    for content, message in [
        (zipped({"hw.py": HALF, "data.txt": "0" * 200_000}), "past the limit"),
        (nested, "only the first 20 zips"),
        (good[:-30], "is damaged"),
        (good[:40] + b"xxxx" + good[44:], "is damaged"),
        (locked, "password"),
        (unusual.getvalue(), "ordinary zip"),
        (link.getvalue(), "no code was found"),
    ]:
        choice = choose({"a.zip": content})
        assert choice.code is None
        assert message in choice.problems[0]
