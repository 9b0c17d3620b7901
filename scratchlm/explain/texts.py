"""A page's text, which is cut into sentences just as `eval` cuts it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import TypeAlias

from scratchlm.errors import InputError
from scratchlm.text.documents import iter_texts
from scratchlm.text.files import split_lines
from scratchlm.text.sentences import SentenceReader, sentences_of
from scratchlm.text.tokenizers import Tokenizer

_LINES_IN_A_TOKEN = 8
"""More lines with text than one token is likely to span."""


@dataclass(frozen=True)
class TextFile:
    """A file or a folder, and how to read it. Iterating gives its lines."""

    path: str
    field: str | None
    format: str | None
    encoding: str

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(iter_texts(self.path, self.field, self.encoding, self.format))


Text: TypeAlias = str | Iterable[str]
"""A string, its lines, or a `TextFile`."""


def as_lines(text: Text) -> Iterator[str]:
    """The lines of a string, or of each of several, as they are needed."""
    return (line for item in _strings(text) for line in split_lines(item) or [""])


def _strings(text: Text) -> Iterator[str]:
    if isinstance(text, PathLike):
        raise InputError(f"{text} is a path, not text: pass its read_text()")
    for item in text if isinstance(text, Iterable) and not isinstance(text, str) else [text]:
        if not isinstance(item, str):
            raise InputError("text must be a string, or a list of lines")
        yield item


def rereadable(text: Text, tokens: float = math.inf) -> str | TextFile:
    """The text in a form that several models can read. Enough lines for `tokens` are joined."""
    if isinstance(text, str | TextFile):
        return text
    lines, left = [], _LINES_IN_A_TOKEN * tokens
    for line in _strings(text):
        lines.append(line)
        if (left := left - bool(line.strip())) < 0:
            break
    return "\n".join([*(line.removesuffix("\n") for line in lines[:-1]), *lines[-1:]])


def sentences_in(text: str | TextFile, tokenizer: Tokenizer) -> Iterable[str]:
    """The parts of a text that each get an end token."""
    if isinstance(text, str):
        return sentences_of(text, tokenizer)
    reader = SentenceReader(tokenizer, special=False)
    found = reader.of_files(text.path, text.field, text.format, text.encoding)
    return (str(sentence) for sentence, _, _ in found)
