"""Parsing a file or a notebook's cell, so that a syntax error costs only the block it is in."""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_PYTHON_CELL_MAGICS = ("time", "capture", "prun", "writefile", "file", "python", "python3")
_MAGIC = re.compile(
    r"\s*([\w, ]+=\s*)?[%!]"  # %matplotlib inline, !ls, files = !ls
    r"|\s*\?|\s*[\w.]+\?+\s*$"  # np.dot?
    r"|\s*(pip3?|conda|cd|ls) +[\w./~-]"  # The commonest magics also work without their %.
)
_PYLAB = re.compile(
    r"^(%pylab\b|get_ipython\(\)\.\w*magic\(.pylab\b|from (matplotlib\.)?pylab import \*).*"
)
_PYLAB_WITHOUT_PLOTS = (
    "import numpy, numpy as np; from numpy.random import *; from numpy.linalg import *; "
    "from numpy import *"
)
_RUN = re.compile(r"^%run +(\w+)(\.py)? *$")
_BLOCK_START = re.compile(r"(?!(else|elif|except|finally)\b)[\w@]")
_DEFINED = re.compile(r"^(?:def |class )?\s*(\w+)\s*[(:=]", re.MULTILINE)
_LONGEST_JOIN = 100


class Broken(NamedTuple):
    """A block that is not Python, and the names that it seems to define."""

    error: SyntaxError
    names: list[str]


def parse(lines: list[str]) -> Iterator[ast.stmt | Broken]:
    """Yield the top-level statements, in order, with no magics but those that import names."""
    lines = [
        _RUN.sub(r"from \1 import *", _PYLAB.sub(_PYLAB_WITHOUT_PLOTS, line))
        for line in _without_cell_magic(lines)
    ]
    try:
        yield from _parse_lines(lines, 0, len(lines))
    except SyntaxError:
        yield from _parse_blocks(lines)


def _without_cell_magic(lines: list[str]) -> list[str]:
    code = textwrap.dedent("\n".join(lines))  # Jupyter also runs a cell that is all indented.
    magic = re.match(r"\s*%%(\w+)", code)
    return [] if magic and magic[1] not in _PYTHON_CELL_MAGICS else code.split("\n")


def _parse_lines(lines: list[str], start: int, stop: int) -> list[ast.stmt]:
    """Only a line that Python rejects is a magic: `% 2` may also continue an expression."""
    while True:
        try:
            return ast.parse("\n" * start + "\n".join(lines[start:stop])).body
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            if not start <= at < stop or not _MAGIC.match(lines[at]):
                raise
            line = lines[at]
            indent = line[: len(line) - len(line.lstrip())]
            timed = re.match(r"(\s*(?:[\w, ]+=\s*)?)%time +(.*)", line)
            lines[at] = timed[1] + timed[2] if timed else indent + "pass"
            if line.endswith("\\") and not timed and at + 1 < stop:
                lines[at + 1] = indent + "!" + lines[at + 1]
        except (ValueError, RecursionError, MemoryError) as error:
            place = ("", start + 1, 0, "")
            raise SyntaxError("Python cannot read this block", place) from error


def _parse_blocks(lines: list[str]) -> Iterator[ast.stmt | Broken]:
    """Cut at each line that starts in the first column, and parse the pieces one by one."""
    starts = [
        at
        for at, (before, line) in enumerate(pairwise(lines), 1)
        if _BLOCK_START.match(line) and not before.startswith("@") and not before.endswith("\\")
    ]
    cuts = [0, *starts, len(lines)]
    while len(cuts) > 1:
        errors = []
        # A long string or list may have such lines inside it, so try adding the next pieces.
        for end, stop in enumerate(cuts[1:_LONGEST_JOIN], 1):
            try:
                yield from _parse_lines(lines, cuts[0], stop)
            except SyntaxError as error:
                errors.append(error)
                if "never closed" in error.msg or "triple-quoted" in error.msg:
                    continue
            else:
                errors = []
                del cuts[:end]
            break
        if errors:
            yield Broken(errors[0], _DEFINED.findall("\n".join(lines[cuts[0] : cuts[1]])))
            del cuts[0]
