"""Documents and queries with their ids, and lists of words, from users' files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from scratchlm._support.settings import suggests_keywords
from scratchlm.errors import InputError, quote
from scratchlm.retrieval.layouts import TEXT_FIELDS, Found, has_records, read_file, require_room
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix, opener
from scratchlm.text.documents import (
    JSON_SUFFIXES,
    RECORD_SUFFIXES,
    iter_documents,
)
from scratchlm.text.files import DEFAULT_ENCODING, Paths, file_name, list_files, read_lines

Documents: TypeAlias = Mapping[str, str] | Iterable[str]
"""Texts by their ids, or texts alone, whose ids are then "1", "2" and so on."""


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
        if in_folder and not has_records(file, field, encoding):
            found: Found = iter([(1, label, "\n".join(read_lines(file, encoding)))])
        else:
            found = read_file(file, field, encoding)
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


def read_list(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """Stop words or concepts: one a line or record, or separated by commas or tabs.

    `#` starts a comment.
    """
    lines: Iterable[str] = read_lines(path, encoding)
    if format_suffix(path) in JSON_SUFFIXES or has_records(path, None, encoding):
        lines = (document.text for document in iter_documents(path, TEXT_FIELDS, encoding))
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
