"""The words of a question about n-grams, in which `<s>` and `</s>` mean what they say."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from scratchlm.errors import InputError
from scratchlm.text.tokenizers import END, START, UNKNOWN
from scratchlm.text.vocabulary import Vocabulary

Phrase: TypeAlias = str | Iterable[str]
"""A string, which is tokenised, or its tokens."""

_MARKER_AMONG_WORDS = re.compile(rf"((?<!\S)(?:{START}|{END})(?!\S)|\n)")
_MARKER_AMONG_CHARACTERS = re.compile(rf"({START}|{END}|{UNKNOWN}|\n)")
_MARKER_IN_A_DOCUMENT = re.compile(rf"({START}|{END})")


def phrase_tokens(phrase: Phrase, vocabulary: Vocabulary) -> list[str]:
    """The tokens of a phrase. `<s>` and `</s>` become the vocabulary's start and end tokens.

    A newline is `</s>`, unless the tokenizer takes it as text.
    """
    tokenizer = vocabulary.tokenizer
    tokens: list[str] = []
    if isinstance(phrase, str):
        marker = _MARKER_AMONG_WORDS if tokenizer.tokens_are_words else _MARKER_AMONG_CHARACTERS
        marker = _MARKER_IN_A_DOCUMENT if tokenizer.newline_is_text else marker
        for i, piece in enumerate(marker.split(phrase)):  # Text and markers take turns.
            tokens += [piece.replace("\n", END)] if i % 2 else tokenizer.tokenize(piece)
    else:
        tokens = listed_tokens(phrase, vocabulary)
    special = {START: vocabulary.start_id, END: vocabulary.end_id}
    return [vocabulary.words[special[token]] if token in special else token for token in tokens]


def listed_tokens(phrase: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """A phrase that is given as tokens, with each one normalised."""
    tokens = list(phrase) if isinstance(phrase, Iterable) else [phrase]
    if not all(isinstance(token, str) for token in tokens):
        raise InputError(f"{phrase!r} is not text: pass a string, or a list of tokens")
    return [vocabulary.tokenizer.normalize(token) for token in tokens]
