"""The one reader of users' documents: plain text, JSON Lines, CSV, TSV or Parquet."""

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import NamedTuple, TypeAlias, cast

from scratchlm.errors import InputError, ScratchlmWarning, quote
from scratchlm.storage import PathLike
from scratchlm.text.compression import format_suffix
from scratchlm.text.files import (
    DEFAULT_ENCODING,
    Paths,
    Reading,
    file_name,
    list_files,
    read_lines,
    split_lines,
)
from scratchlm.text.tables import Fields, csv_rows, named_rows, parquet_rows, tsv_rows

Field: TypeAlias = str | Sequence[str] | None
"""The field that holds the text. None is `text`. Several names are defaults, tried in order."""

Entry: TypeAlias = tuple[int, str | Fields]
"""A line's number, with the line (of text, or of JSON that is not yet parsed) or a table's row."""

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
RECORD_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".parquet")

_MISSING = object()
_JSON = json.JSONDecoder(strict=False)


class Document(NamedTuple):
    """A record's text with all its `fields`, or a line of plain text, whose `fields` is None."""

    text: str
    fields: Fields | None
    file: str
    line: int

    @property
    def place(self) -> str:
        """The file and the line, for a message. Parquet has rows instead of lines."""
        unit = "row" if format_suffix(self.file) == ".parquet" else "line"
        return f"{self.file}, {unit} {self.line}"


class Source(NamedTuple):
    """How one file's entries become documents. `field` is None for plain text."""

    file: str
    field: str | None

    def document(self, line: int, entry: str | Fields) -> Document:
        """Parse one entry. A field that is null counts as empty text."""
        if self.field is None:
            return Document(str(entry), None, self.file, line)
        fields = parse_record(entry, self.file, line)
        text = fields[self.field] if self.field in fields else _nested(fields, self.field)
        if isinstance(text, str | None):
            return Document(text or "", fields, self.file, line)
        place = Document("", fields, self.file, line).place
        if text is not _MISSING and not isinstance(text, dict):
            raise InputError(f"{place}: the field {self.field!r} is not a string")
        raise InputError(
            f"{place}: there is no field {self.field!r}: choose among {_listed(_names(fields))} "
            "with --field"
        )


def parse_block(source: Source, entries: Sequence[Entry]) -> tuple[list[str], list[Fields]]:
    """The texts and the fields of many records: the fast twin of `Source.document`."""
    records: list[Fields] = []
    try:
        for _, entry in entries:
            record, end = _JSON.raw_decode(entry) if isinstance(entry, str) else (entry, len(entry))
            if end != len(entry):
                break
            records.append(record)
        texts = [record[source.field or ""] for record in records]
        if len(texts) == len(entries) and set(map(type, texts)) == {str}:
            return cast(list[str], texts), records
    except (ValueError, LookupError, TypeError, RecursionError):
        pass  # The plain way reads an unusual record, or names the line of a bad one.
    documents = list(starmap(source.document, entries))
    return [each.text for each in documents], [each.fields or {} for each in documents]


def iter_documents(
    paths: Paths, field: Field = None, encoding: str = DEFAULT_ENCODING, format: str | None = None
) -> Iterator[Document]:
    """Yield each record, and each line of plain text, blank or not, of files and folders."""
    for path in list_files(paths, encoding):
        source, entries = open_documents(path, field, encoding, None, format)
        yield from starmap(source.document, entries)


def iter_texts(
    paths: Paths, field: Field = None, encoding: str = DEFAULT_ENCODING, format: str | None = None
) -> Iterator[Iterable[str]]:
    """Yield the lines of each text. A record is one text, and so is a whole plain file."""
    for path in list_files(paths, encoding):
        source, entries = open_documents(path, field, encoding, None, format)
        if source.field is None:
            yield (str(line) for _, line in entries)
        else:
            for document in starmap(source.document, entries):
                yield split_lines(document.text) or [""]


def open_texts(
    path: PathLike,
    field: Field = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
    reading: Reading | None = None,
) -> tuple[bool, Iterator[str]]:
    """Whether one file has records, and then each record's text, or else each line."""
    source, entries = open_documents(path, field, encoding, reading, format)
    return source.field is not None, (each.text for each in starmap(source.document, entries))


