"""Run chapters of the textbook, and rewrite the outputs and the figures on their pages.

python benchmarks/chapters.py [NUMBER...]

After a cell that draws, write `![what it shows](figures/NN-name.png)` yourself. The `output` blocks
are written for you. A block's tag says how far a run on another CPU may differ from it:

    output            Only in a number's last digit.
    output trained    By 10% in each number, or 0.03, or 3 points of a percentage.
    output varies     In any way. This is for sampled text and for timings.
"""

import ast
import io
import os
import re
import sys
import tempfile
import time
import zlib
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import matplotlib.pyplot as plt
from PIL import Image

from scratchlm.course.chapters import CELL, IMAGE
from scratchlm.text.sample import sample_text, write_sample

PAGES = sorted(Path(__file__).resolve().parents[1].glob("scratchlm/course/chapters/*.md"))
NUMBER = re.compile(r"(?<![\w.])[-−]?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d+)?%?")
STAMP = re.compile(r"\n<!-- Checksums of the last run: cells (\w+), text (\w+) -->\n")
STYLE = {"figure.figsize": (6.4, 3.2), "savefig.dpi": 110, "savefig.bbox": "tight"}
ROUNDING_ERROR = 1e-6


class Output(NamedTuple):
    printed: str
    figures: list[Image.Image]


def cells_checksum(page):
    """It ignores comments and layout, so that a change to those needs no new run."""
    code = "".join(cell["code"] for cell in CELL.finditer(page))
    return format(zlib.crc32(re.sub(r"# .*|[\s,]", "", code).encode()), "08x")


def text_checksum():
    """The sample text differs between versions of Python."""
    return format(zlib.crc32(repr(sample_text()).encode()), "08x")


def run(page):
    """The output of each cell, in a new folder that holds the sample text."""
    names, start = {"__name__": "__main__"}, Path.cwd()
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, plt.style.context(["default", STYLE]):
        write_sample(folder)
        os.chdir(folder)
        try:
            return [run_cell(cell["code"], names) for cell in CELL.finditer(page)]
        finally:
            os.chdir(start)


def run_cell(code, names):
    """As Jupyter does, show the value of a last line that is an expression."""
    body, figures = ast.parse(code).body, []

    def show():
        for number in plt.get_fignums():
            plt.figure(number).savefig(file := io.BytesIO(), format="png")
            figures.append(Image.open(file).convert("RGB"))
        plt.close("all")

    with redirect_stdout(io.StringIO()) as printed, mock.patch.object(plt, "show", show):
        last = body.pop().value if isinstance(body[-1], ast.Expr) else None
        exec(compile(ast.Module(body, []), "cell", "exec"), names)
        value = last and eval(compile(ast.Expression(last), "cell", "eval"), names)
        if value is not None:
            print(repr(value))
        show()
    return Output(
        "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines()), figures
    )


def value_of(number):
    """A printed number's value, and the size of its last digit."""
    exact = Decimal(number.replace("−", "-").replace(",", "").removesuffix("%"))
    scale = 0.01 if number.endswith("%") else 1
    return float(exact) * scale, 10.0 ** exact.as_tuple().exponent * scale


def agrees(stored, fresh, tag):
    """Whether two runs of a cell printed the same, as far as the tag asks."""
    if tag == "output varies":
        return bool(fresh)
    if "".join(NUMBER.sub("#", stored).split()) != "".join(NUMBER.sub("#", fresh).split()):
        return False
    for number, other in zip(NUMBER.findall(stored), NUMBER.findall(fresh), strict=True):
        value, last_digit = value_of(number)
        allowed = max(1.01 * last_digit if "." in number else 0, ROUNDING_ERROR)
        if tag == "output trained":
            allowed = max(1.01 * last_digit, 0.1 * abs(value), 0.0301)
        if abs(value - value_of(other)[0]) > allowed:
            return False
    return True


def rewrite(path):
    page = path.read_text(encoding="utf-8")
    outputs = iter(run(page))

    def with_output(cell):
        printed, figures = next(outputs)
        print(printed, end="")
        names = IMAGE.findall(cell["images"])
        if len(names) != len(figures):
            print(f"WARNING: a cell drew {len(figures)} figures, and has {len(names)} images")
        for name, figure in zip(names, figures, strict=False):
            small = figure.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            small.save(path.parent / name, optimize=True)
        block = f"\n```{cell['tag'] or 'output'}\n{printed}```\n" if printed else ""
        return f"```python\n{cell['code']}```\n{block}{cell['images']}"

    page = CELL.sub(with_output, STAMP.sub("", page))
    checksums = f"cells {cells_checksum(page)}, text {text_checksum()}"
    page += f"\n<!-- Checksums of the last run: {checksums} -->\n"
    path.write_text(page, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    for path in PAGES:
        if not sys.argv[1:] or int(path.name[:2]) in map(int, sys.argv[1:]):
            started = time.process_time()
            rewrite(path)
            print(f"## {path.name}: {time.process_time() - started:.0f} CPU seconds", flush=True)
