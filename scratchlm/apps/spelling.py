"""Autocomplete with a model that spells its words out of subwords or characters.

The typed text may stop inside a token: " mar" is on the way to the one token " market". So the
model reads the text only up to the half-typed word, and then has to write that word again, by any
tokens that agree with what was typed. This is known as token healing.

    p(suggestion | typed) = Σ p(tokens that spell the suggestion) / Σ p(tokens that spell the typed)
"""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import groupby, takewhile

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm.apps.reading import Reader, is_letter
from scratchlm.apps.settings import Completing
from scratchlm.inference.decoding import likeliest
from scratchlm.inference.prompts import within_context
from scratchlm.inference.protocol import LanguageModel

_BEAM = 16
_LONGEST_WORD = 40
_HALF_A_CHARACTER = "\ufffd"


def spell_out(
    model: LanguageModel, reader: Reader, history: list[int], line: str, settings: Completing
) -> list[tuple[str, str, float]]:
    """(the suggested words, what they add to the line, log p), best first.

    A beam search, which stops when no unfinished hypothesis is likely enough to be suggested.
    """
    vocabulary, tokens = model.vocabulary, _tokens_of(reader)
    stem = "".join(takewhile(_is_in_words, reversed(line)))[::-1]
    before, again = tokens.back_up(line, len(stem))
    typed, typed_text = "".join(vocabulary.tokens(again)), vocabulary.decode(again)
    prompt = within_context(model, np.array(history + before, np.int32), settings.truncate_prompt)
    state = model.read_prompt(prompt)
    live: list[list[int]] = [[]]
    totals, log_typed = np.zeros(1), -np.inf if typed else 0.0
    found: defaultdict[str, float] = defaultdict(lambda: -np.inf)
    for _ in range((settings.words + 2) * _LONGEST_WORD):
        scores = totals[:, None] + model.log_probs(state)  # (hypotheses, V)
        for ids, row in zip(live, scores, strict=True):
            if missing := typed[len("".join(vocabulary.tokens(ids))) :]:
                part, whole = tokens.agreeing_with(missing)
                log_typed = np.logaddexp(log_typed, _log_sum(row[whole]))
                row[np.isin(np.arange(len(row)), [*part, *whole], invert=True)] = -np.inf
                continue
            rest = vocabulary.decode(ids)[len(typed_text) :]
            begun = sum(in_word for in_word, _ in groupby(map(_is_in_words, rest)))
            # Whichever token ends the last word, the suggestion is the same.
            ends = tokens.ends_a_word if begun >= settings.words else tokens.ends_a_line
            if begun and _HALF_A_CHARACTER not in rest:
                found[rest] = np.logaddexp(found[rest], _log_sum(row[ends]))
            row[ends | tokens.is_special] = -np.inf
        bar = sorted(found.values())[-settings.top] if len(found) >= settings.top else -np.inf
        best = likeliest(scores.ravel(), max(_BEAM, 2 * settings.top))
        best = best[scores.flat[best] > bar]
        if not best.size:
            break
        parents, chosen = np.divmod(best, len(vocabulary))
        live = [[*live[i], token] for i, token in zip(parents, chosen.tolist(), strict=True)]
        totals, state = scores.flat[best], model.advance(model.select(state, parents), chosen)
    return [
        (stem + rest if _is_in_words(rest[0]) else rest.lstrip(), rest, log_prob - log_typed)
        for rest, log_prob in sorted(found.items(), key=lambda pair: -pair[1])
        if log_prob > -np.inf
    ]


class _Tokens:
    """What the search needs to know of each token of a vocabulary. The masks have shape (V,)."""

    def __init__(self, reader: Reader) -> None:
        self.reader, vocabulary = reader, reader.vocabulary
        texts = [reader.texts.get(i) for i in range(len(vocabulary))]
        self.is_special: Mask = np.array([text is None for text in texts])
        self.ends_a_line: Mask = np.array([bool(re.match(r"\s*[\r\n]", t or "")) for t in texts])
        self.ends_a_line[list(vocabulary.end_ids)] = True
        firsts = [(t or " ").lstrip("'’")[:1] or "'" for t in texts]  # The token "'," ends a word.
        self.ends_a_word: Mask = np.array([not _is_in_words(first) for first in firsts])
        self.longest = max(map(len, reader.ordinary), default=1)

    def back_up(self, line: str, stem: int) -> tuple[list[int], list[int]]:
        """A line's tokens in two parts: those that are settled, and those to be written again.

        The second part is the stem, of this many characters, with the space before it.
        """
        cut = len(line) - stem - line[: len(line) - stem].endswith(" ")
        cut = max(cut, len(line) - min(self.longest, _LONGEST_WORD) + 1)
        pieces = list(self.reader.pieces(line))
        settled = sum(piece.end <= cut for piece in pieces)
        ids = [piece.id for piece in pieces]
        return self.reader.with_unk(ids[:settled]), self.reader.with_unk(ids[settled:])

    def agreeing_with(self, text: str) -> tuple[list[int], Ids]:
        """The tokens that spell a start of this text, and those that spell all of it, or more."""
        ordinary, words = self.reader.ordinary, self.reader.vocabulary.words
        part = [ordinary[text[:n]] for n in range(1, len(text)) if text[:n] in ordinary]
        whole = [i for i in self.reader.starting_with(text) if words[i].startswith(text)]
        return part, np.array(whole + ([ordinary[text]] if text in ordinary else []), np.intp)


_tokens_of = lru_cache(maxsize=4)(_Tokens)


def _is_in_words(character: str) -> bool:
    return is_letter(character) or character.isdigit() or character in "'’" + _HALF_A_CHARACTER


def _log_sum(log_probs: Floats) -> float:
    """log Σᵢ exp(log_probsᵢ)."""
    most = log_probs.max(initial=-np.inf)
    return most + np.log(np.exp(log_probs - most).sum()) if most > -np.inf else -np.inf
