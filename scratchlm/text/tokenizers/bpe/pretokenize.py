"""Cutting text into the "words" that no token may cross, by GPT-2's rules.

A word is a contraction ('ll), or a run of letters, of digits, or of other symbols, with the one
space before it. The white space that is left makes words too, so nothing is lost.
"""

import re
from functools import cache

_GPT2 = re.compile(
    r"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+| ?[0-9]+| ?[^\sA-Za-z0-9]+|\s+(?!\S)|\s+", re.ASCII
)
_SINGLE_DIGITS = re.compile(
    r"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+|[0-9]| ?[^\sA-Za-z0-9]+|\s+(?![^\s0-9])|\s+", re.ASCII
)


def split_words(text: str, split_digits: bool = False) -> list[str]:
    """The words of a text. Joined, they are the text. With `split_digits`, each digit is one."""
    # Python's patterns cannot say "any Unicode letter", so they run on an ASCII copy of the text.
    ascii_copy = text if text.isascii() else "".join(map(_ascii_stand_in, text))
    pattern = _SINGLE_DIGITS if split_digits else _GPT2
    return [text[match.start() : match.end()] for match in pattern.finditer(ascii_copy)]


@cache
def _ascii_stand_in(character: str) -> str:
    if character.isascii():
        return character
    if character.isalpha():
        return "A"
    if character.isnumeric():
        return "0"
    return "\t" if character.isspace() else "."
