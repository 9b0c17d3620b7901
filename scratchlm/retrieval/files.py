"""Documents and queries with their ids, and lists of words, from users' files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from scratchlm._machine import require_memory
from scratchlm._settings import suggests_keywords
from scratchlm.errors import InputError, quote
from scratchlm.retrieval.trec import is_trec, read_trec
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix, opener
from scratchlm.text.documents import (
    JSON_SUFFIXES,
    RECORD_SUFFIXES,
    Entry,
    Source,
    find_field,
    first_line,
    iter_documents,
    json_keys,
    open_documents,
    parse_record,
)
from scratchlm.text.files import DEFAULT_ENCODING, Paths, file_name, list_files, read_lines
from scratchlm.text.tables import Row, named_rows, read_rows, tsv_rows

Documents: TypeAlias = Mapping[str, str] | Iterable[str]
"""Texts by their ids, or texts alone, whose ids are then "1", "2" and so on."""

_Found: TypeAlias = Iterator[tuple[int, str | None, str]]
"""Each document's line number, its id if the file gives one, and its text."""

_TEXT_FIELDS = ("text", "contents", "query")
_ID_FIELDS = ("_id", "id", "docid", "doc_id", "docno", "pid", "qid", "query_id")
_BYTES_PER_CHARACTER = 8


@suggests_keywords
def read_documents(
    path: Paths, *, field: str | None = None, encoding: str = DEFAULT_ENCODING
) -> dict[str, str]:
    """Read documents, or queries, as texts by their ids, from one file or folder or several.

    - JSON Lines, CSV, TSV with a header, or Parquet: each record's `title` and its `field`.
    - An id, a tab and the text on each line, as in MS MARCO. Or TREC's topics or documents.
    - Any other file: each line that is not blank. In a folder, such a file is one document.

    A document with no id gets its line number, and among several files also the file's name.
    """
    files = list(_files([path] if isinstance(path, str | os.PathLike) else list(path), encoding))
    require_room(sum(_plain_size(file) for file, _, _ in files))
    documents: dict[str, str] = {}
    places: dict[str, tuple[PathLike, int]] = {}
    size = checked = 0
    for file, label, in_folder in files:
        if in_folder and not _has_records(file, field, encoding):
            found: _Found = iter([(1, label, "\n".join(read_lines(file, encoding)))])
        else:
            found = _read_file(file, field, encoding)
        for line, given, text in found:
            key = given.strip() if given is not None else f"{label}:{line}".removeprefix(":")
            if not key or key in places:
                problem = "the id is empty: give each document its own"
                if key:
                    other, number = places[key]
                    where = f"line {number}" + f" of {other}" * (other != file)
                    problem = f"the id {quote(key)} is also on {where}: change one"
                raise InputError(f"{file_name(file)}, line {line}: {problem}")
            documents[key], places[key], size = text, (file, line), size + len(text)
            if size > 1.1 * checked:
                require_room(checked := size)
    if not documents:
        raise InputError(f"{file_name(files[0][0]) if files else path} is empty: it has no text")
    return documents


def require_room(characters: int) -> None:
    """Refuse a text whose index would not fit in memory."""
    needed = _BYTES_PER_CHARACTER * characters
    require_memory(needed, "an index of this text", "index the collection in parts")


def read_list(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """Stop words or concepts: one a line or record, or separated by commas or tabs.

    `#` starts a comment.
    """
    lines: Iterable[str] = read_lines(path, encoding)
    if format_suffix(path) in JSON_SUFFIXES or _has_records(path, None, encoding):
        lines = (document.text for document in iter_documents(path, _TEXT_FIELDS, encoding))
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in lines)
    entries = [entry.strip().strip('"') for line in lines for entry in re.split(r"[,;\t]", line)]
    if not any(entries):
        raise InputError(f"{path} is empty: list one entry a line")
    return list(filter(None, entries))


