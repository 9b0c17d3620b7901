"""The noisy channel: how likely a writer who means one word is to type another."""

import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np

from scratchlm.apps.forms import WordForms
from scratchlm.apps.reading import Reader, fold, is_letter
from scratchlm.errors import ScratchlmWarning
from scratchlm.inference.protocol import LanguageModel
from scratchlm.inference.scoring import score_sentences
from scratchlm.ngram.estimation import train_ngram
from scratchlm.text.corpus import Corpus
from scratchlm.text.tokenizers import Tokenizer

KEYS = 26
"""How many letters a finger may hit by mistake."""
_SECOND_SLIP = 0.02
"""p(another slip in the word | one)."""
_SPELLING_ORDER = 5
_SPELLING_WORDS = 30_000
_NEW_FORM = 0.3
"""The share of unknown words that are a new form of a known one."""


def slip_probability(meant: str, typed: str, slips: int = 1) -> float:
    """p(typed | meant, and the word has a mistake), by at most this many slips.

    A slip drops a letter, adds one, hits a wrong one, or swaps two. The four are equally likely,
    as are the n places and the letters: a drop has 1 / 4n, and a wrong letter 1 / (4n × 26).
    """
    each = _SECOND_SLIP / (4 * len(meant))

    def ways(meant: str, typed: str, slips: int) -> float:
        if meant == typed or not slips:
            return meant == typed
        if abs(len(meant) - len(typed)) > slips:
            return 0
        while meant[:1] == typed[:1]:
            meant, typed = meant[1:], typed[1:]
        if slips == 1 and meant[2:][-1:] not in ("", typed[-1:]):  # The ends differ too.
            return 0
        total = ways(meant[1:], typed, slips - 1) if meant else 0
        total += ways(meant, typed[1:], slips - 1) / KEYS if typed else 0
        total += ways(meant[1:], typed[1:], slips - 1) / KEYS if meant and typed else 0
        if len(meant) > 1 and meant[:2] == typed[1::-1]:
            total += ways(meant[2:], typed[2:], slips - 1)
        return each * total

    return ways(meant, typed, slips) / _SECOND_SLIP


class Dictionary:
    """The words of a vocabulary, folded: those near a typed word, and what new ones look like."""

    def __init__(self, reader: Reader) -> None:
        self.words = [word for word in reader.whole_words if word and is_letter(word[0])]
        self._known = set(self.words)
        self._reader = reader
        self._lengths = np.array(list(map(len, self.words)), np.int32)
        self._letters = np.array(list(map(_letter_set, self.words)), np.uint32)
        self.near = lru_cache(maxsize=100_000)(self._near)
        self.spellings = lru_cache(maxsize=1000)(self._spellings)
        self.log_prob_if_new = lru_cache(maxsize=100_000)(self._log_prob_if_new)

    def __contains__(self, word: str) -> bool:
        return word in self._known

    def _spellings(self, typed: str) -> dict[str, float]:
        """Every string of letters that is one slip away, word or not, with its probability."""
        cuts = [(typed[:i], typed[i:]) for i in range(len(typed) + 1)]
        found = [a + b[1:] for a, b in cuts] + [a + b[1::-1] + b[2:] for a, b in cuts]
        found += [a + c + b[k:] for a, b in cuts for c in self.alphabet[: 4 * KEYS] for k in (0, 1)]
        return {
            meant: slip_probability(meant, typed)
            for meant in dict.fromkeys(found)
            if meant and meant != typed and _keeps_punctuation(meant, typed)
        }

    @cached_property
    def alphabet(self) -> list[str]:
        """The small letters that the vocabulary's tokens have, the commonest first."""
        letters = Counter(fold("".join(self._reader.texts.values())))
        return [letter for letter, _ in letters.most_common() if is_letter(letter)]

    def _near(self, typed: str, slips: int) -> dict[str, float]:
        """Each other word within this many slips, with its `slip_probability`."""
        # A slip brings at most one new letter and loses at most one, which rules out most words.
        letters = np.uint32(_letter_set(typed))
        gained, lost = letters & ~self._letters, self._letters & ~letters
        for _ in range(slips):  # x & (x − 1) is x without its lowest bit.
            gained, lost = gained & (gained - 1), lost & (lost - 1)
        possible = ((gained | lost) == 0) & (np.abs(self._lengths - len(typed)) <= slips)
        words = (self.words[i] for i in np.flatnonzero(possible).tolist())
        found = ((word, slip_probability(word, typed, slips)) for word in words if word != typed)
        return {word: p for word, p in found if p and _keeps_punctuation(word, typed)}

    def _log_prob_if_new(self, typed: str) -> float:
        """log p(this spelling | `<unk>`): what tells a rare word from a typo.

        A new word is either spelt as the known ones are, or is a new form of one of them.
        """
        spelt = float(score_sentences(self._spelling, [typed])[0]) + np.log(1 - _NEW_FORM)
        derived = self._forms.probability(typed)
        return float(np.logaddexp(spelt, np.log(_NEW_FORM * derived))) if derived else spelt

    @cached_property
    def _spelling(self) -> LanguageModel:
        """A character n-gram model, whose sentences are the rarest words."""
        corpus = Corpus.from_text(self.words[-_SPELLING_WORDS:], Tokenizer("char"))
        with warnings.catch_warnings():  # Characters give no usable discounts, and need none.
            warnings.simplefilter("ignore", ScratchlmWarning)
            return train_ngram(corpus, _SPELLING_ORDER)

    @cached_property
    def _forms(self) -> WordForms:
        return WordForms(self.words[:_SPELLING_WORDS])


@lru_cache(maxsize=4)
def dictionary_of(reader: Reader) -> Dictionary:
    """A reader's dictionary. The latest few are kept."""
    return Dictionary(reader)


def _letter_set(word: Iterable[str]) -> int:
    """One bit for each letter. Letters that share a bit only let more words through."""
    return sum({1 << ord(letter) % 32 for letter in word})


def _keeps_punctuation(meant: str, typed: str) -> bool:
    marks = [[c for c in word if not is_letter(c)] for word in (meant, typed)]
    return marks[0] == marks[1] or meant.replace("'", "") == typed
