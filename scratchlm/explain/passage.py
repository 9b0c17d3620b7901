"""The part of a text that a page is about."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm.errors import InputError, option
from scratchlm.text.tokenizers import END, UNKNOWN, Tokenizer
from scratchlm.text.vocabulary import Vocabulary

_CHARACTERS_IN_A_TOKEN = 50
"""More than the tokens of a text are likely to have, on average."""


class Word(NamedTuple):
    """A token, its spelling in the user's text, and whether a space came before it there.

    `label` is the token as a person can read it, which differs only for byte-level tokens. Those
    may share a character. It is then in the first one's `typed`, and each has a `piece` to go by,
    such as "猫…" and "…猫".
    """

    token: str
    typed: str
    spaced: bool = True
    label: str = ""
    is_unknown: bool = False
    piece: str = ""

    @property
    def marked(self) -> str:
        """The word for a view that has only plain text, with `<unk>` after it if it is unknown."""
        is_marked = self.is_unknown and self.token != UNKNOWN
        return f"{self.typed}→{UNKNOWN}" if is_marked else self.piece or self.label or self.token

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
        if len(words) <= limit and all(word.is_end or not word.typed.strip() for word in words):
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
        words, shown, spans = [], 0, [(0, 0), *spans, (len(sentence), 0)]
        for t, token in enumerate(tokens[:limit]):
            (_, last_stop), (start, stop), (next_start, _) = spans[t : t + 3]
            word = Word(token, sentence[start:stop], start > last_stop, tokenizer.label(token))
            if tokenizer.newline_is_text:
                piece = "…" * (start < last_stop) + word.typed + "…" * (next_start < stop)
                typed = sentence[shown : _end_of_symbol(sentence, stop)]
                word = word._replace(typed=typed, spaced=False, piece=piece)
                shown += len(typed)
            words.append(word)
        return cls([*words, Word(END, END)][:limit])

    @classmethod
    def of_ids(cls, ids: list[int], vocabulary: Vocabulary) -> "Passage":
        """Tokens that a model wrote."""
        spaced, labels = vocabulary.tokenizer.tokens_are_words, vocabulary.labels(ids)
        texts = vocabulary.stream(ids) if vocabulary.tokenizer.newline_is_text else labels
        return cls(
            Word(END, END)
            if i == vocabulary.end_id
            else Word(vocabulary.words[i], text, spaced, label, piece=text or "…")
            for i, text, label in zip(ids, texts, labels, strict=False)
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


def cut_at(limit: int) -> str:
    """The notice for a text that is longer."""
    return f"The text is cut at the limit of {limit:,} tokens, which {option('max_tokens')} sets."


def _end_of_symbol(text: str, stop: int) -> int:
    """Move a cut past what is drawn as one with the text before it: accents, parts of an emoji."""
    for before, c in pairwise(text[max(stop - 1, 0) : stop + _CHARACTERS_IN_A_TOKEN]):
        is_flag = all("🇦" <= letter <= "🇿" for letter in (before, c))
        is_mark = unicodedata.category(c)[0] == "M" or "🏻" <= c <= "🏿"  # Or a skin tone.
        if not (is_mark or is_flag or "\u200d" in (before, c)):
            break
        stop += 1
    return stop
