"""The chapters of the textbook. Each is a Markdown page here, and also becomes a notebook.

On a page, a `python` block is a cell. After it come an `output` block with what it printed, and an
image for each figure that it drew. `benchmarks/chapters.py` writes both.
"""

import re
from importlib.resources import files

from scratchlm._support.notebooks import Cell, notebook_json

CELL = re.compile(
    r"^```python\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```(?P<tag>output.*)\n(?P<printed>(?s:.*?))^```\n)?"
    r"(?P<images>(?:\n!\[.*\]\(.*\)\n)*)",
    re.MULTILINE,
)
IMAGE = re.compile(r"!\[.*\]\((.*)\)")
COMMENT = re.compile(r"<!--.*?-->\n?", re.DOTALL)
_LINK = re.compile(r"\[([^]]+)\]\((?:\.\./)+([^)#]+)[^)]*\)")


def notebooks() -> dict[str, str]:
    """The text of each chapter's notebook, by its file name."""
    chapters = (file for file in files(__name__).iterdir() if file.name.endswith(".md"))
    return {
        file.name.removesuffix(".md") + ".ipynb": _notebook(file.read_text("utf-8"))
        for file in sorted(chapters, key=lambda file: file.name)
    }


def _notebook(page: str) -> str:
    """Each code cell starts with the page's output, until the reader runs it."""
    cells, position = [], 0
    for cell in CELL.finditer(page):
        figures = [(files(__name__) / path).read_bytes() for path in IMAGE.findall(cell["images"])]
        cells.append(_prose(page[position : cell.start()]))
        cells.append(Cell("code", cell["code"].strip(), cell["printed"] or "", figures))
        position = cell.end()
    cells.append(_prose(page[position:]))
    return notebook_json(cell for cell in cells if cell.source)


def _prose(text: str) -> Cell:
    """A notebook is far from the source and the manual, so a link to either becomes a path."""
    text = _LINK.sub(r"\1 (`\2`)", COMMENT.sub("", text))
    return Cell("markdown", re.sub(r"\.md(#[^)]*)?\)", ".ipynb)", text).strip())