def open_documents(
    path: PathLike,
    field: Field = None,
    encoding: str = DEFAULT_ENCODING,
    reading: Reading | None = None,
    format: str | None = None,
) -> tuple[Source, Iterator[Entry]]:
    """Find one file's format, and start to read it. Another thread may parse the entries.

    The suffix names the format. Without such a suffix, as on standard input, a file is JSON Lines
    if it starts with an object that has the field, and a table if its first row names a field
    that was asked for.
    """
    name, suffix = file_name(path), f".{format}" if format else format_suffix(path)
    if format == "text":
        return Source(name, None), enumerate(read_lines(path, encoding, reading), 1)
    is_chosen = isinstance(field, str)
    wanted = [field] if isinstance(field, str) else list(field or ["text"])
    if suffix == ".parquet":
        return _records(name, parquet_rows(path, reading), wanted)
    first, lines = first_line(read_lines(path, encoding, reading))
    keys = json_keys(first)
    if suffix in JSON_SUFFIXES or (keys and (is_chosen or find_field(wanted, keys))):
        return _records(name, json_entries(first, lines, name), wanted)
    if first and (suffix in RECORD_SUFFIXES or is_chosen):
        is_tsv = suffix == ".tsv" or (suffix != ".csv" and "\t" in first)
        columns = _columns(first, is_tsv)
        if find_field(wanted, columns):
            rows = tsv_rows(lines) if is_tsv else csv_rows(lines, name)
            header = next(row for row in rows if find_field(wanted, row.cells))
            return _records(name, named_rows(header, rows, name), wanted)
        problem = f"{name} has no column {wanted[0]!r} in its first row ({_listed(columns)})"
        if suffix not in RECORD_SUFFIXES:
            message = "--field has no effect on plain text, which is read as lines"
        elif is_chosen:
            raise InputError(f"{problem}: choose one of those with --field")
        else:
            message = f"{problem}, so it is read as lines: to read one column, pass --field"
        warnings.warn(message, ScratchlmWarning, stacklevel=3)
    return Source(name, None), enumerate(lines, 1)


def find_field(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The first wanted name that exists, as the file spells it: perhaps `Text` for `text`."""
    names = list(names)
    for name in wanted:
        alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
        if alike:
            return name if name in alike else alike[0]
    return None


def first_line(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The first line that has text, or "", and all the lines again."""
    start = []
    for line in lines:
        start.append(line)
        if line.strip(" \t,;") and not line.startswith("sep="):
            return line, chain(start, lines)
    return "", iter(start)


def json_keys(line: str) -> list[str]:
    """The keys of a line that is a JSON object. Any other line has none."""
    try:
        return list(parse_record(line, "", 0)) if line.lstrip().startswith("{") else []
    except InputError:
        return []


def json_entries(first: str, lines: Iterator[str], name: str) -> Iterator[Entry]:
    """The lines of JSON Lines, or the numbered objects of a file that is one JSON array."""
    if format_suffix(name) != ".json" or not first.lstrip().startswith("["):
        return ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    array = _parse_json("\n".join(lines), name, 1)
    if not isinstance(array, list) or not all(isinstance(item, dict) for item in array):
        raise InputError(f'{name} is not a list of objects, such as [{{"text": "some words"}}]')
    return enumerate(array, 1)


def parse_record(entry: str | Fields, name: str, line: int) -> Fields:
    """A line of JSON as an object. A row stays as it is."""
    record = _parse_json(entry, name, line) if isinstance(entry, str) else entry
    if not isinstance(record, dict):
        raise InputError(f'{name}, line {line}: not an object, such as {{"text": "some words"}}')
    return record


def _parse_json(text: str, name: str, line: int) -> object:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, line {line + getattr(error, 'lineno', 1) - 1}: malformed JSON "
            f"({getattr(error, 'msg', 'too deep or too long')}): "
            'each line must be one object, such as {"text": "some words"}'
        ) from None


def _records(
    name: str, entries: Iterator[Entry], wanted: list[str]
) -> tuple[Source, Iterator[Entry]]:
    """The first record decides which of the wanted names is the field."""
    for line, entry in entries:
        field = find_field(wanted, parse_record(entry, name, line)) or wanted[0]
        return Source(name, field), chain([(line, entry)], entries)
    return Source(name, wanted[0]), entries


def _nested(value: object, path: str) -> object:
    """The field `translation.de` is the field `de` of the object `translation`."""
    for key in path.split("."):
        value = value.get(key, _MISSING) if isinstance(value, dict) else _MISSING
    return value


def _names(fields: Fields) -> Iterator[str]:
    for name, value in fields.items():
        yield from [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]


def _columns(line: str, is_tsv: bool) -> list[str]:
    try:
        return next(tsv_rows([line]) if is_tsv else csv_rows([line], "")).cells
    except InputError:
        return [line]


def _listed(names: Iterable[str]) -> str:
    shown = [quote(name) for name in names]
    return ", ".join(shown[:30]) + ", …" * (len(shown) > 30)
