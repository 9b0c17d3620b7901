"""The ways in which one file may give each document, or query, its id and its text."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeAlias

from scratchlm._support.machine import require_memory
from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.retrieval.trec import is_trec, read_trec
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix
from scratchlm.text.documents import (
    RECORD_SUFFIXES,
    Entry,
    Source,
    find_field,
    first_line,
    json_keys,
    open_documents,
    parse_record,
)
from scratchlm.text.files import file_name, read_lines
from scratchlm.text.tables import Row, named_rows, read_rows, tsv_rows

Found: TypeAlias = Iterator[tuple[int, str | None, str]]
"""Each document's line number, its id if the file gives one, and its text."""

TEXT_FIELDS = ("text", "contents", "query")
_ID_FIELDS = ("_id", "id", "docid", "doc_id", "docno", "pid", "qid", "query_id")
_LIKE_AN_ID = re.compile(r"[\w-]{0,30}\d(\t|[,;][^\d\s])")
_BYTES_PER_CHARACTER = 8


def require_room(characters: int) -> None:
    """Refuse a text whose index would not fit in memory."""
    needed = _BYTES_PER_CHARACTER * characters
    require_memory(needed, "an index of this text", "index the collection in parts")


def has_records(path: PathLike, field: str | None, encoding: str) -> bool:
    """Whether a file's name says that it holds records, and they may have the text's field."""
    suffix, wanted = format_suffix(path), [field] if field else TEXT_FIELDS
    if suffix in (".csv", ".tsv"):
        rows = (row.cells for row in read_rows(path, encoding) if any(map(str.strip, row.cells)))
        return bool(field or find_field(wanted, next(rows, [])))
    if suffix == ".json":  # Many such files are settings, not documents.
        return bool(
            field or find_field(wanted, json_keys(first_line(read_lines(path, encoding))[0]))
        )
    return suffix in RECORD_SUFFIXES


def read_file(path: PathLike, field: str | None, encoding: str) -> Found:
    """The documents of a file, in whichever layout it has."""
    name = file_name(path)
    if format_suffix(path) == ".tsv" and not has_records(path, field, encoding):
        return _from_pairs(read_rows(path, encoding), name)
    source, entries = open_documents(path, field or TEXT_FIELDS, encoding)
    if source.field is not None:
        return _from_records(source, entries)
    first, lines = first_line(str(line) for _, line in entries)
    if json_keys(first):  # It lacks the field, and the error will list those that it has.
        numbered = (pair for pair in enumerate(lines, 1) if pair[1].strip())
        return _from_records(Source(name, TEXT_FIELDS[0]), numbered)
    if is_trec(first):
        return read_trec(lines)
    if "\t" in first.strip():
        held = list(_within_memory(lines))
        rows = [row for row in tsv_rows(held) if any(map(str.strip, row.cells))]
        if (column := find_field(TEXT_FIELDS, rows[0].cells)) and find_field(
            _ID_FIELDS, rows[0].cells
        ):
            return _from_records(Source(name, column.strip()), named_rows(rows[0], rows[1:], name))
        if _start_with_ids(rows):
            return _from_pairs(rows, name)
        lines = iter(held)
    start = list(islice(lines, 20))
    if sum(bool(_LIKE_AN_ID.match(line)) for line in start) > max(len(start) / 3, 1):
        message = f"{name} is read as whole lines, numbered from 1, though some start like an id"
        cure = "to use the ids, put one and a tab at the start of every line"
        warnings.warn(f"{message}: {cure}", ScratchlmWarning, stacklevel=3)
    lines = chain(start, lines)
    return ((number, None, line) for number, line in enumerate(lines, 1) if line.strip())


def _within_memory(lines: Iterable[str]) -> Iterator[str]:
    size = checked = 0
    for line in lines:
        if (size := size + len(line)) > 1.1 * checked:
            require_room(checked := size)
        yield line


def _start_with_ids(rows: list[Row]) -> bool:
    """Whether each row starts with a word of its own and a tab, and most of those have a digit."""
    ids = {cells[0].strip() for _, cells in rows if len(cells) > 1 and len(cells[0].split()) == 1}
    return len(ids) == len(rows) < 2 * sum(any(map(str.isdigit, key)) for key in ids)


def _from_pairs(rows: Iterable[Row], name: str) -> Found:
    for line, (key, *text) in rows:
        if not text and key.strip():
            raise InputError(f"{name}, line {line}: no tab: each line is an id, a tab and the text")
        is_header = line == 1 and find_field(_ID_FIELDS, [key])
        if not is_header and (key.strip() or any(map(str.strip, text))):
            yield line, re.sub(r'^"(.*)"$', r"\1", key.strip()), "\t".join(text).rstrip("\t")


def _from_records(source: Source, entries: Iterable[Entry]) -> Found:
    """The first record decides which field is the id."""
    id_field = title_field = None
    for place, (line, entry) in enumerate(entries):
        record = parse_record(entry, source.file, line)
        record = {k: str(v) if type(v) in (int, float) else v for k, v in record.items()}
        if not place:
            id_field = find_field(_ID_FIELDS, record)
            title_field = find_field(["title"], record) or "title"
        document = source.document(line, record)
        key = record.get(id_field, record.get("id", record.get("_id"))) if id_field else None
        title = record.get(title_field or "") if title_field != source.field else None
        if id_field and not isinstance(key, str):
            raise InputError(f'{document.place}: no "{id_field}" that is a string or a number')
        if not isinstance(title, str | None):
            raise InputError(f"{document.place}: the field 'title' is not a string")
        yield (
            line,
            str(key) if id_field else None,
            "\n\n".join(filter(None, [title, document.text])),
        )
