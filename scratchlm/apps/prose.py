"""Which words of a text a corrector may touch: not numbers, addresses or code, and seldom names."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from scratchlm.apps.reading import is_letter, written_like
from scratchlm.text.tokenizers import Tokenizer

_NOT_PROSE = re.compile(r"[\d@#/\\=<>`|~^&]|[^\W_][._:]+[^\W_]|\w[(\[]|__|^[-.$%]{1,2}\w")
"""Marks all that lies between two spaces as a number, an address, a path, a flag or code."""
_END = re.compile(r"[.!?…][\"'”’)\]]*$")
_ABBREVIATION = re.compile(r"(?i)\W*(?:(?:[a-z]\.)+|(?:mr|mrs|ms|dr|prof|st|vs)\.)")
_OPENERS = "\"'“‘(["
_WORDS = Tokenizer("word")
_LONGEST_WORD = 40

_DOUBT_AT_THE_START, _DOUBT_OF_A_NAME = 0.05, 0.0005


class Word(NamedTuple):
    """A word as it was typed.

    A capital explains why a word is unknown. So `doubt`, which multiplies the probability of a
    mistake, is small for the first word of a sentence, and smaller for what looks like a name.
    """

    text: str
    doubt: float
    shouted: bool
    """Its whole sentence is in capitals."""
    following: str
    is_alone: bool
    """It is all that there is on its line, in small letters: someone is asking how to spell it."""

    @property
    def is_name(self) -> bool:
        """Whether it has a capital that nothing else explains."""
        return self.doubt == _DOUBT_OF_A_NAME

    def replaced_by(self, meant: str) -> str:
        """Another word, in this one's case."""
        text = written_like(meant, self.text)
        return text.upper() if self.shouted else text


def split_sentences(text: str) -> Iterator[str]:
    """Cut before each capital that follows a sentence's end. The parts add up to the text."""
    start = 0
    for before, chunk in pairwise(re.finditer(r"\S+", text)):
        has_ended = _END.search(before[0][-8:]) and not _ABBREVIATION.fullmatch(before[0])
        if has_ended and chunk[0].lstrip(_OPENERS)[:1].isupper():
            yield text[start : chunk.start()]
            start = chunk.start()
    yield text[start:]


def words_of_prose(sentence: str) -> dict[int, Word]:
    """The words that may be mistakes, by where they start."""
    words, chunks, is_first = {}, list(re.finditer(r"\S+", sentence)), True
    shouted = sentence.isupper() and len(chunks) > 1
    for chunk in chunks:
        is_first = is_first or chunk[0][0] in '"“'
        for start, end in [] if _NOT_PROSE.search(chunk[0]) else _WORDS.spans(chunk[0]):
            text, after = chunk[0][start:end], chunk.start() + end
            has_more = text[1:] != text[1:].lower()
            is_mixed = has_more and not text.isupper()  # iPhone
            if not is_letter(text[0]) or len(text) > _LONGEST_WORD or is_mixed or "_" in text:
                continue
            doubt = 1.0
            if text[0].isupper() and not shouted:
                doubt = _DOUBT_AT_THE_START if is_first and not has_more else _DOUBT_OF_A_NAME
            following = sentence[after : after + 8]
            is_alone = len(chunks) == 1 and text == chunk[0] and text.islower()
            words[chunk.start() + start] = Word(text, doubt, shouted, following, is_alone)
            is_first = False
        is_first = is_first and not any(map(str.isalpha, chunk[0]))
    return words
