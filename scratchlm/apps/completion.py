"""Autocomplete: the likeliest next words, and the rest of a half-typed one.

Text that stops at "the stock" may go on as "the stocks" or as "the stock market". Both are ranked
by one rule, with h for the words before the stem s:

    p(w₁ … wₙ | h, w₁ begins with s) = p(w₁ … wₙ | h) / Σ p(w | h) over the w that begin with s

For a model of words, `_ByWords` is that distribution as a language model that ends after n new
words, so the ordinary beam search finds the suggestions. A model of subwords or characters has to
spell each word, which `spelling.py` searches for.
"""

from dataclasses import dataclass
from math import exp
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, State
from scratchlm._support.settings import takes
from scratchlm.apps.reading import Reader, fold, reader_of, written_like
from scratchlm.apps.settings import Completing
from scratchlm.apps.spelling import spell_out
from scratchlm.errors import InputError
from scratchlm.inference.decoding import Decoding
from scratchlm.inference.engine import beam_search
from scratchlm.inference.prompts import within_context
from scratchlm.inference.protocol import LanguageModel, require_language_model

_BEAM = 10


@dataclass(frozen=True)
class Completion:
    """After "the stock mar", the `text` is "market", and the `rest`, to be appended, is "ket"."""

    text: str
    rest: str
    probability: float


@takes(Completing)
def complete(model: LanguageModel, prefix: str = "", **options: Any) -> list[Completion]:
    """The `top` likeliest ways to go on, each of so many `words`, best first.

    End the prefix with a space to say that its last word is finished.
    """
    settings = Completing(**options)
    reader = reader_of(require_language_model(model).vocabulary)
    history, line = reader.split_prompt(prefix)
    search = spell_out if reader.spells else _choose_words
    best: dict[str, Completion] = {}
    for text, rest, log_prob in search(model, reader, history, line, settings):
        best.setdefault(rest, Completion(text, rest, exp(log_prob)))
    return list(best.values())[: settings.top]


def _choose_words(
    model: LanguageModel, reader: Reader, history: list[int], line: str, settings: Completing
) -> list[tuple[str, str, float]]:
    """(the suggested words, what they add to the line, log p), best first."""
    ending = _ByWords(model, reader, history, line, settings)
    search = Decoding(beam=max(settings.top, _BEAM), max_tokens=settings.words + 2, unk=False)
    try:
        found = beam_search(ending, ending.start(), search, one_sentence=True)
    except InputError:  # An unsmoothed model may allow nothing here.
        return []
    end = model.vocabulary.end_id
    return [(*ending.spell([i for i in ids if i != end]), log_prob) for ids, log_prob in found]


class _ByWords(LanguageModel):
    """The state is (the model's, how many words are still to add, whether the stem comes next)."""

    def __init__(
        self,
        model: LanguageModel,
        reader: Reader,
        history: list[int],
        line: str,
        settings: Completing,
    ) -> None:
        self.model, self.vocabulary = model, model.vocabulary
        self.line, self.words = line, settings.words
        self.stem, self.longer = "", []
        self.whole: int | None = None
        """The stem's own id, if it is a word already."""
        pieces = list(reader.pieces(line))
        # The stem may be several pieces, as "don" and "'" are on the way to "don't".
        for i in range(max(len(pieces) - 3, 0), len(pieces)):
            stem = line[pieces[i].start :]
            if longer := reader.starting_with(stem):
                self.stem, self.longer, self.whole = stem, longer, reader.id(stem)
                del pieces[i:]
                break
        ids = np.array(history + reader.with_unk([piece.id for piece in pieces]), np.int32)
        self.before = model.read_prompt(within_context(model, ids, settings.truncate_prompt))

    def start(self, batch: int = 1) -> State:
        left, at_stem = np.full(batch, self.words), np.full(batch, bool(self.stem))
        return self.model.select(self.before, [0] * batch), left, at_stem

    def log_probs(self, state: State) -> Floats:
        inner, left, at_stem = state
        result = np.full((len(left), len(self.vocabulary)), -np.inf, np.float32)
        going_on, end = np.flatnonzero(left), self.vocabulary.end_id
        if going_on.size:
            result[going_on] = self.model.log_probs(self.model.select(inner, going_on))
        result[left == 0, end] = 0
        result[left == self.words, end] = -np.inf  # To add nothing is no suggestion.
        for row in np.flatnonzero(at_stem):
            fitting = self.longer + ([] if self.whole is None else [self.whole])
            log_probs = result[row, fitting]
            result[row] = -np.inf
            result[row, fitting] = log_probs - max(np.logaddexp.reduce(log_probs), -1e30)
        return result

    def advance(self, state: State, ids: ArrayLike) -> State:
        inner, left, at_stem = state
        adds_nothing = at_stem & (np.asarray(ids) == self.whole)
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
        rest = rest.lstrip() if self.line[-1:].isspace() else rest
        return tokenizer.join(finished + tokens), rest
