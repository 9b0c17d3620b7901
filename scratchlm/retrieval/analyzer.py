"""From text to terms, in one way for documents and for queries."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from scratchlm.errors import SettingsError, import_extra
from scratchlm.retrieval.english import FUNCTION_WORDS
from scratchlm.text.tokenizer import Tokenizer

_TOKENIZER = Tokenizer("word")
# Someone who asks for "layer" or "Newton" also wants "boundary-layer" and "Newton's".
# A clitic keeps its apostrophe, so that dropping the 'd of "I'd" spares "vitamin D".
_PART = re.compile(r"['’](?:s|d|m|re|ve|ll)(?![^-_'’])|[^-_'’]+(?:(?<=n)['’]t\b)?", re.IGNORECASE)


class Analyzer:
    """Cuts text into lower-case words, drops the stop words, and stems the rest into terms.

    `stem` is a Snowball language. `stop_words` is a list, or "english" for the function words
    of English. None means "english" with an English stemmer, and otherwise none.
    """

    def __init__(self, stem: str | None = None, stop_words: Iterable[str] | None = None) -> None:
        if stop_words is None:
            stop_words = "english" if stem in ("english", "porter") else ()
        if isinstance(stop_words, str):
            if stop_words != "english":
                raise SettingsError(f'stop_words is "english" or a list, not {stop_words!r}')
            self.stop_words = FUNCTION_WORDS
        else:
            self.stop_words = frozenset(word for entry in stop_words for word in _listed(entry))
        self.stem = stem

    def terms(self, text: str) -> list[str]:
        """The terms of a text, in order. A term's position is its place in this list."""
        if text.isascii() and text.replace(" ", "").isalnum():  # No punctuation to look for.
            words = [word for word in text.lower().split() if word not in self.stop_words]
        else:
            words = list(filter(self._keeps, tokens(text)))
        return stemmer(self.stem)(words) if self.stem is not None else words

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each of `terms(text)` starts and ends in the text as given."""
        for piece in re.finditer(r"\S+", text):  # Piece by piece, so a reader can stop early.
            for i, j in _spans(piece[0]):
                if self._keeps(_fold(piece[0][i:j])):
                    yield piece.start() + i, piece.start() + j

    def _keeps(self, token: str) -> bool:
        return token not in self.stop_words and is_word(token)


def tokens(text: str) -> list[str]:
    """The words and the punctuation of a text, each in its one spelling."""
    found = []
    for piece in text.split():
        if piece.isascii() and piece.isalnum():  # The same, many times faster.
            found.append(piece.lower())
        else:
            found += [_fold(piece[i:j]) for i, j in _spans(piece)]
    return found


def is_word(token: str) -> bool:
    """False for punctuation."""
    return token.removeprefix("'")[:1].isalnum()


@cache
def stemmer(language: str) -> Callable[[list[str]], list[str]]:
    """The function that stems a list of words."""
    snowball = import_extra("Stemmer", "text")
    if language not in snowball.algorithms():
        languages = ", ".join(snowball.algorithms())
        raise SettingsError(f"--stem must be one of {languages}, not {language!r}")
    return snowball.Stemmer(language, 0).stemWords  # Without its cache: callers keep their own.


def _listed(entry: str) -> list[str]:
    """The words of one entry of a stop list. Alone, the clitic 'd would be cut into ' and d."""
    if entry.startswith(("'", "’")):
        return [_fold(entry)]
    return list(filter(is_word, tokens(entry)))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for start, stop in _TOKENIZER.spans(text):
        if text[start].isalnum() or text[start] == "_":
            yield from (part.span() for part in _PART.finditer(text, start, stop))
        else:
            yield start, stop


def _fold(token: str) -> str:
    """NFKC composes accents, and spells out a PDF's ligatures. U+00AD is the soft hyphen."""
    if not token[0].isalnum() and token[0] not in "'’":  # Or ™ would become a word, "tm".
        return token
    return unicodedata.normalize("NFKC", token.replace("\u00ad", "")).lower().replace("’", "'")
