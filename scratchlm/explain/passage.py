"""The part of a text that a page is about."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm.errors import InputError
from scratchlm.text.tokenizers import END, UNKNOWN, Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_CHARACTERS_IN_A_TOKEN = 50
"""More than the tokens of a text are likely to have, on average."""


class Word(NamedTuple):
    """A token, its spelling in the user's text, and whether a space came before it there.

    `label` is the token as a person can read it, which differs only for byte-level tokens.
    """

    token: str
    typed: str
    spaced: bool = True
    label: str = ""
    is_unknown: bool = False

    @property
    def marked(self) -> str:
        """The word for a view that has only plain text, with `<unk>` after it if it is unknown."""
        is_marked = self.is_unknown and self.token != UNKNOWN
        return f"{self.typed}→{UNKNOWN}" if is_marked else self.label or self.token

    @property
    def is_end(self) -> bool:
        """Whether this stands for the vocabulary's end token, however that is spelt."""
        return self.token == END


class Passage(tuple[Word, ...]):
    """Words in order. `</s>` ends each sentence, but for one that was cut short."""

    @classmethod
    def read(
        cls, sentences: Iterable[str], tokenizer: Tokenizer, limit: int
    ) -> tuple["Passage", bool]:
        """The first `limit` tokens, and whether there are more. Later sentences are not read."""
        words: list[Word] = []
        for sentence in sentences:
            words += cls.of_sentence(sentence, tokenizer, limit + 1)
            if len(words) > limit:
                break
        if not any(not word.is_end and word.typed.strip() for word in words):
            raise InputError("the text is empty: give a sentence, or no text at all")
        return cls(words[:limit]), len(words) > limit

    @classmethod
    def of_sentence(cls, sentence: str, tokenizer: Tokenizer, limit: int) -> "Passage":
        """One sentence and its `</s>`, or its first `limit` tokens."""
        beginning = sentence[: _CHARACTERS_IN_A_TOKEN * limit]  # It may be a whole book.
        if len(tokenizer.tokenize(beginning)) > 2 * limit + _CHARACTERS_IN_A_TOKEN:
            sentence = beginning
        tokens, spans = tokenizer.tokenize(sentence), tokenizer.spans(sentence)
        if len(spans) != len(tokens):  # Lower-casing makes the three tokens of <UNK> one.
            sentence = tokenizer.normalize(sentence)
            spans = tokenizer.spans(sentence)
        words, last_stop = [], 0
        for token, (start, stop) in zip(tokens[:limit], spans, strict=False):
            # Several bytes of one character share its span, so each shows its own label.
            shown = tokenizer.label(token)
            typed = shown if tokenizer.newline_is_text else sentence[start:stop]
            words.append(Word(token, typed, start > last_stop, shown))
            last_stop = stop
        return cls([*words, Word(END, END)][:limit])

    @classmethod
    def of_ids(cls, ids: list[int], vocabulary: Vocabulary) -> "Passage":
        """Tokens that a model wrote."""
        spaced = vocabulary.tokenizer.tokens_are_words
        return cls(
            Word(END, END)
            if i == vocabulary.end_id
            else Word(vocabulary.words[i], shown, spaced, shown)
            for i, shown in zip(ids, vocabulary.labels(ids), strict=True)
        )

    @property
    def tokens(self) -> list[str]:
        return [word.token for word in self]

    def ids(self, vocabulary: Vocabulary) -> Ids:
        """The ids that the model reads. Typed text cannot act as a special token."""

        def id_of(word: Word) -> int:
            found = vocabulary.end_id if word.is_end else vocabulary.text_id(word.token)
            return vocabulary.unknown_id(word.token) if found is None else found

        return np.array(list(map(id_of, self)), np.int32)

    def known_to(self, vocabulary: Vocabulary) -> "Passage":
        """The same words, with `is_unknown` set on those that this vocabulary lacks."""
        pairs = zip(self, self.ids(vocabulary).tolist(), strict=True)
        return Passage(word._replace(is_unknown=i == vocabulary.unk_id) for word, i in pairs)

    @property
    def marked(self) -> list[str]:
        return [word.marked for word in self]

    @property
    def labels(self) -> list[str]:
        """The tokens as a person can read them. Only byte-level tokens differ from `tokens`."""
        return [word.label or word.token for word in self]

    def sentences(self) -> Iterator["Passage"]:
        stops = {t for t, word in enumerate(self, 1) if word.is_end} | {0, len(self)}
        return (Passage(self[start:stop]) for start, stop in pairwise(sorted(stops)))
