"""Which words of a text a corrector may touch: not numbers, addresses or code, and seldom names."""

import re
from typing import NamedTuple

from scratchlm.apps.reading import is_letter, written_like
from scratchlm.text.tokenizer import Tokenizer

_NOT_PROSE = re.compile(r"[\d@#/\\=<>`|~^&]|[^\W_][._:]+[^\W_]|\w[(\[]|__|^[-.$%]{1,2}\w")
"""Marks all that lies between two spaces as a number, an address, a path, a flag or code."""
_ENDS_A_SENTENCE = re.compile(r"[.!?…:][\"'”’)\]]*$")
_TITLE_OR_INITIAL = re.compile(r"(?:[A-Z]|Mr|Mrs|Ms|Dr|Prof|St)\.")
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
    """Its whole line is in capitals."""
    following: str

    @property
    def is_name(self) -> bool:
        """Whether it has a capital that neither the sentence's start nor the line explains."""
        return self.doubt == _DOUBT_OF_A_NAME

    def replaced_by(self, meant: str) -> str:
        """Another word, in this one's case."""
        text = written_like(meant, self.text)
        return text.upper() if self.shouted else text


def words_of_prose(sentence: str) -> dict[int, Word]:
    """The words that may be mistakes, by where they start."""
    words, tokenizer, shouted, is_first = {}, Tokenizer("word"), sentence.isupper(), True
    for chunk in re.finditer(r"\S+", sentence):
        for start, end in [] if _NOT_PROSE.search(chunk[0]) else tokenizer.spans(chunk[0]):
            text = chunk[0][start:end]
            if not is_letter(text[0]):
                continue
            has_capital, has_more = text[0].isupper(), text[1:] != text[1:].lower()
            if shouted or not (has_capital or has_more):
                doubt = 1.0
            else:
                doubt = _DOUBT_AT_THE_START if is_first and not has_more else _DOUBT_OF_A_NAME
            is_mixed = has_more and not text.isupper()  # iPhone
            if len(text) <= _LONGEST_WORD and not is_mixed and "_" not in text:
                following = sentence[chunk.start() + end : chunk.start() + end + 8]
                words[chunk.start() + start] = Word(text, doubt, shouted, following)
            is_first = False
        if _ENDS_A_SENTENCE.search(chunk[0][-8:]):
            is_first = not _TITLE_OR_INITIAL.fullmatch(chunk[0])
        elif any(map(str.isalnum, chunk[0])):
            is_first = False
    return words
