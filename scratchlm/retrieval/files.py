"""Documents and queries with their ids, and lists of words, from users' files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from scratchlm._support.machine import require_memory
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option, quote
from scratchlm.retrieval.trec import is_trec, read_trec
from scratchlm.text.documents import RecordFile, text_column
from scratchlm.text.fields import Column, find_field
from scratchlm.text.files import DEFAULT_ENCODING, Paths, file_name, list_files, named_format

Documents: TypeAlias = Mapping[str, str] | Iterable[str]
"""Texts by their ids, or texts alone, whose ids are then "1", "2" and so on."""

Found: TypeAlias = Iterator[tuple[int, str | None, str]]
"""Each document's line number, its id if the file gives one, and its text."""

_TEXT = ("text", "contents", "query")
_ID = ("_id", "id", "docid", "docno", "pid", "qid", "query_id")
_STARTS_WITH_ID = re.compile(r'"?([^\s,;]*\d[^\s,;]*\t|[\w-]*\d"?[,;][^\d\s])')
_BYTES_PER_CHARACTER = 8


def read_documents(
    path: Paths,
    *,
    field: str | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, str]:
    """Read documents, or queries, as texts by their ids, from one file or folder or several.

    - Records: each one's `title` and its `field`. A table with no header has an id and a text.
    - TREC's topics or documents.
    - Plain text: each line that is not blank. In a folder, such a file is one document.

    A document with no id gets its line number, and among several files also the file's name.
    """
    files = list(_files([path] if isinstance(path, str | os.PathLike) else list(path)))
    documents: dict[str, str] = {}
    places: dict[str, tuple[str, int]] = {}
    size = checked = 0
    for each, label, in_folder in files:
        file = RecordFile(each, format, encoding)
        found: Found = _read_file(file, field)
        if in_folder and (format or named_format(each)) in (None, "text"):
            found = iter([(1, label, "\n".join(file.lines()))])
        for line, given, text in found:
            key = given.strip() if given is not None else f"{label}:{line}".removeprefix(":")
            if not key or key in places:
                problem = "the id is empty: give each document its own"
                if key:
                    other, number = places[key]
                    where = f"line {number}" + f" of {other}" * (other != file.name)
                    problem = f"the id {quote(key)} is also on {where}: change one"
                raise InputError(f"{file.name}, line {line}: {problem}")
            documents[key], places[key], size = text, (file.name, line), size + len(text)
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
    file = RecordFile(path, None, encoding)
    lines = file.lines()
    if file.format is not None:
        rows = file.records([(*_TEXT, "1")], words=1, comment="#")
        lines = ("\t".join(row.cells) if "1" in row.fields else row.text(_TEXT) for row in rows)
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


def _files(paths: list[PathLike]) -> Iterator[tuple[PathLike, str, bool]]:
    """Each file, its name within ids, and whether it was found in a folder."""
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            yield path, file_name(path) if len(paths) > 1 else "", False
            continue
        if all(Path(path, name).is_file() for name in ("corpus.jsonl", "queries.jsonl")):
            raise InputError(
                f"{path} is a BEIR data set: name the file {Path(path, 'corpus.jsonl')}"
            )
        for file in map(Path, list_files(path)):
            yield file, (file if len(paths) > 1 else file.relative_to(path)).as_posix(), True


def _read_file(file: RecordFile, field: str | None) -> Found:
    if file.format is None and is_trec(file.first_line):
        yield from read_trec(file.lines())
    elif not field and file.format in (None, "csv") and _starts_with_ids(file):
        file.format = file.format or ("tsv" if "\t" in "".join(file.peek()) else "csv")
        yield from _read_records(file, (*_TEXT, "2"))
    elif column := text_column(file, field, (*_TEXT, "2") if file.format == "tsv" else _TEXT):
        yield from _read_records(file, column)
    else:
        yield from ((n, None, line) for n, line in enumerate(file.lines(), 1) if line.strip())


def _starts_with_ids(file: RecordFile) -> bool:
    """Whether most of the first lines start with a word that has a digit, and a separator."""
    lines = list(filter(str.strip, file.peek()))
    return 2 * sum(bool(_STARTS_WITH_ID.match(line)) for line in lines) > len(lines)


def _read_records(file: RecordFile, column: Column) -> Found:
    """If the first record has an id, each must have one."""
    has_ids = None
    for record in file.records([column], only=[column, _ID, "title"]):
        names, key = tuple(record.fields), (*_ID, "1")
        if has_ids is None:
            has_ids = find_field(key, names) not in (None, find_field(column, names))
        if "1" not in names or isinstance(column, str):
            has_title = find_field("title", names) not in (None, find_field(column, names))
            parts = [record.text("title", numbers=True)] if has_title else []
            text = "\n\n".join(filter(None, [*parts, record.text(column, numbers=True)]))
        elif len(names) > 1:
            text = (", " if file.format == "csv" else "\t").join(record.cells[1:])
        else:
            cure = f"put a tab between the id and the text, or pass {option('format', 'text')}"
            raise record.error(f"there is no id: {cure}")
        if has_ids and type(record.get(key)) not in (str, int, float):
            raise record.error("there is no id that is a string or a number: give each its own")
        yield record.line, record.text(key, numbers=True) if has_ids else None, text
