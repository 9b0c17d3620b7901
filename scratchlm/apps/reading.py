"""Reading text as people write it with a model that was trained on tidier text.

A model of the Penn Treebank has seen no capital, comma or number. Its own tokenizer would make
`<unk> <unk> he <unk>` of "The company, he said." The reader makes `the company he said`.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from scratchlm.text.tokenizer import Tokenizer
from scratchlm.text.vocabulary import EOS, SPECIAL_WORDS, UNK, Vocabulary

_WORDS = Tokenizer("word")
_NUMBER = re.compile(r"\d[\d.,:]*")
_CLITIC = re.compile(r"(?i)(?<=\w)(?:n['’]t|['’]\w+)$")


class Piece(NamedTuple):
    """text[start:end], and the token that the model reads for it."""

    start: int
    end: int
    id: int


class Reader:
    """Finds the tokens of a vocabulary in a text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.tokenizer = vocabulary, vocabulary.tokenizer
        self.folded: dict[str, int] = {}
        """The first id, which is the commonest, of each word in any case."""
        for i, word in enumerate(vocabulary.words):
            if word not in SPECIAL_WORDS:
                self.folded.setdefault(fold(word), i)
        # The Penn Treebank writes every number as N.
        hides_numbers = self.tokenizer.kind == "whitespace" and "2" not in vocabulary
        self._number = vocabulary.id("N") if hides_numbers else UNK

    def id(self, word: str) -> int:
        """The id of a word as it is written, or else in another case, or else `<unk>`'s."""
        found = self.vocabulary.id(self.tokenizer.normalize(word))
        if found > EOS:
            return found
        return self.folded.get(fold(word), self._number if _NUMBER.fullmatch(word) else UNK)

    def ids(self, sentence: str) -> list[int]:
        """The tokens of one sentence, without `</s>`."""
        return [piece.id for piece in self.pieces(sentence)]

    def pieces(self, sentence: str) -> Iterator[Piece]:
        """The tokens of one sentence, each with its place."""
        tokens, spans = self.tokenizer.tokenize(sentence), self.tokenizer.spans(sentence)
        if self.tokenizer.kind != "char":  # A change of case may alter where words are cut.
            tokens = [sentence[start:end] for start, end in spans]
        for token, (start, end) in zip(tokens, spans, strict=True):
            found = self.id(token)
            if found == UNK and self.tokenizer.kind == "whitespace" and token not in SPECIAL_WORDS:
                yield from self._inside(sentence, start, end)
            else:
                yield Piece(start, end, found)

    def _inside(self, sentence: str, left: int, right: int) -> Iterator[Piece]:
        """Cut what lies between two spaces as a tokenised corpus would have it."""
        spans = [(left + start, left + end) for start, end in _WORDS.spans(sentence[left:right])]
        i = 0
        while i < len(spans):
            # The longest known run of parts keeps the "U.S." of "(U.S.)" whole.
            start, ends = spans[i][0], [end for _, end in spans[i : i + 6]]
            run = max(k for k, end in enumerate(ends) if not k or self.id(sentence[start:end]))
            end, i = ends[run], i + run + 1
            word = sentence[start:end]
            found, clitic = self.id(word), _CLITIC.search(word)
            if found == UNK and clitic and self.id(clitic[0]) != UNK:
                cut = start + clitic.start()
                yield Piece(start, cut, self.id(sentence[start:cut]))
                yield Piece(cut, end, self.id(clitic[0]))
            elif found != UNK or any(map(str.isalnum, word)):  # Unknown punctuation is skipped.
                yield Piece(start, end, found)

    def starting_with(self, stem: str) -> list[int]:
        """The ids of the longer words that begin with a stem: in its own case, if there are any."""
        key, exact = fold(stem), self.tokenizer.normalize(stem)
        first, last = (bisect_left(self._sorted, (key + after,)) for after in ("\0", "\U0010ffff"))
        found = [i for _, i in self._sorted[first:last]]
        return [i for i in found if self.vocabulary.words[i].startswith(exact)] or found

    @cached_property
    def _sorted(self) -> list[tuple[str, int]]:
        return sorted((fold(word), i) for i, word in enumerate(self.vocabulary.words) if i > EOS)


def reader_of(vocabulary: Vocabulary) -> Reader:
    """A vocabulary's reader. The latest few are kept, so that a query need not build one."""
    return _reader(vocabulary.words, vocabulary.tokenizer)


@lru_cache(maxsize=4)
def _reader(words: tuple[str, ...], tokenizer: Tokenizer) -> Reader:
    return Reader(Vocabulary(words, tokenizer))


def fold(word: str) -> str:
    """One spelling for a word, whatever its case, its apostrophes and the form of its accents."""
    return unicodedata.normalize("NFC", word.lower().replace("’", "'"))


def written_like(word: str, typed: str) -> str:
    """A folded word, with the case and the apostrophes of what was typed."""
    word = word.replace("'", "’") if "’" in typed else word
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    return word.capitalize() if typed[0].isupper() else word


def is_letter(character: str) -> bool:
    """A letter of any script, or a mark that combines with one."""
    return unicodedata.category(character)[0] in "LM"
