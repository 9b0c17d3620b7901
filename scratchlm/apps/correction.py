"""Noisy-channel correction of spelling and of misused words.

    meant = argmax p(meant) p(typed | meant)

The language model gives the first factor, and the channel the second. This file lists what each
word may have been meant to be, and `lattice.py` searches those lists.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import log
from typing import Any

from scratchlm._support.arrays import Floats
from scratchlm._support.settings import takes
from scratchlm.apps.channel import dictionary_of
from scratchlm.apps.english import WITH_APOSTROPHE, confusions, is_wrong_article, reverses_meaning
from scratchlm.apps.lattice import Choice, Slot, best_path
from scratchlm.apps.prose import Word, split_sentences, words_of_prose
from scratchlm.apps.reading import Piece, fold, is_letter, reader_of
from scratchlm.apps.settings import Correcting
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.inference.protocol import LanguageModel, require_language_model

_LETTERS_FOR_TWO_SLIPS = 6
_UNLISTED_CAUTION = 0.1
"""A spelling that is in no list of words needs more evidence from the model."""
_LONE_WORD_PENALTY = 15.0
"""Nats against keeping an unknown word that stands alone, as in a list of spellings to check."""

_PRIOR_WORDS, _REMEMBERED_WORDS = 100, 3000
"""The error rate is a running mean, in which the given rate starts with the weight of so many
words, and the past never has more weight than so many."""
_LOWEST_RATE = 1 / 40
"""As a share of the given rate."""

_LEAST_FOR_A_TOKEN = log(1e-9)
"""An unsmoothed model rules out most sentences, but one of them was meant."""
_LEAST_FOR_THE_END = log(0.02)
"""A model of whole sentences expects no line to stop halfway, as a wrapped line does."""
_NEW_WORDS = 500
"""A model that was trained on no `<unk>` expects no new word. But with V known words, about
this / (V + this) of a new text's are unknown, so `<unk>` gets at least that probability."""


@takes(Correcting)
def correct(model: LanguageModel, text: str, **options: Any) -> str:
    """The text with its words corrected, and all else as it was."""
    if not isinstance(text, str):
        raise InputError(f"correct takes one string, not a {type(text).__name__}: join the lines")
    return Corrector(model, Correcting(**options)).correct(text)


