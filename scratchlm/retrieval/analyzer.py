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
            self.stop_words = frozenset(filter(is_word, tokens(" ".join(stop_words))))
        self.stem = stem

    def terms(self, text: str) -> list[str]:
        """The terms of a text, in order. A term's position is its place in this list."""
        words = [token for token in tokens(text) if self._keeps(token)]
        return stemmer(self.stem)(words) if self.stem is not None else words

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each of `terms(text)` starts and ends in the text as given."""
        return ((i, j) for i, j in _spans(text) if self._keeps(_fold(text[i:j])))

    def _keeps(self, token: str) -> bool:
        return token not in self.stop_words and is_word(token)


def tokens(text: str) -> list[str]:
    """The words and the punctuation of a text, each in its one spelling."""
    if text.isascii() and text.replace(" ", "").isalnum():  # The same, many times faster.
        return text.lower().split()
    return [_fold(text[i:j]) for i, j in _spans(text)]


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
