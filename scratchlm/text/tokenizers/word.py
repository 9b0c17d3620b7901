"""Words and punctuation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from scratchlm.text.tokenizers.alignment import Span
from scratchlm.text.tokenizers.base import UNKNOWN, Tokenizer
from scratchlm.text.tokenizers.unicode import marks

_NO_SPACE_BEFORE = frozenset(".,;:!?%)]}…”’»।॥。、，！？،؛؟")
_NO_SPACE_AFTER = frozenset("([{“‘„«¿¡$£")
_STRAIGHT_QUOTES = frozenset("\"'")


@dataclass(frozen=True)
class WordTokenizer(Tokenizer, built_in=True):
    """Splits off punctuation.

    It keeps whole `<unk>`, contractions (don't), compounds (well-known), numbers (3.14) and
    letters with their combining marks (हिन्दी).
    """

    kind: str = "word"
    tokens_are_words = True

    def tokenize(self, sentence: str) -> list[str]:
        text = self.normalize(sentence)
        if text.replace(" ", "").isalnum():  # No punctuation: split is several times faster.
            return text.split()
        return _pattern().findall(text)

    def spans(self, sentence: str) -> list[Span]:
        return [match.span() for match in _pattern().finditer(sentence)]

    def join_sentence(self, tokens: Sequence[str]) -> str:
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


@cache
def _pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, which would cut Hindi at every vowel sign.
    mark = rf"(?![ -~])[{marks()}]"  # The look-ahead spares ASCII a search through the long list.
    word = rf"\w+(?:{mark}\w*)*"
    inner = r"['’-]|(?<=\d)[.,:](?=\d)"
    return re.compile(rf"{UNKNOWN}|{word}(?:(?:{inner}){word})*|\.\.\.|--+|\S(?:{mark})*")
