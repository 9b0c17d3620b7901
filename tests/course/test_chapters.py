"""The textbook's pages: their parts, and that the prose, the outputs and the cells agree.

`known_values` and `unsupported_numbers` say where a number in the prose may come from.
The chapters that train take minutes together, so they run only if SCRATCHLM_CHAPTERS is set.
"""

import math
import os
import re

import pytest

from benchmarks import chapters
from benchmarks.chapters import NUMBER, PAGES, STAMP, value_of
from scratchlm.course import list_assignments
from scratchlm.course.chapters import CELL, COMMENT, IMAGE

TEXTS = {int(path.name[:2]): path.read_text("utf-8") for path in PAGES}
each_chapter = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
NEEDS_NO_TRAINING = ("01-vocabulary", "02-counting")
MENTION = re.compile(r"\b[Cc]hapters?\s+\d+(?:(?:,|\s+and|\s+to)\s+\d+\b)*|\[\d+\. |^# \d+\.")


def prose_of(page):
    """The text without its cells, comments, and the addresses of its links."""
    return re.sub(r"\]\([^)]*\)", "]", COMMENT.sub("", CELL.sub("\n", page)))


def known_values(page):
    """What a page's cells hold and print, and what its `<!-- numbers: 1 / 8, 2017 -->` work out."""
    cells = " ".join(f"{cell['code']} {cell['printed']}" for cell in CELL.finditer(page))
    values = [value_of(number)[0] for number in NUMBER.findall(cells)]
    for expressions in re.findall(r"<!-- numbers:(.*?)-->", page, re.DOTALL):
        values += eval(f"[{expressions}]", dict(vars(math)))
    return values


def unsupported_numbers(page, texts=TEXTS):
    """The numbers above 10 or with decimals that are not a known value, correctly rounded.

    A paragraph, or a table's row, may also quote from each chapter whose number it gives.
    """
    own, unsupported = known_values(page), []
    for paragraph in re.split(r"\n\n|\n(?=\|)", prose_of(page)):
        mentioned = map(int, re.findall(r"\d+", " ".join(MENTION.findall(paragraph))))
        known = own + [value for n in mentioned for value in known_values(texts.get(n, ""))]
        for number in NUMBER.findall(MENTION.sub("", paragraph)):
            value, last_digit = value_of(number)
            candidates = known if value < 0 else map(abs, known)  # As in "1 − 0.3".
            is_known = any(abs(value - other) <= 0.501 * last_digit for other in candidates)
            if not is_known and not re.fullmatch(r"[-−]?(\d|10)", number):
                unsupported.append(number)
    return unsupported


@each_chapter
def test_the_numbers_in_the_prose_come_from_the_cells(path):
    assert unsupported_numbers(path.read_text("utf-8")) == []


def test_the_manuals_table_has_each_chapters_title_and_numbers():
    page = (PAGES[0].parents[3] / "docs/learning.md").read_text("utf-8")
    titles = [text.partition("\n")[0].removeprefix("# ") for text in TEXTS.values()]
    rows = re.findall(r"(?m)^\| \[(.*)\]\(.*/(.*?)\) \|", page)
    assert rows == list(zip(titles, (path.name for path in PAGES), strict=True))
    assert unsupported_numbers(page) == []


def test_a_number_that_no_cell_gave_is_found():
    cell = "```python\nprint(f(32))\n```\n\n```output\nloss 58.76, right 0.334\n```\n"
    right = "Of 32, 33% have 58.8, or 0.125. <!-- numbers: 1 / 8 -->\n\n"
    assert unsupported_numbers(f"{cell}\n{right}Not 58.7, 34% or −0.33.") == [
        "58.7",
        "34%",
        "−0.33",
    ]
    assert unsupported_numbers("Chapter 12 had 58.8.\n\nIt had 59.", {12: cell}) == ["59"]


@each_chapter
def test_a_chapter_has_its_parts(path):
    page, number = path.read_text("utf-8"), int(path.name[:2])
    assert page.startswith(f"# {number}. ")
    assert STAMP.search(page)[1] == chapters.cells_checksum(page), (
        f"the cells have changed: run python benchmarks/chapters.py {number}"
    )
    sentences = re.sub(r"(?ms)^```.*?^```|</?(details|summary)>", " ", prose_of(page))
    words = [word for word in sentences.split() if re.search("[A-Za-z0-9]", word)]
    assert 950 <= len(words) <= 1600
    assert "```output" not in prose_of(page), "an output block must come straight after its cell"
    assert any("assert" in cell["code"] for cell in CELL.finditer(page))

    drawn = [name for cell in CELL.finditer(page) for name in IMAGE.findall(cell["images"])]
    stored = {f"figures/{file.name}": file for file in path.parent.glob(f"figures/{number:02}-*")}
    assert drawn and sorted(drawn) == sorted(IMAGE.findall(page)) == sorted(stored)
    assert all(file.stat().st_size < 40_000 for file in stored.values())

    ending = page.partition("\n## Questions\n")[2]
    folded = re.findall(r"(?s)<details><summary>.+?</summary>\n\n.+?\n\n</details>", ending)
    assert len(folded) == ending.count("<details>") >= 3
    assert "\n- Source: [" in ending
    following = [later.name for later in PAGES if later > path] or ["../../../docs/learning.md"]
    assert re.search(r"\n- Next: \[.*\]\((.*)\)", ending)[1] == following[0]
    assigned = re.findall(r"- Exercises?: (.*), in \[the `(\w+)` assignment", ending)
    assert assigned or "\n## Exercise\n" in page
    for names, assignment in assigned:
        assert set() < set(re.findall(r"`(\w+)`", names)) <= set(list_assignments()[assignment])


@each_chapter
def test_a_fresh_run_gives_the_stored_outputs(path):
    if path.stem not in NEEDS_NO_TRAINING and not os.environ.get("SCRATCHLM_CHAPTERS"):
        pytest.skip("set SCRATCHLM_CHAPTERS=1 to run every chapter")
    page = path.read_text("utf-8")
    is_same_text = STAMP.search(page)[2] == chapters.text_checksum()
    for cell, (printed, figures) in zip(CELL.finditer(page), chapters.run(page), strict=True):
        assert len(figures) == len(IMAGE.findall(cell["images"]))
        assert bool(printed) == bool(cell["printed"])
        if is_same_text:
            assert chapters.agrees(cell["printed"] or "", printed, cell["tag"]), printed


@pytest.mark.parametrize(
    ("fresh", "strictest"),
    [
        ("loss 58.9 in 200 steps, error 3e-11", 0),
        ("loss 58.8 in 201 steps, error 1e-09", 1),
        ("loss 61.0 in 200 steps, error 1e-09", 1),
        ("loss 70.0 in 200 steps, error 1e-09", 2),
        ("loss nan in 200 steps, error 1e-09", 2),
    ],
)
def test_each_tag_allows_more_than_the_last(fresh, strictest):
    for rank, tag in enumerate(["output", "output trained", "output varies"]):
        stored = "loss 58.8 in 200 steps, error 1e-09"
        assert chapters.agrees(stored, fresh, tag) == (rank >= strictest)
