"""Writing a value as one line of JSON."""

import base64
import json
import math
from collections.abc import Mapping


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


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_json_type).encode
