"""Reading documents, queries and word lists, and writing a TREC run."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from scratchlm.errors import InputError, ScratchlmWarning
from scratchlm.retrieval.results import Hit
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, opener, read_lines

Documents: TypeAlias = Mapping[str, str] | Iterable[str]
"""Texts by their ids, or texts alone, whose ids are then "1", "2" and so on."""

# What often lies beside text files. Any other file that is not text is an error.
_NOT_TEXT = re.compile(r".*\.(npz|zip|pdf|docx?|xlsx?|pptx?|png|jpe?g|gif|db)|desktop\.ini", re.I)


def read_documents(path: PathLike, *, encoding: str = DEFAULT_ENCODING) -> dict[str, str]:
    """Read documents, or queries, as texts by their ids.

    - A folder: each file is a document, and its id is its path within the folder.
    - JSON Lines, as in BEIR: objects with `_id`, `text` and perhaps `title`.
    - `.tsv`, as in MS MARCO: an id, a tab and the text.
    - Any other file: each line that is not blank, and its id is its line number.
    """
    if path != "-" and Path(path).is_dir():
        return _read_folder(Path(path), encoding)
    name = "standard input" if path == "-" else path
    lines = (pair for pair in enumerate(read_lines(path, encoding), 1) if pair[1].strip())
    first = next(lines, None)
    if first is None:
        raise InputError(f"{name} is empty: it has no text")
    lines = chain([first], lines)  # type: ignore[assignment]
    suffix = (Path(path) if opener(path) is open else Path(path).with_suffix("")).suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json") or re.match(r'\s*\{\s*"', first[1]):
        parse = _parse_json
    elif suffix == ".tsv":
        parse = _parse_tsv
    else:
        return {str(number): line for number, line in lines}

    documents: dict[str, str] = {}
    numbers: dict[str, int] = {}
    for number, line in lines:
        try:
            key, text = parse(line)
            if not key:
                raise InputError("the id is empty: give each line its own")
            if numbers.setdefault(key, number) != number:
                raise InputError(f"the id {key!r} is also on line {numbers[key]}: change one")
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
        documents[key] = text
    return documents


def read_list(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """Stop words or concepts: one a line, or parted by commas or tabs. `#` starts a comment."""
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in read_lines(path, encoding))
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


def trec_run(
    results: Iterable[tuple[str, Sequence[Hit]]], name: str = "scratchlm"
) -> Iterator[str]:
    """The lines "query Q0 document rank score name" for pairs of a query's id and its hits.

    White space parts the columns, so in an id it is written as in a URL: my%20notes.txt.
    """
    queries: dict[str, str] = {}
    documents: dict[str, str] = {}
    tag = _column(name, {})
    for query, hits in results:
        topic = _column(str(query), queries)
        for rank, hit in enumerate(hits, 1):
            # Evaluators sort by the score again, so rounding it would reorder the run.
            yield f"{topic} Q0 {_column(hit.id, documents)} {rank} {float(hit.score)!r} {tag}"


def _column(key: str, written: dict[str, str]) -> str:
    column = re.sub(r"\s", lambda space: quote(space[0]), key)
    if written.setdefault(column, key) != key:
        raise InputError(
            f"a run would spell both {key!r} and {written[column]!r} {column}: rename one"
        )
    return column


def _read_folder(folder: Path, encoding: str) -> dict[str, str]:
    if (folder / "corpus.jsonl").is_file():
        raise InputError(f"{folder} is a BEIR data set: name the file {folder / 'corpus.jsonl'}")
    names = sorted(name.as_posix() for name in _visible_files(folder, Path()))
    skipped = dict.fromkeys(name for name in names if _NOT_TEXT.fullmatch(Path(name).name))
    if len(skipped) == len(names):
        raise InputError(f"{folder} has no text files: save the documents as plain text")
    if skipped:
        message = f"left out {len(skipped)} of the files as not text, such as {next(iter(skipped))}"
        warnings.warn(message, ScratchlmWarning, stacklevel=3)
    return {
        name: "\n".join(read_lines((folder / name).absolute(), encoding))
        for name in names
        if name not in skipped
    }


def _visible_files(root: Path, inner: Path) -> Iterator[Path]:
    """Unlike `rglob`, this fails on a folder that it may not read, and never enters `.git`."""
    for path in (root / inner).iterdir():
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield inner / path.name
        elif path.is_dir() and not path.is_symlink():
            yield from _visible_files(root, inner / path.name)


def _parse_json(line: str) -> tuple[str, str]:
    cure = 'each line must be one object, such as {"_id": "1", "text": "some words"}'
    try:
        entry = json.loads(line, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"malformed JSON ({getattr(error, 'msg', 'too deep')}): {cure}") from None
    if not isinstance(entry, dict):
        raise InputError(f"not an object: {cure}")
    key = entry.get("_id", entry.get("id"))
    if not isinstance(key, str):
        raise InputError(f'no "_id" that is a string or a number: {cure}')
    if "text" not in entry:
        raise InputError(f'no "text": {cure}')
    parts = [part for part in (entry.get("title"), entry["text"]) if part not in (None, "")]
    if not all(isinstance(part, str) for part in parts):
        raise InputError(f'"title" or "text" is not a string: {cure}')
    return key.strip(), "\n\n".join(parts)


def _parse_tsv(line: str) -> tuple[str, str]:
    key, tab, text = line.partition("\t")
    if not tab:
        raise InputError("no tab: each line of a .tsv file is an id, a tab and the text")
    return key.strip(), text
