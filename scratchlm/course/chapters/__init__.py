"""The chapters of the learning path. Each is a Markdown file here, and also becomes a notebook."""

import re
from importlib.resources import files
from itertools import cycle

from scratchlm._support.notebooks import notebook_json

_CODE = re.compile(r"^```python\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"\[([^]]+)\]\((?:\.\./)+([^)#]+)[^)]*\)")


def notebooks() -> dict[str, str]:
    """The text of each chapter's notebook, by its file name."""
    chapters = (file for file in files(__name__).iterdir() if file.name.endswith(".md"))
    return {
        file.name.removesuffix(".md") + ".ipynb": _notebook(file.read_text("utf-8"))
        for file in sorted(chapters, key=lambda file: file.name)
    }


def _notebook(chapter: str) -> str:
    """A notebook is far from the source and the manual, so a link to either becomes a path."""
    cells = []
    for kind, source in zip(cycle(["markdown", "code"]), _CODE.split(chapter)):
        if kind == "markdown":
            source = _LINK.sub(r"\1 (`\2`)", source).replace(".md)", ".ipynb)")
        if source.strip():
            cells.append((kind, source.strip()))
    return notebook_json(cells)
