"""The words of a question about n-grams, in which `<s>` and `</s>` mean what they say."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from scratchlm.errors import InputError
from scratchlm.text.tokenizer import END, START, UNKNOWN, Tokenizer

Phrase: TypeAlias = str | Iterable[str]
"""A string, which is tokenised, or its tokens."""

_MARKER = re.compile(rf"((?<!\S)(?:{START}|{END})(?!\S)|\n)")
_MARKER_AMONG_CHARACTERS = re.compile(rf"({START}|{END}|{UNKNOWN}|\n)")


def phrase_tokens(phrase: Phrase, tokenizer: Tokenizer) -> list[str]:
    """The tokens of a phrase. A newline is `</s>`."""
    if not isinstance(phrase, str):
        tokens = list(phrase) if isinstance(phrase, Iterable) else [phrase]
        if not all(isinstance(token, str) for token in tokens):
            raise InputError(f"{phrase!r} is not text: pass a string, or a list of tokens")
        return [tokenizer.normalize(token) for token in tokens]
    marker = _MARKER_AMONG_CHARACTERS if tokenizer.kind == "char" else _MARKER
    tokens = []
    for i, piece in enumerate(marker.split(phrase)):  # Text and markers take turns.
        tokens += [piece.replace("\n", END)] if i % 2 else tokenizer.tokenize(piece)
    return tokens
