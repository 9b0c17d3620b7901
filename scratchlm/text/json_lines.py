"""Reading records from JSON, and writing a value as one line of it."""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, repeat
from typing import Any

from scratchlm.errors import InputError
from scratchlm.text.fields import Column, Record

MAX_DEPTH = 100
"""How deep objects and arrays may be nested."""

_EXAMPLE = '{"text": "some words"}'
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# An escaped backslash, a whole surrogate pair, or (in the group) half of one.
_ESCAPE = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def json_records(lines: Iterable[str], name: str, first: int = 1) -> Iterator[Record]:
    """The object on each line that is not blank. `first` is the first line's number."""
    for number, line in enumerate(lines, first):
        if not (line := line.strip()):
            continue
        try:  # This is the fast way, for a line that needs no check and no repair.
            fields, end = _scan_strictly(line, 0)
        except (ValueError, RecursionError, StopIteration):
            end = 0
        if end != len(line) or ("\\" in line and _SURROGATE.search(line)):
            fields, line = _parse(line, name, number), ""
        if not isinstance(fields, dict):
            raise InputError(f"{name}, line {number}: not an object, such as {_EXAMPLE}")
        if not line or ((line.rfind("{") or "[" in line) and len(line) > 2 * MAX_DEPTH):
            _check_depth(fields, name, number)  # Any other line has too few brackets to need it.
        yield Record(fields, name, number, "line", line)


def texts_at_once(lines: list[str], field: Column, absent: Set[str]) -> list[str] | None:
    """The fast twin of each record's `text(field)`, with no Python call for a line.

    The lines are stripped. It gives None if one needs a repair or a check, or has an `absent` name.
    """
    if any(_ESCAPE.findall("".join(filter(_SURROGATE.search, lines)))):
        return None
    try:
        # Each object is followed by where it ends. Keeping pairs would wake the garbage collector.
        found = list(chain.from_iterable(map(_scan_strictly, lines, repeat(0))))
        objects, ends = found[::2], found[1::2]
        texts: list[Any] = list(map(dict.get, objects, repeat(field)))
        if "[" in (whole := "".join(lines)) or whole.count("{") > len(lines):
            _check_depth(objects, "", 0)
    except (ValueError, TypeError, RecursionError):
        return None
    is_sound = ends == list(map(len, lines)) and set(map(type, texts)) == {str}
    return texts if is_sound and all(map(absent.isdisjoint, objects)) else None


def array_records(text: str, name: str) -> Iterator[Record]:
    """The objects of a file that is one array."""
    array = _parse(text, name, 1)
    if not isinstance(array, list) or not all(isinstance(item, dict) for item in array):
        raise InputError(f"{name} is not a list of objects, such as [{_EXAMPLE}]")
    _check_depth(array, name, 1)
    return (Record(fields, name, number, "item") for number, fields in enumerate(array, 1))


def _parse(text: str, name: str, line: int) -> object:
    """JSON as Python writes it, with NaN. Half of a surrogate pair becomes U+FFFD."""
    try:
        mended = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
        return json.loads(mended, strict=False)
    except RecursionError:
        raise _too_deep(name, line) from None
    except ValueError as error:
        raise InputError(
            f"{name}, line {line + getattr(error, 'lineno', 1) - 1}: malformed JSON "
            f"({getattr(error, 'msg', 'a number is too long')}): "
            f"each line must be one object, such as {_EXAMPLE}, or the whole file a list of them"
        ) from None


def _check_depth(value: Any, name: str, line: int) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [v for values in inner for v in values if type(v) in (dict, list)]):
            return
    raise _too_deep(name, line)


def _too_deep(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}: JSON may be nested {MAX_DEPTH} levels deep at most")


def to_json(value: object) -> str:
    """One line of strict JSON: a number that is not finite is null, and a date is a string."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_json_type(value: object) -> object:
    """Parquet has types that JSON lacks."""
    if isinstance(value, Mapping):
        return dict(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


# `int` raises a ValueError for NaN and Infinity.
_scan_strictly = vars(json.JSONDecoder(parse_constant=int))["scan_once"]
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_json_type).encode
