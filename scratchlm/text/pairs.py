"""Pairs of sentences, from two aligned files or from two fields of one."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.text.documents import RecordFile, iter_documents
from scratchlm.text.fields import Column, listed
from scratchlm.text.files import DEFAULT_ENCODING, list_files

_SIDES = (("source", "1"), ("target", "2"))
_TATOEBA_CREDITS = ("CC-BY", "CC BY", "CC0")


class Pair(NamedTuple):
    """Two sentences, and the number of the line that they came from."""

    source: str
    target: str
    line: int


def read_pairs(
    source: PathLike,
    target: PathLike | None = None,
    encoding: str = DEFAULT_ENCODING,
    field: str | None = None,
    format: str | None = None,
) -> Iterator[Pair]:
    """The pairs of two aligned files or, with no `target`, of one file that has both sides.

    `field` names the sides, as in "de,en". For two files, one name can serve both, and the default
    is `text`. For one file the default is "source,target", or else a table's first two columns.
    """
    names = field.split(",") if field else []
    if len(names) > 2 or (len(names) == 1 and target is None):
        raise SettingsError(f"pairs have two sides: name both, as in {option('field', 'de,en')}")
    if target is None:
        files = (RecordFile(path, format, encoding) for path in list_files(source))
        pairs = [pair for file in files for pair in _from_one_file(file, names or _SIDES)]
    else:
        left, right = (
            [document.text for document in iter_documents(path, name, encoding, format)]
            for path, name in zip((source, target), [*names, *names, None, None], strict=False)
        )
        # Blank lines at the end of one file cannot put the two out of step.
        if any(map(str.strip, left[len(right) :] + right[len(left) :])):
            raise InputError(
                f"{source} has {len(left)} lines and {target} has {len(right)}: "
                "the two must correspond line by line"
            )
        pairs = [Pair(*both, n) for n, both in enumerate(zip_longest(left, right, fillvalue=""), 1)]
    # A line break would end the sentence, so inside a record it counts as a space.
    return (Pair(_one_line(first), _one_line(second), line) for first, second, line in pairs)


def _from_one_file(file: RecordFile, sides: Sequence[Column]) -> Iterator[Pair]:
    for row in file.records(sides, only=sides):
        if sides is _SIDES and "1" in row.fields:
            others = [cell for cell in row.cells[2:] if not cell.startswith(_TATOEBA_CREDITS)]
            if others or len(row.fields) < 2:
                raise row.error(
                    f"the row has {len(row.fields)} columns ({listed(row.cells)}), but needs two: "
                    f"mend it, choose two by name or by number, as in {option('field', '1,2')}, "
                    f"or name the other side's file with {option('target')}"
                )
        yield Pair(row.text(sides[0]), row.text(sides[1]), row.line)


def _one_line(text: str) -> str:
    return text.rstrip("\r\n").replace("\r\n", " ").replace("\r", " ").replace("\n", " ")
