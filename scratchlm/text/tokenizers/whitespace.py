"""Text that is already tokenised."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from scratchlm.text.tokenizers.alignment import Span
from scratchlm.text.tokenizers.base import END, START, UNKNOWN, Tokenizer


@dataclass(frozen=True)
class WhitespaceTokenizer(Tokenizer, built_in=True):
    """Cuts at white space, and nowhere else."""

    kind: str = "whitespace"
    tokens_are_words = True
    expects_tokenized_text = True

    def tokenize(self, sentence: str) -> list[str]:
        text = self.normalize(sentence)
        return without_markers(text.split()) if "s>" in text else text.split()

    def spans(self, sentence: str) -> list[Span]:
        matches = list(re.finditer(r"\S+", sentence))
        inside = _inside_markers([self.normalize(match[0]) for match in matches])
        return [match.span() for match in matches[inside]]

    def join_sentence(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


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
