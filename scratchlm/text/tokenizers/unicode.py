"""What the tokenizers need to know about combining marks, such as accents and vowel signs."""

import re
import unicodedata
from functools import cache
from itertools import chain, groupby

_LONG_RUN = re.compile(r"[^\w\s]{32,}")  # No combining mark is a letter, a digit or a space.


def compose(text: str) -> str:
    """Unicode's normal form NFC, in which a letter and its accent are one character.

    NFC sorts each run of marks. Python does so in quadratic time, so long runs are sorted first.
    """
    if unicodedata.is_normalized("NFC", text):
        return text
    return unicodedata.normalize("NFC", _LONG_RUN.sub(_sort_marks, text))


def _sort_marks(run: re.Match[str]) -> str:
    characters = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(characters, key=lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


@cache
def marks() -> str:
    """Every combining mark, with the soft hyphen and the two joiners."""
    planes = chain(range(0x20000), range(0xE0100, 0xE01F0))
    found = "".join(mark for mark in map(chr, planes) if unicodedata.category(mark)[0] == "M")
    return found + "\u00ad\u200c\u200d"
