"""The rules by which each kind of tokenizer cuts a sentence into tokens, and joins them again."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, groupby
from typing import TypeAlias

UNKNOWN, START, END = "<unk>", "<s>", "</s>"

Span: TypeAlias = tuple[int, int]
"""The index of a token's first character, and the index after its last."""

_NO_SPACE_BEFORE = frozenset(".,;:!?%)]}…”’»।॥。、，！？،؛؟")
_NO_SPACE_AFTER = frozenset("([{“‘„«¿¡$£")
_STRAIGHT_QUOTES = frozenset("\"'")
_LONG_RUN = re.compile(r"[^\w\s]{32,}")  # No combining mark is a letter, a digit or a space.


class Words:
    """Splits off punctuation.

    It keeps whole `<unk>`, contractions (don't), compounds (well-known), numbers (3.14) and
    letters with their combining marks (हिन्दी).
    """

    def cut(self, text: str) -> list[str]:
        if text.replace(" ", "").isalnum():  # No punctuation: split is several times faster.
            return text.split()
        return _word_pattern().findall(text)

    def spans(self, sentence: str, normalize: Callable[[str], str]) -> list[Span]:
        return [match.span() for match in _word_pattern().finditer(sentence)]

    def join(self, tokens: Sequence[str]) -> str:
        pieces: list[str] = []
        open_quotes: set[str] = set()
        attached = True
        for token in tokens:
            if token in _STRAIGHT_QUOTES:
                open_quotes ^= {token}
            opens = token in _NO_SPACE_AFTER or token in open_quotes
            closes = token in _NO_SPACE_BEFORE or (token in _STRAIGHT_QUOTES and not opens)
            pieces.append(token if attached or closes else " " + token)
            attached = opens
        return "".join(pieces)


class Whitespace:
    """Cuts at white space, and nowhere else. `token` matches what lies between the spaces."""

    def __init__(self, token: re.Pattern[str]) -> None:
        self.token = token

    def cut(self, text: str) -> list[str]:
        tokens = self.token.findall(text) if self.token.flags & re.ASCII else text.split()
        return without_markers(tokens) if "s>" in text else tokens

    def spans(self, sentence: str, normalize: Callable[[str], str]) -> list[Span]:
        matches = list(self.token.finditer(sentence))
        inside = _inside_markers([normalize(match[0]) for match in matches])
        return [match.span() for match in matches[inside]]

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Characters:
    """Makes every character a token."""

    def cut(self, text: str) -> list[str]:
        return list(text)

    def spans(self, sentence: str, normalize: Callable[[str], str]) -> list[Span]:
        spans: list[Span] = []
        for match in _letter_with_marks().finditer(sentence):
            # Normalising may merge a letter with its accents. Then they share one span.
            count = len(normalize(match[0]))
            if count == match.end() - match.start():
                spans += [(start, start + 1) for start in range(*match.span())]
            else:
                spans += [match.span()] * count
        return spans

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


def without_markers(tokens: Sequence[str]) -> list[str]:
    """Drop the `<s>` and `</s>` that wrap a sentence. Inside one, they are unknown words."""
    inside = tokens[_inside_markers(tokens)]
    return [UNKNOWN if token in (START, END) else token for token in inside]


def _inside_markers(tokens: Sequence[str]) -> slice:
    start, stop = 0, len(tokens)
    while start < stop and tokens[start] == START:
        start += 1
    while start < stop and tokens[stop - 1] == END:
        stop -= 1
    return slice(start, stop)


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
def _marks() -> str:
    """Every combining mark, with the soft hyphen and the two joiners."""
    planes = chain(range(0x20000), range(0xE0100, 0xE01F0))
    found = "".join(mark for mark in map(chr, planes) if unicodedata.category(mark)[0] == "M")
    return found + "\u00ad\u200c\u200d"


@cache
def _word_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, which would cut Hindi at every vowel sign.
    mark = rf"(?![ -~])[{_marks()}]"  # The look-ahead spares ASCII a search through the long list.
    word = rf"\w+(?:{mark}\w*)*"
    inner = r"['’-]|(?<=\d)[.,:](?=\d)"
    return re.compile(rf"{UNKNOWN}|{word}(?:(?:{inner}){word})*|\.\.\.|--+|\S(?:{mark})*")


@cache
def _letter_with_marks() -> re.Pattern[str]:
    return re.compile(rf"(?s).[{_marks()}\u1160-\u11ff]*")  # NFC also merges Hangul's letters.
