"""Reading pairs of sentences, from two aligned files or from two fields of one."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from scratchlm.errors import InputError, ScratchlmWarning, SettingsError, quote
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix
from scratchlm.text.documents import (
    JSON_SUFFIXES,
    Entry,
    Source,
    find_field,
    first_line,
    iter_documents,
    json_entries,
    json_keys,
    parse_record,
)
from scratchlm.text.files import DEFAULT_ENCODING, file_name, list_files, read_lines
from scratchlm.text.tables import Row, csv_rows, named_rows, parquet_rows, tsv_rows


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
        raise SettingsError("pairs have two sides: name both with --field, as in de,en")
    pairs: Iterator[Pair]
    if target is None:
        files = list_files(source, encoding)
        pairs = chain.from_iterable(_from_one_file(path, names, encoding) for path in files)
    else:
        pairs = _from_two_files(source, target, names, encoding)
    # A line break would end the sentence, so inside a record it counts as a space.
    return (Pair(_one_line(first), _one_line(second), line) for first, second, line in pairs)


def _from_two_files(
    source: PathLike, target: PathLike, names: Sequence[str], encoding: str
) -> Iterator[Pair]:
    left, right = (
        [document.text for document in iter_documents(path, names[i] if names else None, encoding)]
        for path, i in ((source, 0), (target, -1))
    )
    # Blank lines at the end of one file cannot put the two out of step.
    if any(map(str.strip, left[len(right) :] + right[len(left) :])):
        raise InputError(
            f"{source} has {len(left)} lines and {target} has {len(right)}: "
            "the two must correspond line by line"
        )
    for number, (first, second) in enumerate(zip_longest(left, right, fillvalue=""), 1):
        yield Pair(first, second, number)


def _from_one_file(path: PathLike, chosen: Sequence[str], encoding: str) -> Iterator[Pair]:
    name, suffix, names = file_name(path), format_suffix(path), chosen or ["source", "target"]
    if suffix == ".parquet":
        return _from_fields(parquet_rows(path), names, name)
    first, lines = first_line(read_lines(path, encoding))
    if suffix in JSON_SUFFIXES or json_keys(first):
        return _from_fields(json_entries(first, lines, name), names, name)
    is_csv = suffix == ".csv" and "\t" not in first
    rows = list(csv_rows(lines, name) if is_csv else tsv_rows(lines))
    filled = [row for row in rows if any(map(str.strip, row.cells))]
    if not filled:
        return iter([])
    if all(find_field([side], filled[0].cells) for side in names):
        return _from_fields(named_rows(filled[0], filled[1:], name), names, name)
    if chosen and all(side.isdecimal() for side in chosen):
        numbered = Row(0, [str(i) for i, _ in enumerate(filled[0].cells, 1)])
        return _from_fields(named_rows(numbered, filled, name), names, name)
    if chosen or (is_csv and _width(filled[0]) > 2):
        raise InputError(
            f"{name} has no columns {quote(names[0])} and {quote(names[1])} in its first row "
            f"({', '.join(map(quote, filled[0].cells))}): "
            "choose two with --field, by name or by number, as in de,en or 2,4"
        )
    _check_columns(filled, name)
    return (Pair("".join(cells[:1]), "".join(cells[1:2]), line) for line, cells in rows)


def _from_fields(entries: Iterator[Entry], names: Sequence[str], name: str) -> Iterator[Pair]:
    sides: list[Source] = []
    for line, entry in entries:
        record = parse_record(entry, name, line)
        sides = sides or [Source(name, find_field([side], record) or side) for side in names]
        source, target = (side.document(line, record).text for side in sides)
        yield Pair(source, target, line)


def _check_columns(rows: Sequence[Row], name: str) -> None:
    """Further columns, such as Tatoeba's credits, are left out if every row has them."""
    extra = all(len(row.cells) == len(rows[0].cells) for row in rows) and _width(rows[0]) > 2
    for row in rows:
        if not extra and (len(row.cells) < 2 or _width(row) > 2):
            raise InputError(
                f"line {row.line} of {name} has {len(row.cells)} columns, but needs two, the "
                "source and the target: mend it, choose two with --field, as in 1,2, or name the "
                "other side's file with --target or --valid-target"
            )
    if not extra:
        return
    if any(all(row.cells[i].strip().isdecimal() for row in rows[1:] or rows) for i in (0, 1)):
        raise InputError(
            f"one of the first two columns of {name} holds numbers, not sentences: "
            "choose two with --field, by name or by number, as in de,en or 2,4"
        )
    warnings.warn(
        f"{name} has {_width(rows[0])} columns: the first two are read as source and target. "
        "To choose others, pass --field",
        ScratchlmWarning,
        stacklevel=2,
    )


def _width(row: Row) -> int:
    """The number of cells, without the blank ones at the end."""
    return max((i for i, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def _one_line(text: str) -> str:
    return text.rstrip("\r\n").replace("\r\n", " ").replace("\r", " ").replace("\n", " ")
