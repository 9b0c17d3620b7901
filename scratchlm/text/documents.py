"""The one reader, which turns a file, a folder or standard input into records.

A kind of data is a few lines on it, which name their columns:

    for record in read_records(paths, ["question", ("answer", "label")]):
        question, answer = record.text("question"), record.number(("answer", "label"))

A number among a column's names is its position in a table that has no header.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from scratchlm._support.writing import PathLike
from scratchlm.errors import SettingsError, option, warn
from scratchlm.text.fields import MAX_RECORD, Column, Record, names_of, too_long
from scratchlm.text.files import (
    DEFAULT_ENCODING,
    FORMATS,
    Paths,
    Reading,
    file_name,
    lines_with_ends,
    list_files,
    named_format,
    split_lines,
    without_end,
)
from scratchlm.text.json_lines import array_records, json_records
from scratchlm.text.parquet import parquet_records
from scratchlm.text.tables import (
    FIRST_ROWS,
    choose_separator,
    find_header,
    first_rows,
    needs_header,
    split_rows,
    table_records,
)

# An object, perhaps in an array, and perhaps after comments or a Markdown fence.
_STARTS_JSON = re.compile(r'\s*((```|//|#).*\n\s*)*(\[\s*)?\{\s*"[^"]*"\s*:')
# What a table's first lines have, and prose seldom does.
_LIKE_A_TABLE = re.compile(r"(?i)\t|[,;][^\s\d]|[,;] text\b|^(text,|sep=|#|```)")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_MOST_LINES_AHEAD = 10_000
_MOST_CHARACTERS_AHEAD = 1 << 20


def read_records(
    paths: Paths,
    columns: Sequence[Column],
    *,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> Iterator[Record]:
    """The records of files and folders, with all their fields. A table must have the `columns`."""
    for path in list_files(paths):
        yield from RecordFile(path, format, encoding).records(columns)


class RecordFile:
    """One file, which is read once: as `records`, or as `lines` of plain text.

    `format` is the one that was given, or else that the suffix names. Failing both, it is "json"
    if the file starts with a JSON object, and otherwise None.
    """

    def __init__(
        self, path: PathLike, format: str | None, encoding: str, reading: Reading | None = None
    ) -> None:
        if format is not None and format not in FORMATS:
            raise SettingsError(f"{option('format')} must be one of {', '.join(FORMATS)}")
        self.path, self.name, self.format = path, file_name(path), format or named_format(path)
        self._reading = reading
        self._ahead: list[str] = []
        newline = "" if self.format == "csv" else "\n"
        self._rest = lines_with_ends(path, encoding, reading, newline=newline)
        if self.format is None:
            start = self.peek(5 if re.match(r"[\[{]$|```|//|#", self.first_line) else 1)
            self.format = "json" if _STARTS_JSON.match("".join(start)) else None

    @property
    def first_line(self) -> str:
        """The first line that is not blank, without the spaces around it."""
        return next(filter(None, map(str.strip, self.peek(1))), "")

    @property
    def is_json_lines(self) -> bool:
        """Whether each line is a JSON object, and not the whole file an array of them."""
        return self.format in ("json", "jsonl") and not self.first_line.startswith("[")

    def peek(self, count: int = FIRST_ROWS) -> list[str]:
        """The first lines, of which at least `count` have text. They stay to be read."""
        ahead = self._ahead
        count -= sum(bool(line.strip(" \t\r\n,;")) for line in ahead)
        while count > 0 and len(ahead) < _MOST_LINES_AHEAD:
            if (ahead and len(ahead[-1]) > MAX_RECORD) or not (line := next(self._rest, "")):
                break
            ahead.append(line)
            count -= bool(line.strip(" \t\r\n,;"))
        return [line[:_MOST_CHARACTERS_AHEAD] for line in ahead]

    def is_plain(self, column: Column, is_chosen: bool) -> bool:
        """Whether the file is lines of text. `is_chosen` is whether the user named the column.

        A file of no known format is a table if a header has the column. If the column was chosen,
        or the file is piped, a first row of other names makes it a table too, and so an error.
        """
        if self.format is not None:
            return self.format == "text"
        is_piped = self.path == "-"
        start = self.peek(1 if is_piped else FIRST_ROWS)  # A pipe may wait for each line's answer.
        if not is_chosen and not _LIKE_A_TABLE.search("".join(start)):
            return True
        if is_chosen and names_of(column)[0].isdecimal():
            return False
        rows = first_rows(self.peek(), choose_separator(self.peek(), "\t,;", [column], 0))
        header, rows = find_header(rows, [column]), [row for row in rows if row.filled]
        if header and len(header.filled) == 1:
            return not (is_chosen and header == rows[0])
        top = rows[rows.index(header) :] if header else rows
        if len(top) < 2 or not 1 < len(top[0].cells) == len(top[1].cells):
            return not (header and is_chosen)
        is_names = all(map(_NAME.fullmatch, top[0].filled if header else top[0].cells))
        if header:  # In prose, a space follows a comma.
            return not (is_chosen or is_names) and any(c.startswith(" ") for c in header.cells)
        return not (is_names and (is_chosen or is_piped))

    def lines(self, *, are_records: bool = True) -> Iterator[str]:
        """The lines without their ends. Unless each is a record, one may be past `MAX_RECORD`."""
        return map(without_end, self.whole_lines() if are_records else self._all())

    def records(
        self,
        columns: Sequence[Column],
        *,
        only: Sequence[Column] | None = None,
        words: int = 0,
        comment: str | None = None,
    ) -> Iterator[Record]:
        """The records. A table's header is the first row that has all the `columns`.

        only: the columns that will be used, if not all. Parquet then reads no others.
        words: for a table that people type, whose separator may be a comma or a space whatever
            the suffix. Spaces cut a line into at most this many cells.
        comment: what starts a line of a table that is to be left out.
        """
        if self.format == "parquet":
            return parquet_records(self.path, only, self._reading)
        if self.is_json_lines:
            return json_records(self.whole_lines(), self.name)
        if self.format in ("json", "jsonl"):
            return array_records("".join(self._all()), self.name)

        def uncommented(line: str) -> str:
            return "\n" if comment and line.startswith(comment) else line

        if re.fullmatch("sep=.?", self.first_line):  # Excel's way to name the separator.
            self._ahead[0] = "\n"
        start = list(map(uncommented, self.peek()))
        separator = choose_separator(start, self._separators(start, columns, words), columns, words)
        rows = split_rows(map(uncommented, self.whole_lines()), separator, self.name, words)
        # In a typed table, a header shows itself by a word where a number belongs.
        is_numbered = all(names_of(column)[0].isdecimal() for column in columns)
        return table_records(rows, self.name, columns, starts_with_data=is_numbered or words > 0)

    def _separators(self, start: list[str], columns: Sequence[Column], words: int) -> str:
        """Sentences have commas, so with no header to show otherwise, they are cut only at tabs."""
        if self.format == "csv":
            return ",;\t"
        has_header = any(find_header(first_rows(start, each), columns) for each in ",;")
        return "\t,;" if words or needs_header(columns) or has_header else "\t"

    def _all(self) -> Iterator[str]:
        return chain(self._ahead, self._rest)

    def whole_lines(self) -> Iterator[str]:
        """The lines with their ends, each of which is short enough to be a record."""
        for number, line in enumerate(self._all(), 1):
            if len(line) > MAX_RECORD:
                raise too_long(f"{self.name}, line {number}")
            yield line


class Document(NamedTuple):
    """A record's text, or a line of plain text."""

    text: str
    is_record: bool
    file: str
    line: int


