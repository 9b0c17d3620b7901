"""Zips, and choosing the file to run."""

import io
import zipfile
from contextlib import ExitStack

import pytest

from scratchlm.course.grading import files
from scratchlm.course.grading.files import File, with_zips_opened
from scratchlm.course.grading.submission import choose_code
from tests.course.helpers import notebook, zipped

STARTER = "def f(x):\n    raise NotImplementedError\ndef g(x):\n    raise NotImplementedError\n"
HALF = STARTER.replace("raise NotImplementedError", "return x", 1)
WHOLE = STARTER.replace("raise NotImplementedError", "return 2 * x")


def choose(contents):
    raw = {name: c.encode() if isinstance(c, str) else c for name, c in contents.items()}
    given = [File(name, len(c), lambda c=c: io.BytesIO(c)) for name, c in raw.items()]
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
    assert choose(contents).notes == [f"There are several files of code. Only {chosen} was run."]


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
