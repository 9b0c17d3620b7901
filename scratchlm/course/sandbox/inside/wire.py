"""Values as lines of JSON. Unlike unpickling, decoding can only ever build plain data."""

import base64
import json
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

MAX_BYTES = 4_000_000
"""The longest line that the parent reads."""

_MAX_NUMBERS = 100_000
_DTYPES = {np.dtype(order + code).str for code in "?bhiqBHIQefd" for order in "<>"}


class Opaque:
    """Stands for an object that is not plain data. It equals nothing."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return f"<{self.description}>"


def dumps(value: object) -> bytes:
    """One line, with its end."""
    return json.dumps(_encode(value)).encode() + b"\n"


def loads(line: bytes) -> Any:
    """The inverse of `dumps`. Raises ValueError for any line that it could not have written."""
    try:
        return json.loads(line, object_hook=_decode)
    except (TypeError, RecursionError, OverflowError) as error:
        raise ValueError("not a message") from error


def seed_of(generator: "np.random.Generator") -> object:
    """The number that was given to `np.random.default_rng`."""
    return getattr(generator.bit_generator.seed_seq, "entropy", None)


def _encode(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _encode_array(np.asarray(value))
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):  # Fraction, Decimal.
        return float(value)
    if isinstance(value, Mapping):
        pairs = [[_encode(key), _encode(item)] for key, item in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    if isinstance(value, Iterable):
        items = [_encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": items}
        return {"set": items} if isinstance(value, Set) else items
    if isinstance(value, np.random.Generator):  # It travels as its seed, so it arrives unused.
        return {"generator": seed_of(value)}
    if isinstance(value, Opaque):
        return {"opaque": value.description}
    return {"opaque": f"{type(value).__name__} object"}


def _encode_array(array: np.ndarray) -> object:
    if array.size > _MAX_NUMBERS:
        return {"opaque": f"array of shape {array.shape}"}
    if array.dtype == np.longdouble:
        array = array.astype(np.float64)
    if array.dtype.str not in _DTYPES:
        return _encode(array.tolist())
    data = base64.b64encode(array.tobytes()).decode()
    return {"array": [array.dtype.str, array.shape, data]}


def _decode(tagged: dict[str, Any]) -> object:
    ((tag, content),) = tagged.items()
    if tag == "array":
        dtype, shape, data = content
        if dtype not in _DTYPES or max(shape, default=0) > _MAX_NUMBERS:
            raise ValueError("not an array of numbers")
        return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()[()]
    if tag == "generator":
        return np.random.default_rng(int(content))
    if tag == "counter":
        return Counter(dict(content))
    if tag == "opaque":
        return Opaque(str(content))
    if tag not in ("dict", "tuple", "set"):
        raise ValueError("an unknown tag")
    return {"dict": dict, "tuple": tuple, "set": set}[tag](content)
