"""Reading text as people write it with a model that was trained on tidier text.

A model of the Penn Treebank has seen no capital, comma or number. Its own tokenizer would make
`<unk> <unk> he <unk>` of "The company, he said." The reader makes `the company he said`.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from scratchlm.text.files import split_lines
from scratchlm.text.tokenizers import BPETokenizer, Tokenizer
from scratchlm.text.tokenizers.rules import compose
from scratchlm.text.vocabulary import Vocabulary

_WORDS = Tokenizer("word")
_NUMBER = re.compile(r"\d[\d.,:]*")
_CLITIC = re.compile(r"(?i)(?<=\w)(?:n['’]t|['’]\w+)$")


class Piece(NamedTuple):
    """text[start:end], and the token that the model reads for it, or None if it has none."""

    start: int
    end: int
    id: int | None


class Reader:
    """Finds the tokens of a vocabulary in a text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.tokenizer = vocabulary, vocabulary.tokenizer
        self.spells = not self.tokenizer.tokens_are_words
        """Whether the model spells its words out of characters or subwords."""
        self.line_end = tuple(vocabulary.encode("\n").tolist())
        """The tokens that end a line: the end token, or a newline where that is text."""
        self.line_start = () if vocabulary.end_id in self.line_end else self.line_end
        """What a line follows, besides the model's start state."""
        special = vocabulary.special_ids
        self.ordinary = {word: i for i, word in enumerate(vocabulary.words) if i not in special}
        """The id of each token that is not special."""
        self.folded: dict[str, int] = {}
        """The first id, which is the commonest, of each token in any case."""
        for word, i in self.ordinary.items():
            self.folded.setdefault(fold(word), i)
        # The Penn Treebank writes every number as N.
        self._is_tokenised = self.tokenizer.expects_tokenized_text
        hides_numbers = self._is_tokenised and "2" not in vocabulary
        self._number = self.ordinary.get("N") if hides_numbers else None

    def id(self, word: str) -> int | None:
        """The id of a token as it is written, or else in another case. None if it is unknown."""
        for spelling in (word, self.tokenizer.normalize(word)):
            if spelling in self.ordinary:
                return self.ordinary[spelling]
        return self.folded.get(fold(word), self._number if _NUMBER.fullmatch(word) else None)

    def look_up(self, sentence: str) -> list[int | None]:
        """The id of each token of one sentence, or None where it is unknown."""
        if self.spells:
            return list(map(self.id, self.tokenizer.tokenize(sentence)))
        return [piece.id for piece in self.pieces(sentence)]

    def ids(self, sentence: str) -> list[int]:
        """The tokens of one sentence, without its end."""
        return self.with_unk(self.look_up(sentence))

    def split_prompt(self, text: str) -> tuple[list[int], str]:
        """The ids up to the last line end or special token, and the text after that."""
        vocabulary = self.vocabulary
        if not self.tokenizer.newline_is_text:
            *earlier, line = split_lines(text + "\n")
            return [i for sentence in earlier for i in (*self.ids(sentence), *self.line_end)], line
        ids = vocabulary.encode(text, special=True).tolist()
        if special := [place for place, i in enumerate(ids) if i in vocabulary.special_ids]:
            return ids[: special[-1] + 1], text.rpartition(vocabulary.words[ids[special[-1]]])[2]
        # A model of ours may have seen one document start, but many lines.
        return list(self.line_start) if isinstance(self.tokenizer, BPETokenizer) else [], text

    def with_unk(self, ids: Iterable[int | None]) -> list[int]:
        """Unknown tokens become `<unk>`. If the vocabulary has none, they are left out."""
        filled = (self.vocabulary.unk_id if i is None else i for i in ids)
        return [i for i in filled if i is not None]

    def pieces(self, sentence: str) -> Iterator[Piece]:
        """The tokens of one sentence, each with its place."""
        tokens, spans = self.tokenizer.tokenize(sentence), self.tokenizer.spans(sentence)
        if not self.spells:  # A change of case may alter where words are cut.
            tokens = [sentence[start:end] for start, end in spans]
        for token, (start, end) in zip(tokens, spans, strict=True):
            found = self.id(token)
            if found is None and self._is_tokenised and token not in self.vocabulary:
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
            known = (k for k, end in enumerate(ends) if self.id(sentence[start:end]) is not None)
            run = max(known, default=0)
            end, i = ends[run], i + run + 1
            word = sentence[start:end]
            found, clitic = self.id(word), _CLITIC.search(word)
            if found is None and clitic and self.id(clitic[0]) is not None:
                cut = start + clitic.start()
                yield Piece(start, cut, self.id(sentence[start:cut]))
                yield Piece(cut, end, self.id(clitic[0]))
            elif found is not None or any(map(str.isalnum, word)):  # Skip unknown punctuation.
                yield Piece(start, end, found)

    def starting_with(self, stem: str) -> list[int]:
        """The ids of the longer words that begin with a stem: in its own case, if there are any."""
        key, exact = fold(stem), self.tokenizer.normalize(stem)
        first, last = (bisect_left(self._sorted, (key + after,)) for after in ("\0", "\U0010ffff"))
        found = [i for _, i in self._sorted[first:last]]
        return [i for i in found if self.vocabulary.words[i].startswith(exact)] or found

    @cached_property
    def _sorted(self) -> list[tuple[str, int]]:
        return sorted((fold(word), i) for word, i in self.ordinary.items())

    @cached_property
    def texts(self) -> dict[int, str]:
        """Each ordinary token as text. A subword that starts a word has a space before it."""
        return {i: self.tokenizer.join([word]) for word, i in self.ordinary.items()}

    @cached_property
    def whole_words(self) -> list[str]:
        """The words that are one token each, folded, the commonest first."""
        if not self.spells:
            return list(self.folded)
        starts = (text[1:] for text in self.texts.values() if text.startswith(" "))
        return list(dict.fromkeys(fold(word) for word in starts if word.isalpha()))


@lru_cache(maxsize=4)
def reader_of(vocabulary: Vocabulary) -> Reader:
    """A vocabulary's reader. The latest few are kept, so that a query need not build one."""
    return Reader(vocabulary)


def fold(word: str) -> str:
    """One spelling for a word, whatever its case, its apostrophes and the form of its accents."""
    return compose(word.lower().replace("’", "'"))


def written_like(word: str, typed: str) -> str:
    """A folded word, with the case and the apostrophes of what was typed."""
    word = word.replace("'", "’") if "’" in typed else word
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    return word.capitalize() if typed[0].isupper() else word


def is_letter(character: str) -> bool:
    """A letter of any script, or a mark that combines with one."""
    return unicodedata.category(character)[0] in "LM"


def is_punctuation(token: str) -> bool:
    """Whether a token has only punctuation marks, of any script."""
    return all(unicodedata.category(character)[0] == "P" for character in token)
