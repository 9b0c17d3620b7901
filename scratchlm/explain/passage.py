"""The stretch of text that a page is about."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from os import PathLike
from typing import NamedTuple

from scratchlm._arrays import Ids
from scratchlm.errors import InputError
from scratchlm.text.files import split_lines
from scratchlm.text.tokenizer import END, Tokenizer
from scratchlm.text.vocabulary import Vocabulary


class Word(NamedTuple):
    """A token, its spelling in the user's text, and whether a space came before it there."""

    token: str
    typed: str
    spaced: bool = True


class Passage(tuple[Word, ...]):
    """Words in order. `</s>` ends each sentence, but for one that was cut short."""

    @classmethod
    def read(cls, lines: Iterable[str], tokenizer: Tokenizer, limit: int) -> tuple["Passage", bool]:
        """The first `limit` tokens, and whether there are more. The rest is never read."""
        words: list[Word] = []
        for _, sentence in tokenizer.sentences(lines):
            words += _words(sentence, tokenizer, limit + 1)
            if len(words) > limit:
                break
        if not any(word.token != END and word.token.strip() for word in words):
            raise InputError("the text is empty: give a sentence, or no text at all")
        return cls(words[:limit]), len(words) > limit

    @classmethod
    def of_sentence(cls, sentence: str, tokenizer: Tokenizer, limit: int) -> "Passage":
        """One sentence and its `</s>`, or its first `limit` tokens."""
        return cls(_words(sentence, tokenizer, limit))

    @property
    def tokens(self) -> list[str]:
        return [word.token for word in self]

    def ids(self, vocabulary: Vocabulary) -> Ids:
        return vocabulary.encode(self.tokens)

    def sentences(self) -> Iterator["Passage"]:
        stops = {t for t, word in enumerate(self, 1) if word.token == END} | {0, len(self)}
        return (Passage(self[start:stop]) for start, stop in pairwise(sorted(stops)))


def as_lines(text: str | Iterable[str]) -> Iterator[str]:
    """The lines of a string, or of each of several, as they are needed."""
    if isinstance(text, PathLike):
        raise InputError(f"{text} is a path, not text: pass its read_text()")
    for item in text if isinstance(text, Iterable) and not isinstance(text, str) else [text]:
        if not isinstance(item, str):
            raise InputError("text must be a string, or a list of lines")
        yield from split_lines(item) or [""]


def _words(sentence: str, tokenizer: Tokenizer, limit: int) -> list[Word]:
    tokens, spans = tokenizer.tokenize(sentence), tokenizer.spans(sentence)
    if len(spans) != len(tokens):  # Lower-casing makes the three tokens of <UNK> one.
        sentence = tokenizer.normalize(sentence)
        spans = tokenizer.spans(sentence)
    words, last_stop = [], 0
    for token, (start, stop) in zip(tokens[:limit], spans, strict=False):
        words.append(Word(token, sentence[start:stop], start > last_stop))
        last_stop = stop
    return [*words, Word(END, END)][:limit]
