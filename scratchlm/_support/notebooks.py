"""What Jupyter needs: tables for it to display, and notebooks for it to open."""

import json
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


def html_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in which every value is shown as text."""

    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"


class Cell(NamedTuple):
    """A notebook's "markdown" or "code", with what the code printed and its figures as PNG."""

    kind: str
    source: str
    printed: str = ""
    figures: Sequence[bytes] = ()


def notebook_json(cells: Iterable[Cell | tuple[str, str]]) -> str:
    """The text of an .ipynb file."""
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    notebook = {
        "cells": [_cell_json(Cell(*cell)) for cell in cells],
        "metadata": {"kernelspec": kernel},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    return json.dumps(notebook, indent=1, ensure_ascii=False)


def _cell_json(cell: Cell) -> dict[str, object]:
    lines = cell.source.splitlines(keepends=True)
    fields: dict[str, object] = {"cell_type": cell.kind, "metadata": {}, "source": lines}
    if cell.kind != "code":
        return fields
    outputs: list[object] = []
    if cell.printed:
        outputs.append({"output_type": "stream", "name": "stdout", "text": cell.printed})
    for figure in cell.figures:
        data = {"image/png": b64encode(figure).decode()}
        outputs.append({"output_type": "display_data", "metadata": {}, "data": data})
    return fields | {"execution_count": None, "outputs": outputs}