def iter_documents(
    paths: Paths,
    field: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
) -> Iterator[Document]:
    """Yield each record, and each line of plain text, blank or not, of files and folders."""
    for path in list_files(paths):
        file = RecordFile(path, format, encoding)
        if column := text_column(file, field):
            records = file.records([column], only=[column])
            yield from (Document(each.text(column), True, file.name, each.line) for each in records)
        else:
            yield from (Document(s, False, file.name, n) for n, s in enumerate(file.lines(), 1))


def iter_texts(
    paths: Paths,
    field: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
) -> Iterator[Iterable[str]]:
    """Yield the lines of each text. A record is one text, and so is a whole plain file."""
    for path in list_files(paths):
        has_records, texts = open_texts(path, field, encoding, format)
        yield from (split_lines(text) or [""] for text in texts) if has_records else [texts]


def open_texts(
    path: PathLike,
    field: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    format: str | None = None,
    reading: Reading | None = None,
) -> tuple[bool, Iterator[str]]:
    """Whether one file has records, and then each record's text, or else each line."""
    file = RecordFile(path, format, encoding, reading)
    if column := text_column(file, field):
        return True, (record.text(column) for record in file.records([column], only=[column]))
    return False, file.lines(are_records=False)


def text_column(file: RecordFile, field: str | None, default: Column = "text") -> Column | None:
    """The column that has a file's text, or None if the file is plain text."""
    if not file.is_plain(field or default, is_chosen=field is not None):
        return field or default
    if field is not None:
        message = f"{option('field')} has no effect on plain text, which is read as lines"
        warn(message)
    return None
