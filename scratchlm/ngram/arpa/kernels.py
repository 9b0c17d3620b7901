"""The hot loops of reading and writing the lines of an ARPA file."""

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import inline, kernel
from scratchlm.ngram.spellings import MISSING, Spellings, hashed, index, look_up

_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"
_POWERS_OF_10 = 10.0 ** np.arange(19)
LONGEST_NUMBER = 32
"""`write_lines` writes fewer bytes than this for a number and its separator."""


@kernel
def parse_lines(text: Ids, words: Spellings, ngrams: Ids, numbers: Floats) -> None:
    """The fast twin of `Parser.parse_line`, for lines that each end with a newline.

    Line i fills `ngrams[i]` (n,) and `numbers[i]` (2,). If it is anything but n known words after
    a decimal number, and perhaps before another, then `numbers[i, 0]` is NaN.
    """
    i = 0
    for line in range(len(ngrams)):
        log_prob, i = _read_number(text, i)
        for column in range(ngrams.shape[1]):
            start, digest = i, index(0)
            while not _ends_field(text[index(i)]):
                digest = hashed(digest, text[index(i)])
                i += 1
            found = look_up(words, text, start, i, digest)
            ngrams[line, column] = found
            log_prob = np.nan if found == MISSING else log_prob
            i = _skip_blanks(text, i)
        log_backoff = 0.0
        if text[index(i)] != _NEWLINE:
            log_backoff, i = _read_number(text, i)
        while text[index(i)] != _NEWLINE:
            log_prob, i = np.nan, i + 1
        i += 1
        numbers[line, 0] = np.nan if np.isnan(log_backoff) else log_prob
        numbers[line, 1] = log_backoff


@inline
def _ends_field(byte: int) -> bool:
    return byte <= _SPACE and (byte == _SPACE or byte == _TAB or byte == _NEWLINE)  # noqa: SIM109


@inline
def _skip_blanks(text: Ids, i: int) -> int:
    while text[index(i)] == _SPACE or text[index(i)] == _TAB:
        i += 1
    return i


@inline
def _read_number(text: Ids, i: int) -> tuple[float, int]:
    """The value of a field such as −1.25, or else NaN, and where the next field starts."""
    i = _skip_blanks(text, i)
    is_negative = text[index(i)] == _MINUS
    i += is_negative
    value, digits, whole_digits = 0, 0, -1
    while True:
        byte = text[index(i)]
        if _ZERO <= byte <= _ZERO + 9:
            value, digits = 10 * value + (byte - _ZERO), digits + 1
        elif byte == _POINT and whole_digits < 0:
            whole_digits = digits
        else:
            break
        i += 1
    number = np.nan
    if _ends_field(byte) and 0 < digits < len(_POWERS_OF_10):
        number = value / _POWERS_OF_10[digits - whole_digits if whole_digits >= 0 else 0]
    return -number if is_negative else number, _skip_blanks(text, i)


@kernel
def write_lines(ngrams: Ids, numbers: Floats, words: Spellings, text: Ids) -> int:
    """Write the lines of `ngrams` (count, n) and `numbers` (count, 1 or 2). Return their length."""
    data, starts, _ = words
    i = 0
    for line in range(len(ngrams)):
        for field in range(numbers.shape[1]):
            i = _write_number(numbers[line, field], text, i)
            if field == 0:
                text[index(i)], i = _TAB, i + 1
                for column in range(ngrams.shape[1]):
                    word = ngrams[line, column]
                    for j in range(starts[index(word)], starts[index(word + 1)]):
                        text[index(i)], i = data[j], i + 1
                text[index(i - 1)] = _TAB  # In place of the last word's space.
        i -= numbers.shape[1] == 1
        text[index(i)], i = _NEWLINE, i + 1
    return i


@inline
def _write_number(x: float, text: Ids, i: int) -> int:
    """Write x to 8 significant digits and at most 18 decimal places, with no exponent."""
    size, places = min(abs(x), 1e18), 0
    while places < len(_POWERS_OF_10) - 1 and 0 < size * _POWERS_OF_10[places] < 1e7:
        places += 1
    value, ten = index(size * _POWERS_OF_10[places] + 0.5), index(10)
    while places and value % ten == 0:
        value, places = value // ten, places - 1
    text[index(i)] = _MINUS
    i += x < 0 and value > 0
    digits = places + 1
    while digits < len(_POWERS_OF_10) and value >= _POWERS_OF_10[digits]:
        digits += 1
    end = i + digits + (places > 0)
    text[index(end - places - 1)] = _POINT
    for k in range(digits):  # From the last digit to the first, stepping over the point.
        text[index(end - 1 - k - (0 < places <= k))] = _ZERO + value % ten
        value //= ten
    return end
