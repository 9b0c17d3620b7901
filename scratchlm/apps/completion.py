"""Autocomplete: the likeliest next words, and the rest of a half-typed one.

Text that stops at "the stock" may go on as "the stocks" or as "the stock market". Both are ranked
by one rule, with h for the words before the stem s:

    p(w₁ … wₙ | h, w₁ begins with s) = p(w₁ … wₙ | h) / Σ p(w | h) over the w that begin with s

The classes below are that distribution, as language models that end after n new words. So the
ordinary beam search finds the suggestions.
"""

from dataclasses import dataclass
from itertools import takewhile
from math import exp
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, State
from scratchlm.apps.reading import Reader, fold, is_letter, reader_of, written_like
from scratchlm.apps.settings import Completing
from scratchlm.errors import InputError
from scratchlm.inference.decoding import Decoding, beam_search
from scratchlm.inference.protocol import LanguageModel, require_language_model, select
from scratchlm.text.files import split_lines
from scratchlm.text.vocabulary import EOS, UNK

_BEAM = 10
_LONGEST_WORD = 40


@dataclass(frozen=True)
class Completion:
    """After "the stock mar", the `text` is "market", and the `rest`, to be appended, is "ket"."""

    text: str
    rest: str
    probability: float


def complete(model: LanguageModel, prefix: str = "", **settings: Any) -> list[Completion]:
    """The likeliest ways to go on, best first. The keywords are the fields of `Completing`.

    End the prefix with a space to say that its last word is finished.
    """
    options = Completing(**settings)
    reader = reader_of(require_language_model(model).vocabulary)
    *earlier, line = split_lines(prefix + "\n")
    history = [token for sentence in earlier for token in (*reader.ids(sentence), EOS)]
    kind = _ByCharacters if reader.tokenizer.kind == "char" else _ByWords
    ending = kind(model, reader, history, line, options.words)
    steps = (options.words + 2) * ending.tokens_in_a_word
    search = Decoding(beam=max(options.top, _BEAM) * ending.widening, max_tokens=steps, unk=False)
    try:
        found = beam_search(ending, ending.start(), search, one_sentence=True)
    except InputError:  # An unsmoothed model may allow nothing here.
        return []
    best: dict[str, Completion] = {}
    for ids, log_prob in found:
        text, rest = ending.spell([token for token in ids if token != EOS])
        best.setdefault(rest, Completion(text, rest, exp(log_prob)))
    return list(best.values())[: options.top]


class _ByWords(LanguageModel):
    """The state is (the model's, how many words are still to add, whether the stem comes next)."""

    tokens_in_a_word = widening = 1

    def __init__(
        self, model: LanguageModel, reader: Reader, history: list[int], line: str, words: int
    ) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.line, self.words = line, words
        self.stem, self.longer, self.whole = "", [], UNK
        pieces = list(reader.pieces(line))
        # The stem may be several pieces, as "don" and "'" are on the way to "don't".
        for i in range(max(len(pieces) - 3, 0), len(pieces)):
            stem = line[pieces[i].start :]
            if longer := reader.starting_with(stem):
                self.stem, self.longer, self.whole = stem, longer, reader.id(stem)
                del pieces[i:]
                break
        self.before = model.read(np.array(history + [piece.id for piece in pieces], np.int32))

    def start(self, batch: int = 1) -> State:
        left, at_stem = np.full(batch, self.words), np.full(batch, bool(self.stem))
        return select(self.before, [0] * batch), left, at_stem

    def log_probs(self, state: State) -> Floats:
        inner, left, at_stem = state
        result = np.full((len(left), len(self.vocabulary)), -np.inf, np.float32)
        if left.any():
            result[left > 0] = self.model.log_probs(select(inner, left > 0))
        result[left == 0, EOS] = 0
        result[left == self.words, EOS] = -np.inf  # To add nothing is no suggestion.
        for row in np.flatnonzero(at_stem):
            fitting = self.longer + [self.whole] * (self.whole != UNK)
            log_probs = result[row, fitting]
            result[row] = -np.inf
            result[row, fitting] = log_probs - max(np.logaddexp.reduce(log_probs), -1e30)
        return result

    def advance(self, state: State, ids: ArrayLike) -> State:
        inner, left, at_stem = state
        adds_nothing = at_stem & np.equal(ids, self.whole)
        left = np.where(adds_nothing, left, left - 1)
        return self.model.advance(inner, ids) if left.any() else inner, left, at_stem & False

    def spell(self, ids: list[int]) -> tuple[str, str]:
        """The suggested words, and what they add to the line."""
        tokenizer, tokens = self.vocabulary.tokenizer, self.vocabulary.tokens(ids)
        rest, finished = "", []
        if self.stem:
            word, size = tokens.pop(0), len(fold(self.stem))
            if ids[0] != self.whole:
                word = word if word.startswith(self.stem) else written_like(fold(word), self.stem)
                rest, finished = word[size:], [self.stem + word[size:]]
        # The tokens before them decide the spacing, as around a quotation mark.
        typed = tokenizer.tokenize(self.line + rest)
        rest += tokenizer.join(typed + tokens)[len(tokenizer.join(typed)) :]
        return tokenizer.join(finished + tokens), rest.lstrip() if self.line[
            -1:
        ].isspace() else rest


class _ByCharacters(LanguageModel):
    """The state is (the model's, how many words are still to begin, whether one is under way)."""

    tokens_in_a_word, widening = _LONGEST_WORD, 4

    def __init__(
        self, model: LanguageModel, reader: Reader, history: list[int], line: str, words: int
    ) -> None:
        self.model, self.vocabulary, self.words = model, model.vocabulary, words
        self.stem = "".join(takewhile(_is_in_words, reversed(line)))[::-1]
        self.in_words = np.array(list(map(_is_in_words, self.vocabulary)))
        self.before = model.read(np.array(history + reader.ids(line), np.int32))

    def start(self, batch: int = 1) -> State:
        return select(self.before, [0] * batch), np.full(batch, self.words), np.zeros(batch, bool)

    def log_probs(self, state: State) -> Floats:
        inner, left, under_way = state
        result = self.model.log_probs(inner).copy()
        result[~under_way, EOS] = -np.inf
        # Whichever character would end the last word, the suggestion is the same.
        endings = np.ix_(left == 0, ~self.in_words)
        total = np.logaddexp.reduce(result[endings], axis=1)
        result[endings] = -np.inf
        result[left == 0, EOS] = total
        return result

    def advance(self, state: State, ids: ArrayLike) -> State:
        inner, left, under_way = state
        in_word = self.in_words.take(np.asarray(ids))
        return self.model.advance(inner, ids), left - (in_word & ~under_way), in_word

    def spell(self, ids: list[int]) -> tuple[str, str]:
        """The suggested words, and what they add to the line."""
        rest = self.vocabulary.decode(ids)
        return self.stem + rest if self.in_words[ids[0]] else rest.lstrip(), rest


def _is_in_words(token: str) -> bool:
    return len(token) == 1 and (is_letter(token) or token.isdigit() or token in "'’")
