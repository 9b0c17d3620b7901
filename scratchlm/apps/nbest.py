"""Reading n-best lists and their references."""

import csv
import math
import re
from collections.abc import Collection
from typing import NamedTuple

from scratchlm.errors import InputError
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, read_lines

_MOSES = "|||"
_LAYOUTS = "write id, score and text with tabs between them, or id ||| text ||| features ||| score"
_FIRST_SEPARATOR = re.compile(r'(?:"[^"]*"|[^\s,;]*)([,;]?)')
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Entry(NamedTuple):
    """One hypothesis of the list `id`. A higher score is better."""

    id: str
    score: float
    text: str


def read_nbest(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> list[Entry]:
    """Read (id, score, text) from a file that has them in that order, or in Moses' format.

    Tabs, spaces, commas or semicolons separate the three. A first row of headings is skipped.
    """
    name = "standard input" if path == "-" else path
    entries: list[Entry] = []
    separator, has_headings = None, False
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip(" \t,;"):
            continue
        separator = separator or _separator(line)
        fields = _split(line, separator)
        if separator == _MOSES:
            fields = [fields[0], fields[3], fields[1]] if len(fields) > 3 else []
        if len(fields) < 2 or not fields[0]:
            raise InputError(f"line {number} of {name} lacks an id or a score: {_LAYOUTS}")
        key, score, text = [*fields, ""][:3]
        if not entries and not has_headings and "score" in score.lower():
            has_headings = True
        elif "\t" in text:
            raise InputError(f"line {number} of {name} has more than three columns: {_LAYOUTS}")
        elif math.isfinite(value := _number(score)):
            entries.append(Entry(key, value, text))
        else:
            raise InputError(
                f"line {number} of {name} has {score[:40]!r} for a score, not a number such as "
                f"-12.5: {_LAYOUTS}"
            )
    if not entries:
        raise InputError(f"{name} is empty: it has no hypotheses")
    return entries


def read_references(
    path: PathLike, ids: Collection[str], encoding: str = DEFAULT_ENCODING
) -> dict[str, str]:
    """The right text for each id. Each line is an id and its text, or just the next list's text."""
    lines = list(read_lines(path, encoding))
    rows = [_split(line, _separator(line), 2) for line in lines if line.strip(" \t,;")]
    named = [row for row in rows if row[0] in ids]
    # A few sentences may begin with a number that happens to be an id.
    if 2 * len(named) > min(len(rows), len(ids)) or (named and all("\t" in x for x in lines)):
        references = {row[0]: " ".join(row[1:]) for row in named}
        if len(references) < len(named):
            keys = [row[0] for row in named]
            twice = next(key for key in references if keys.count(key) > 1)
            raise InputError(f"{path} has two references for {twice!r}: keep one")
        return references
    if len(lines) != len(ids):  # A blank line is a reference only if one is needed.
        lines = [line for line in lines if line.strip()]
    if len(lines) != len(ids):
        raise InputError(
            f"{path} has {len(lines)} references for {len(ids)} lists: "
            "give one a line in the lists' order, or start each with its id"
        )
    if all("\t" in line.strip() for line in lines):
        raise InputError(f"{path} begins with the id {rows[0][0]!r}, which no list has: match them")
    return dict(zip(ids, lines, strict=True))


def _separator(line: str) -> str:
    if _MOSES in line:
        return _MOSES
    if "\t" in line.strip():
        return "\t"
    return _FIRST_SEPARATOR.findall(line.strip())[0] or " "


def _split(line: str, separator: str, columns: int = 3) -> list[str]:
    """Cut a line into fields. The last is text, so it may hold the separator."""
    if separator == _MOSES:
        fields = line.split(_MOSES)
    elif separator == " ":
        fields = line.split(None, columns - 1)
    elif separator == "\t":
        fields = line.split("\t", columns - 1)
        # A spreadsheet quotes a field that has a quotation mark, and may quote every field.
        if _QUOTED.fullmatch(fields[0]) or '""' in line:
            fields = [f[1:-1].replace('""', '"') if _QUOTED.fullmatch(f) else f for f in fields]
    else:
        *_, last = fields = line.split(separator, columns - 1)
        if line.lstrip().startswith('"') or _QUOTED.fullmatch(last.strip(f" {separator}")):
            fields = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
            fields[columns - 1 :] = [separator.join(filter(None, fields[columns - 1 :]))]
    return [field.strip() for field in fields]


def _number(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return math.nan
