"""Noisy-channel correction of spelling and of misused words.

    meant = argmax p(meant) p(typed | meant)

The language model gives the first factor, and the channel the second. This file lays out what may
have been meant as a lattice, for a model of words or for one of characters.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import log
from typing import Any, NamedTuple

from scratchlm.apps.channel import KEYS, Dictionary, dictionary_of
from scratchlm.apps.english import confusions, is_wrong_article
from scratchlm.apps.lattice import Arc, Lattice, best_path
from scratchlm.apps.prose import Word, split_sentences, words_of_prose
from scratchlm.apps.reading import Reader, fold, is_letter, reader_of
from scratchlm.apps.settings import Correcting
from scratchlm.errors import InputError, SettingsError
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.text.vocabulary import EOS, UNK

_ROOM_FOR_TWO_SLIPS = 6
_CHARACTER_CAUTION = 0.1
"""A model of characters knows no list of words, so it needs more evidence for a change."""


def correct(model: LanguageModel, text: str, **settings: Any) -> str:
    """The text with its words corrected, and all else as it was.

    The keywords are the fields of `Correcting`.
    """
    if not isinstance(text, str):
        raise InputError(f"correct takes one string, not a {type(text).__name__}: join the lines")
    parts = re.split(r"(\r\n?|\n)", text)
    parts[::2] = correct_lines(model, parts[::2], Correcting(**settings))
    return "".join(parts)


def correct_lines(
    model: LanguageModel, lines: Iterable[str], settings: Correcting
) -> Iterator[str]:
    """Yield one line for each line. A model of paragraphs reads a paragraph's lines together."""
    reader = reader_of(require_language_model(model).vocabulary)
    by_characters = reader.tokenizer.kind == "char"
    if by_characters and not settings.real_words:
        raise SettingsError(
            "a character model has no list of words: leave out --no-real-words, or use a word model"
        )
    if reader.tokenizer.unit == "paragraph":
        lines = ("\n".join(group) for _, group in groupby(lines, lambda line: not line.strip()))
    lay_out = _character_lattice if by_characters else _word_lattice
    for text in lines:
        lattices = (lay_out(reader, sentence, settings) for sentence in split_sentences(text))
        yield from "".join(best_path(model, lattice) for lattice in lattices).split("\n")


class _Place(NamedTuple):
    """A token as it was typed, and the text between it and the one before."""

    start: int
    token: int
    gap: str
    typed: str


def _as_typed(reader: Reader, sentence: str) -> tuple[list[_Place], Lattice]:
    """The lattice with one path, in which node i comes before token i."""
    places, done = [], 0
    for start, end, token in reader.pieces(sentence.replace("\n", " ")):
        start = max(start, done)  # Two characters of the model may share one of the text.
        places.append(_Place(start, token, sentence[done:start], sentence[start:end]))
        done = end
    places.append(_Place(len(sentence), EOS, sentence[done:], ""))
    return places, [[Arc(p.token, p.gap + p.typed, 0.0, i + 1)] for i, p in enumerate(places)]


def _word_lattice(reader: Reader, sentence: str, settings: Correcting) -> Lattice:
    """Beside each word, add the known words that it may be a mistake for."""
    places, lattice = _as_typed(reader, sentence)
    words, dictionary = words_of_prose(sentence), dictionary_of(reader)
    for place, arcs in zip(places, lattice, strict=True):
        word, is_known = words.get(place.start), place.token != UNK
        if word and not is_known and fold(word.text) == fold(place.typed) + "'s":
            word = word._replace(text=place.typed)  # The model reads the 's on its own.
        if word is None or word.text != place.typed:
            continue
        if is_known and (word.is_name or not settings.real_words):
            continue
        for meant, p in _may_have_meant(word, is_known, dictionary).items():
            text = word.replaced_by(meant)
            if (token := reader.id(text)) != UNK:
                arcs.append(Arc(token, place.gap + text, _mistake(word, p, settings), arcs[0].goal))
        if not is_known and len(arcs) > 1:  # `<unk>` stands for many words, and this is just one.
            arcs[0] = arcs[0]._replace(log_prob=dictionary.log_prob_if_new(fold(word.text)))
    return lattice


def _may_have_meant(word: Word, is_known: bool, dictionary: Dictionary) -> dict[str, float]:
    """p(typed | meant) for each word that is worth trying, as a multiple of the error rate."""
    typed = fold(word.text)
    confused = confusions(typed, word.following)
    if confused and not is_known:  # A real word, but one that the model cannot judge.
        return {}
    may_have_two = not is_known and word.text.islower() and len(typed) >= _ROOM_FOR_TWO_SLIPS
    slips = {
        meant: p
        for meant, p in dictionary.near(typed, 2 if may_have_two else 1).items()
        if not is_wrong_article(meant, word.following)
        and not (is_known and meant.count("'") > typed.count("'"))
        # A symbol, such as x, is no slip for another letter.
        and (len(typed) > 1 or (len(meant) > 1 and word.text.islower()))
    }
    return slips | confused


def _character_lattice(reader: Reader, sentence: str, settings: Correcting) -> Lattice:
    """Add each slip of each small letter, and the words that each word is confused with."""
    places, lattice = _as_typed(reader, sentence)
    node_at = {place.start: i for i, place in enumerate(places)}
    small = {letter: i for letter, i in reader.folded.items() if is_letter(letter[0])}
    alphabet = [(letter, reader.id(letter)) for letter in list(small)[: 4 * KEYS]]

    def add_path(node: int, text: str, log_prob: float, goal: int) -> None:
        for character in text[:-1]:
            lattice[node].append(Arc(reader.id(character), character, log_prob, len(lattice)))
            node, log_prob = len(lattice), 0.0
            lattice.append([])
        lattice[node].append(Arc(reader.id(text[-1]), text[-1], log_prob, goal))

    for start, word in words_of_prose(sentence).items():
        first, last = node_at.get(start), node_at.get(start + len(word.text))
        if first is None or last is None or word.is_name:
            continue
        if any(place.token == UNK for place in places[first:last]):
            continue  # The model cannot judge a word of another alphabet.
        for meant, p in confusions(fold(word.text), word.following).items():
            add_path(first, word.replaced_by(meant), _mistake(word, p, settings), last)
        if last - first == 1:
            continue
        slip = _mistake(word, _CHARACTER_CAUTION / (4 * len(word.text)), settings)
        wrong_key = slip - log(KEYS)
        for i in range(first, last):
            here, after = places[i].typed, places[i + 1].typed
            if not _is_small(here):
                continue
            lattice[i] += [Arc(token, c, wrong_key, i + 1) for c, token in alphabet if c != here]
            lattice[i] += [Arc(token, c, slip, i) for c, token in alphabet]  # One was dropped.
            extra = lattice[i + 1][0]._replace(log_prob=wrong_key)  # This one was added.
            lattice[i].append(extra)
            if i + 1 == last:
                lattice[last] += [Arc(token, c, slip, last) for c, token in alphabet]
            elif _is_small(after):
                add_path(i, after + here, slip, i + 2)
    return lattice


def _mistake(word: Word, multiple: float, settings: Correcting) -> float:
    """log p(typed | meant), given as a multiple of the error rate. It is never over a half."""
    return min(log(settings.error_rate) + log(multiple), log(0.5)) + log(word.doubt)


def _is_small(character: str) -> bool:
    return len(character) == 1 and is_letter(character) and not character.isupper()