class Corrector:
    """Corrects text with one model, whether its tokens are words, subwords or characters."""

    def __init__(self, model: LanguageModel, settings: Correcting) -> None:
        self.model, self.settings = require_language_model(model), settings
        self.reader = reader_of(model.vocabulary)
        self.dictionary = dictionary_of(self.reader)
        if not settings.real_words and not self.dictionary.words:
            raise SettingsError(
                f"this model has no list of words: leave out {option('real_words', False)}, "
                "or use a word model"
            )
        self.rate, self.words_seen = settings.error_rate, 0
        """The share of the recent words that were wrong."""
        self.floors = dict.fromkeys(self.reader.line_end, _LEAST_FOR_THE_END)
        if (unk := model.vocabulary.unk_id) is not None:
            self.floors[unk] = log(_NEW_WORDS / (len(model.vocabulary) + _NEW_WORDS))

    def correct(self, text: str) -> str:
        """The corrected text, with its own line ends."""
        parts = re.split(r"(\r\n?|\n)", text)
        parts[::2] = self.correct_lines(parts[::2])
        return "".join(parts)

    def correct_lines(self, lines: Iterable[str]) -> Iterator[str]:
        """Yield one line for each line. A model of paragraphs reads a paragraph at a time."""
        if self.reader.tokenizer.unit == "paragraph":
            lines = ("\n".join(group) for _, group in groupby(lines, lambda line: not line.strip()))
        for text in lines:
            yield from "".join(map(self._correct_sentence, split_sentences(text))).split("\n")

    def _correct_sentence(self, sentence: str) -> str:
        slots = list(self._slots(sentence))
        if all(len(slot) == 1 for slot in slots):
            return sentence
        corrected = best_path(self.model, slots, self._score)
        if self.settings.adapt:
            for before, after in zip(sentence.split(), corrected.split(), strict=True):
                self.words_seen += 1
                weight = min(_PRIOR_WORDS + self.words_seen, _REMEMBERED_WORDS)
                self.rate += ((before != after) - self.rate) / weight
        return corrected

    def _score(self, log_probs: Floats, token: int) -> float:
        return max(log_probs.item(token), self.floors.get(token, _LEAST_FOR_A_TOKEN))

    def _slots(self, sentence: str) -> Iterator[Slot]:
        """A slot for each word, and one with no alternative for each other token."""
        yield [Choice(self.reader.line_start, "", 0.0)]
        done = 0
        for pieces, start, word in self._cut(sentence):
            end = max(pieces[-1].end, done)
            tokens = self.reader.with_unk([piece.id for piece in pieces])
            typed = Choice(tuple(tokens), sentence[done:end], 0.0)
            # A subword token may include the space before its word.
            yield self._choices(typed, word, pieces, sentence[pieces[0].start : start])
            done = end
        yield [Choice(self.reader.line_end, sentence[done:], 0.0)]

    def _cut(self, sentence: str) -> Iterator[tuple[list[Piece], int, Word | None]]:
        """Group the tokens by word: (its tokens, where it starts, the word if it may change)."""
        pieces = list(self.reader.pieces(sentence.rstrip().replace("\n", " ")))
        words, i = words_of_prose(sentence), 0
        while i < len(pieces):
            start, end, token = pieces[i]
            start += end - start > 1 and sentence[start].isspace()
            word, stop = words.get(start), i + 1
            if word and token is None and fold(word.text) == fold(sentence[start:end]) + "'s":
                word = word._replace(text=sentence[start:end])  # The model reads the 's on its own.
            if word:
                while stop < len(pieces) and pieces[stop].end <= start + len(word.text):
                    stop += 1
                if pieces[stop - 1].end != start + len(word.text):
                    word = None
            yield pieces[i:stop], start, word
            i = stop

    def _choices(self, typed: Choice, word: Word | None, pieces: list[Piece], space: str) -> Slot:
        """The text as it was typed, and then each word that it may be a mistake for."""
        has_unk = any(piece.id is None for piece in pieces)
        if word is None or (has_unk and (self.reader.spells or len(pieces) > 1)):
            return [typed]
        letters = filter(is_letter, fold(word.text))
        if self.reader.spells and not all(c in self.dictionary.alphabet for c in letters):
            return [typed]  # The model cannot judge a word of another alphabet.
        is_known = fold(word.text) in self.dictionary if self.reader.spells else not has_unk
        if (is_known and not self.settings.real_words) or (word.is_name and not has_unk):
            return [typed]
        before, others = typed.text[: -len(word.text)], []
        for meant, multiple in self._may_have_meant(word, is_known).items():
            text = word.replaced_by(meant)
            token = None if self.reader.spells else self.reader.id(text)
            found = (
                self.reader.look_up(space.replace("\n", " ") + text) if token is None else [token]
            )
            if None not in found:
                tokens = tuple(self.reader.with_unk(found))
                others.append(Choice(tokens, before + text, self._log_prob(word, multiple)))
        if has_unk and others:  # `<unk>` stands for many words, and this is just one of them.
            log_prob = self.dictionary.log_prob_if_new(fold(word.text))
            typed = typed._replace(log_prob=log_prob - _LONE_WORD_PENALTY * word.is_alone)
        return [typed, *others]

    def _may_have_meant(self, word: Word, is_known: bool) -> dict[str, float]:
        """p(typed | meant) for each word that is worth trying, as a multiple of the error rate."""
        typed = fold(word.text)
        confused = confusions(typed, word.following)
        if typed in WITH_APOSTROPHE:  # "doesnt" must never become "does".
            return {WITH_APOSTROPHE[typed]: 3.0}
        if confused and not is_known:  # It is a real word, which no slip needs to explain.
            return confused if self.reader.spells else {}
        has_room = word.is_alone or (word.text.islower() and len(typed) >= _LETTERS_FOR_TWO_SLIPS)
        slips = self.dictionary.near(typed, 2 if has_room and not is_known else 1)
        if self.reader.spells and not is_known and len(typed) > 1:
            unlisted = self.dictionary.spellings(typed)
            slips = {meant: _UNLISTED_CAUTION * p for meant, p in unlisted.items()} | slips
        likely = {
            meant: p
            for meant, p in slips.items()
            if not is_wrong_article(meant, word.following)
            and not reverses_meaning(typed, meant, is_known)
            and not (is_known and meant.count("'") > typed.count("'"))
            # A symbol, such as x, is no slip for another letter.
            and (len(typed) > 1 or (len(meant) > 1 and word.text.islower()))
        }
        return likely | confused

    def _log_prob(self, word: Word, multiple: float) -> float:
        """log p(typed | meant), given as a multiple of the error rate. It is never over a half."""
        given = self.settings.error_rate
        rate = min(max(self.rate, _LOWEST_RATE * given), given)
        return min(log(rate) + log(multiple), log(0.5)) + log(word.doubt)
