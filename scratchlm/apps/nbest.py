"""Reading n-best lists and their references."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, quote
from scratchlm.text.documents import RecordFile
from scratchlm.text.fields import Column, Record
from scratchlm.text.files import DEFAULT_ENCODING, Paths, list_files

_ID, _SCORE = ("id", "1"), ("score", "2")
_LAYOUTS = "write id, score and text with tabs between them, or id ||| text ||| features ||| score"


class Entry(NamedTuple):
    """One hypothesis of the list `id`. A higher score is better."""

    id: str
    score: float
    text: str


def read_nbest(
    path: Paths,
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> list[Entry]:
    """Read (id, score, text) from one file or folder, or several.

    Records have the fields "id", "score" and `field`, which is "text" by default. A table with no
    header has the three in that order. Moses' format is read too.
    """
    text, entries = field or ("text", "3"), []
    for each in list_files(path):
        file, columns = RecordFile(each, format, encoding), [_ID, _SCORE, text]
        is_moses = file.format in (None, "text") and "|||" in file.first_line
        records = _moses_records(file) if is_moses else file.records(columns, only=columns, words=3)
        found = [_entry(record, text) for record in records]
        if not any(entry.text for entry in found):
            raise InputError(f"{file.name} has no hypothesis with any text: {_LAYOUTS}")
        entries += found
    return entries


def read_references(
    path: PathLike,
    ids: Collection[str],
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, str]:
    """The right text for each id. Each line is an id and its text, or just the next list's text."""
    file, text = RecordFile(path, format, encoding), field or ("text", "2")
    if file.format in (None, "text") and not _starts_with_ids(file, ids):
        lines = list(file.lines())
        if len(lines) != len(ids):  # A blank line is a reference only if one is needed.
            lines = [line for line in lines if line.strip()]
        if len(lines) != len(ids):
            raise InputError(
                f"{file.name} has {len(lines)} references for {len(ids)} lists: "
                "give one a line in the lists' order, or start each with its id"
            )
        return dict(zip(ids, lines, strict=True))
    if file.format is None and file.is_plain(text, is_chosen=False):
        text = ("text", "2")  # `field` is for the lists.
    references: dict[str, str] = {}
    for record in file.records([_ID, text], only=[_ID, text], words=2):
        if (key := record.text(_ID, numbers=True).strip()) in references:
            raise record.error(f"{quote(key)} has a second reference: keep one")
        references[key] = _last_text(record, text, 2)
    return {key: reference for key, reference in references.items() if key in ids}


def _entry(record: Record, text: Column) -> Entry:
    if not (key := record.text(_ID, numbers=True).strip()):
        raise record.error(f"the id is empty: {_LAYOUTS}")
    return Entry(key, record.number(_SCORE), _last_text(record, text, 3))


def _last_text(record: Record, text: Column, width: int) -> str:
    """A row with no header ends with its text, and may leave out an empty one."""
    if "1" not in record.fields or isinstance(text, str):
        return record.text(text).strip()
    if len(cells := record.cells) > width:
        raise record.error(f"the row has {len(cells)} columns, not {width}: add a header")
    return "".join(cells[width - 1 :]).strip()


def _moses_records(file: RecordFile) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), 1):
        if len(cells := line.split("|||")) > 3:
            yield Record({"id": cells[0], "text": cells[1], "score": cells[3]}, file.name, number)
        elif line.strip():
            raise InputError(f"{file.name}, line {number}: a column is missing: {_LAYOUTS}")


def _starts_with_ids(file: RecordFile, ids: Collection[str]) -> bool:
    """Most lines must, since a few sentences may begin with a number that happens to be an id."""
    lines = [line.strip() for line in file.peek(len(ids) + 1) if line.strip(" \t\r\n,;")]
    keys = [re.split(r"[\s,;]", line, maxsplit=1)[0].strip('"') for line in lines]
    has_tabs = any("\t" in line for line in lines)
    return has_tabs or 2 * sum(key in ids for key in keys) > min(len(keys), len(ids))
