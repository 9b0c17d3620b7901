"""A record: its fields, its place, and how a field is found by name."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from scratchlm.errors import InputError, option, quote

Fields: TypeAlias = dict[str, object]
"""A JSON object, or a row under its columns' names. With no header, those are "1", "2", …"""

Column: TypeAlias = str | tuple[str, ...]
"""A field's name, or its possible names from the best to the last resort."""

MAX_RECORD = 16_000_000
"""In characters. The Bible has about 4 million."""

_MISSING = object()
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")


class Record(NamedTuple):
    """One row or JSON object. `json` is its own line, if that is strict JSON."""

    fields: Fields
    file: str
    line: int
    unit: str = "line"
    json: str = ""

    @property
    def place(self) -> str:
        """The file and the line, for a message. Parquet has rows, and a JSON array has items."""
        return f"{self.file}, {self.unit} {self.line}"

    @property
    def cells(self) -> list[str]:
        """The values as strings, without the blank ones at the end."""
        return without_blank_end([str(value) for value in self.fields.values()])

    def error(self, problem: str) -> InputError:
        """An error about this record."""
        return InputError(f"{self.place}: {problem}")

    def get(self, column: Column, default: object = None) -> object:
        """A field's value. `translation.de` is the field `de` of the object `translation`."""
        if (name := find_field(column, tuple(self.fields))) is not None:
            return self.fields[name]
        for name in names_of(column):
            outer, dot, inner = name.partition(".")
            if dot and isinstance(fields := self.get(outer), dict):
                return self._replace(fields=fields).get(inner, default)
        return default

    def value(self, column: Column) -> object:
        """The value of a field that must exist."""
        if (value := self.get(column, _MISSING)) is _MISSING or isinstance(value, dict):
            if "1" in self.fields and (number := names_of(column)[-1]).isdecimal():
                raise self.error(f"column {number} is missing: {listed(self.cells)}")
            names = [
                f"{name}.{key}".removesuffix(".")
                for name, inner in self.fields.items()
                for key in (inner if isinstance(inner, dict) else [""])
            ]
            raise self.error(no_such_field(column, names))
        return value

    def text(self, column: Column, *, numbers: bool = False) -> str:
        """A field that is a string, or a number if `numbers` allows it. Null is an empty text."""
        value = self.fields.get(column) if isinstance(column, str) else None
        if value is None:
            value = self.value(column)
        if isinstance(value, str) and len(value) <= MAX_RECORD:
            return value
        if value is None or (numbers and type(value) in (int, float)):
            return "" if value is None else str(value)
        if isinstance(value, str):
            raise too_long(self.place)
        raise self.error(f"the field {names_of(column)[0]!r} is not a string")

    def number(self, column: Column) -> float:
        """A field that is a finite number, or spells one."""
        if (number := parse_number(value := str(self.value(column)))) is None:
            name = names_of(column)[0]
            raise self.error(f"the {name} is {quote(value)}, not a number such as -12.5")
        return number


def names_of(column: Column) -> tuple[str, ...]:
    """A column's possible names."""
    return (column,) if isinstance(column, str) else column


@lru_cache(maxsize=64)  # Most files have the same names in every record.
def find_field(column: Column, names: tuple[str, ...]) -> str | None:
    """The column's first name that exists, as the file spells it: `Query ID` for `query_id`."""
    spellings = {_plain(name): name for name in reversed(names)}
    for name in names_of(column):
        if (found := name if name in names else spellings.get(_plain(name))) is not None:
            return found
    return None


def parse_number(text: str) -> float | None:
    """A finite number, or None. A comma is a decimal point unless it could mark thousands."""
    text = text.strip().replace("−", "-")
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def without_blank_end(cells: list[str]) -> list[str]:
    """Spreadsheets save the empty columns that were once used."""
    return cells[: next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)]


def no_such_field(column: Column, names: Iterable[str]) -> str:
    """The message for a missing field."""
    wanted, names = names_of(column)[0], tuple(names)
    choose = f"choose among {listed(names)} with {option('field')}"
    if wanted == "text" and find_field(
        ("messages", "conversations", "instruction", "chosen", "completion"), names
    ):
        choose = (
            f"these are conversations, which train transformer with {option('init')} learns from a "
            f"file (not a pipe); to read only one field, as plain text, {choose}"
        )
    return f"there is no field {wanted!r}: {choose}"


def too_long(place: str) -> InputError:
    """The error for a record past `MAX_RECORD`."""
    return InputError(f"{place}: a record may have {MAX_RECORD:,} characters at most: divide it")


def listed(names: Iterable[str]) -> str:
    """The first names, for a message."""
    shown = [quote(name) for name in names]
    return ", ".join(shown[:30]) + ", …" * (len(shown) > 30)


def _plain(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