def as_documents(documents: Documents) -> dict[str, str]:
    """Texts by their ids, or a refusal of what would silently be read as something else."""
    if isinstance(documents, str | os.PathLike):
        raise InputError("documents must be a list of texts: for a path, use read_documents")
    items = list(documents.items() if isinstance(documents, Mapping) else enumerate(documents, 1))
    if not items:
        raise InputError("there are no documents (an iterator can be read only once)")
    for key, text in items:
        if not isinstance(text, str):
            raise InputError(f"document {key} is a {type(text).__name__}: each must be one string")
    texts = {str(key): text for key, text in items}
    if len(texts) < len(items) or "" in texts:
        raise InputError("as strings, an id is empty or two are equal: give each document its own")
    return texts


def _files(paths: list[PathLike], encoding: str) -> Iterator[tuple[PathLike, str, bool]]:
    """Each file, its name within ids, and whether it was found in a folder."""
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path, file_name(path) if len(paths) > 1 else "", False
            continue
        if all(Path(path, name).is_file() for name in ("corpus.jsonl", "queries.jsonl")):
            raise InputError(
                f"{path} is a BEIR data set: name the file {Path(path, 'corpus.jsonl')}"
            )
        for file in map(Path, list_files(path, encoding)):
            yield file, (file if len(paths) > 1 else file.relative_to(path)).as_posix(), True


def _plain_size(path: PathLike) -> int:
    """The size of a file that is all text. That of any other is known only once it is read."""
    is_plain = opener(path) is open and format_suffix(path) not in {*RECORD_SUFFIXES} - {".tsv"}
    return Path(path).stat().st_size if is_plain and Path(path).is_file() else 0


def _has_records(path: PathLike, field: str | None, encoding: str) -> bool:
    """Whether a file's name says that it holds records, and they may have the text's field."""
    suffix, wanted = format_suffix(path), [field] if field else _TEXT_FIELDS
    if suffix in (".csv", ".tsv"):
        rows = (row.cells for row in read_rows(path, encoding) if any(map(str.strip, row.cells)))
        return bool(field or find_field(wanted, next(rows, [])))
    if suffix == ".json":  # Many such files are settings, not documents.
        return bool(
            field or find_field(wanted, json_keys(first_line(read_lines(path, encoding))[0]))
        )
    return suffix in RECORD_SUFFIXES


def _read_file(path: PathLike, field: str | None, encoding: str) -> _Found:
    name = file_name(path)
    if format_suffix(path) == ".tsv" and not _has_records(path, field, encoding):
        return _from_pairs(read_rows(path, encoding), name)
    source, entries = open_documents(path, field or _TEXT_FIELDS, encoding)
    if source.field is not None:
        return _from_records(source, entries)
    first, lines = first_line(str(line) for _, line in entries)
    if json_keys(first):  # It lacks the field, and the error will list those that it has.
        numbered = (pair for pair in enumerate(lines, 1) if pair[1].strip())
        return _from_records(Source(name, _TEXT_FIELDS[0]), numbered)
    if is_trec(first):
        return read_trec(lines)
    if "\t" in first.strip():
        held = list(_within_memory(lines))
        rows = [row for row in tsv_rows(held) if any(map(str.strip, row.cells))]
        if (column := find_field(_TEXT_FIELDS, rows[0].cells)) and find_field(
            _ID_FIELDS, rows[0].cells
        ):
            return _from_records(Source(name, column.strip()), named_rows(rows[0], rows[1:], name))
        if _start_with_ids(rows):
            return _from_pairs(rows, name)
        lines = iter(held)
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


def _from_pairs(rows: Iterable[Row], name: str) -> _Found:
    for line, (key, *text) in rows:
        if not text and key.strip():
            raise InputError(f"{name}, line {line}: no tab: each line is an id, a tab and the text")
        if key.strip() or any(map(str.strip, text)):
            yield line, re.sub(r'^"(.*)"$', r"\1", key.strip()), "\t".join(text).rstrip("\t")


def _from_records(source: Source, entries: Iterable[Entry]) -> _Found:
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
