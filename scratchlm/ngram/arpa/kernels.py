"""The hot loops of reading and writing the lines of an ARPA file."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel
from scratchlm.ngram.spellings import MISSING, PADDING, Spellings, hashed, index, look_up

_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"
_POWERS_OF_10 = 10.0 ** np.arange(19)
_FOUR_DIGITS = (_ZERO + np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10).astype(np.uint8)
_PLACES = 8
_LINES_AT_ONCE = 64
LONGEST_NUMBER = 24 + PADDING
"""`write_lines` needs less room than this for a number and its separator, with any excess."""


@kernel
def parse_lines(text: Ids, words: Spellings, ngrams: Ids, numbers: Floats) -> None:
    """The fast twin of `Parser.parse_line`, for lines that each end with a newline.

    Line i fills `ngrams[i]` (n,) and `numbers[i]` (2,). If it is anything but n known words after
    a decimal number, and perhaps before another, then `numbers[i, 0]` is NaN.
    """
    n, i = ngrams.shape[1], 0
    found = np.empty((_LINES_AT_ONCE * n, 3), np.uint64)
    for first in range(0, len(ngrams), _LINES_AT_ONCE):
        lines = min(_LINES_AT_ONCE, len(ngrams) - first)
        for line in range(lines):
            field, log_prob, log_backoff = 0, np.nan, 0.0
            while text[index(i)] != _NEWLINE:
                if text[index(i)] == _SPACE or text[index(i)] == _TAB:
                    i += 1
                    continue
                if 1 <= field <= n:
                    start, digest, row = i, index(0), index(line * n + field - 1)
                    while not _ends_field(text[index(i)]):
                        digest, i = hashed(digest, text[index(i)]), i + 1
                    found[row, 0], found[row, 1], found[row, 2] = start, i, digest
                else:
                    number, i = _read_number(text, i)
                    log_prob, log_backoff = (log_prob, number) if field else (number, 0.0)
                field += 1
                i += text[index(i)] != _NEWLINE
            i += 1
            if not n < field <= n + 2 or np.isnan(log_backoff):
                log_prob = np.nan
                found[line * n : line * n + n, :3] = 0
            numbers[first + line, 0], numbers[first + line, 1] = log_prob, log_backoff
        ids = ngrams[first : first + lines].reshape(lines * n)
        look_up(words, text, found, ids)
        for place in range(len(ids)):
            if ids[place] == MISSING:
                numbers[first + place // n, 0] = np.nan


@inline
def _ends_field(byte: int) -> bool:
    return byte <= _SPACE and (byte == _SPACE or byte == _TAB or byte == _NEWLINE)  # noqa: SIM109


@inline
def _read_number(text: Ids, i: int) -> tuple[float, int]:
    """The value of a field such as −1.25, or else NaN, and where the field ends."""
    is_negative = text[index(i)] == _MINUS
    i += is_negative
    value, digits, point, others = 0, 0, 0, 0
    while not _ends_field(text[index(i)]):
        byte = text[index(i)]
        if index(byte - _ZERO) < 10:
            value, digits = 10 * value + (byte - _ZERO), digits + 1
        else:  # One point is allowed, and nothing else.
            point, others = digits, others + 1 + (byte != _POINT)
        i += 1
    number = value / _POWERS_OF_10[index(min(digits - point, 18) * (others == 1))]
    number = number if (others <= 1) & (digits > 0) & (digits <= 18) else np.nan
    return -number if is_negative else number, i


@kernel
def write_lines(ngrams: Ids, numbers: Floats, words: Spellings, text: Ids) -> int:
    """Write the lines of `ngrams` (count, n) and `numbers` (count, 1 or 2). Return their length."""
    data, starts = words.data, words.starts
    i = 0
    for line in range(len(ngrams)):
        i = _write_number(numbers[line, 0], text, i)
        text[index(i)], i = _TAB, i + 1
        for column in range(ngrams.shape[1]):
            word = ngrams[line, column]
            start = starts[index(word)]
            length = int(np.int64(starts[index(word + 1)] - start))
            # A fixed length has no branch to mispredict. What follows overwrites the excess.
            _copy_8_bytes(data, start, text, index(i))
            _copy_8_bytes(data, start + index(8), text, index(i + 8))
            for j in range(PADDING, length):
                text[index(i + j)] = data[start + index(j)]
            i += length
        if numbers.shape[1] == 2:
            text[index(i - 1)] = _TAB  # In place of the last word's space.
            i = _write_number(numbers[line, 1], text, i) + 1
        text[index(i - 1)] = _NEWLINE
    return i


@inline
def _copy_8_bytes(source: Ids, start: np.uint64, target: Ids, at: np.uint64) -> None:
    """The compiler makes this one read and one write, because all the reading comes first."""
    packed = index(0)
    for j in range(8):
        packed |= index(source[start + index(j)]) << index(8 * j)
    for j in range(8):
        target[at + index(j)] = packed >> index(8 * j)


@inline
def _write_number(x: float, text: Ids, i: int) -> int:
    """Write x to 8 decimal places, or to none if they are all 0. Return where it ends."""
    ten, scaled = index(10), index(min(abs(x), 1e9) * 10**_PLACES + 0.5)
    whole, fraction = divmod(scaled, index(10**_PLACES))
    text[index(i)] = _MINUS
    i += 1 if x < 0 and scaled > 0 else 0
    point = i + 1
    while whole >= _POWERS_OF_10[index(point - i)]:
        point += 1
    for j in range(point - 1, i - 1, -1):
        text[index(j)], whole = _ZERO + whole % ten, whole // ten
    text[index(point)] = _POINT
    for j in range(4):
        text[index(point + 1 + j)] = _FOUR_DIGITS[fraction // index(10_000), j]
        text[index(point + 5 + j)] = _FOUR_DIGITS[fraction % index(10_000), j]
    return point + 1 + _PLACES if fraction > 0 else point
