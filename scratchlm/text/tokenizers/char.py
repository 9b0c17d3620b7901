"""Characters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from scratchlm.text.tokenizers.alignment import Span
from scratchlm.text.tokenizers.base import Tokenizer
from scratchlm.text.tokenizers.unicode import marks


@dataclass(frozen=True)
class CharTokenizer(Tokenizer, built_in=True):
    """Makes every character a token, and every line a sentence, blank ones too."""

    kind: str = "char"
    tokens_are_characters = True

    def tokenize(self, sentence: str) -> list[str]:
        return list(self.normalize(sentence))

    def spans(self, sentence: str) -> list[Span]:
        spans: list[Span] = []
        for match in _letter_with_marks().finditer(sentence):
            # Normalising may merge a letter with its accents. Then they share one span.
            count = len(self.normalize(match[0]))
            if count == match.end() - match.start():
                spans += [(start, start + 1) for start in range(*match.span())]
            else:
                spans += [match.span()] * count
        return spans

    def join_sentence(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


@cache
def _letter_with_marks() -> re.Pattern[str]:
    return re.compile(rf"(?s).[{marks()}\u1160-\u11ff]*")  # NFC also merges Hangul's letters.
