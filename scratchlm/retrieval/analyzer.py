"""From text to terms, in one way for documents and for queries."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal

from scratchlm.errors import SettingsError, import_extra, option, quote
from scratchlm.retrieval.english import FUNCTION_WORDS
from scratchlm.text.tokenizers import Tokenizer

_TOKENIZER = Tokenizer("word")
# Someone who asks for "layer" or "Newton" also wants "boundary-layer" and "Newton's".
# A clitic keeps its apostrophe, so that dropping the 'd of "I'd" spares "vitamin D".
_PART = re.compile(r"['’](?:s|d|m|re|ve|ll)(?![^-_'’])|[^-_'’]+(?:(?<=n)['’]t\b)?", re.IGNORECASE)

_UNSPACED = (
    "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese
    "\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9d"  # Kana
)
_CHARACTER = re.compile(
    f"[{_UNSPACED}][\u3099\u309a\uff9e\uff9f\ufe00-\ufe0f\U000e0100-\U000e01ef]*"
)
_SCRIPT_RUN = re.compile(f"((?:{_CHARACTER.pattern})+)|[^{_UNSPACED}]+")
has_unspaced = re.compile(f"[{_UNSPACED}]").search
"""Whether a text has Chinese or Japanese, which put no spaces between words."""

_ACCENT = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")
"""Accents, and the vowel marks that Hebrew and Arabic may leave out. Hindi's are not optional."""
_PLAIN_LETTERS = str.maketrans(
    dict(zip("øłđħıðßæœ", ["o", "l", "d", "h", "i", "d", "ss", "ae", "oe"], strict=True))
)
_NORMALIZED_AT_ONCE = 1000


class Analyzer:
    """Cuts text into lower-case words, drops the stop words, and stems the rest into terms.

    Each two neighbouring characters of Chinese or Japanese are a term. `Index` lists the options.
    """

    def __init__(
        self,
        stem: str | None = None,
        stop_words: Iterable[str] | Literal[False] | None = None,
        fold_accents: bool = False,
    ) -> None:
        self.stem, self.fold_accents = stem, bool(fold_accents)
        if stop_words is None:
            stop_words = "english" if stem in ("english", "porter") else False
        if isinstance(stop_words, str):
            if stop_words != "english":
                raise SettingsError(f'stop_words is "english" or a list, not {quote(stop_words)}')
            self.stop_words = FUNCTION_WORDS
        else:
            listed = (
                word
                for entry in (() if stop_words is False else stop_words)
                for word in _listed(entry)
            )
            self.stop_words = frozenset(map(self._spelling, listed))

    def terms(self, text: str, *, query: bool = False) -> list[str]:
        """The terms of a text, in order. A term's position is its place in this list.

        A document's Chinese and Japanese characters are also terms one by one, so that a word of
        one character can be found. A `query` uses a single character only if it stands alone.
        """
        if text.isascii() and text.replace(" ", "").isalnum():  # No punctuation to look for.
            words = [word for word in text.lower().split() if word not in self.stop_words]
        else:
            words = [word for word, _ in self._words(text, query)]
        return stemmer(self.stem)(words) if self.stem is not None else words

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where each of `terms(text)` starts and ends in the text as given."""
        return (span for _, span in self._words(text, query=False))

    def _words(self, text: str, query: bool) -> Iterator[tuple[str, tuple[int, int]]]:
        for piece in re.finditer(r"\S+", text):  # Piece by piece, so a reader can stop early.
            spans = _bigram_spans(piece[0], query) if has_unspaced(piece[0]) else _spans(piece[0])
            for i, j in spans:
                word = self._spelling(piece[0][i:j])
                if word not in self.stop_words and is_word(word):
                    yield word, (piece.start() + i, piece.start() + j)

    def _spelling(self, token: str) -> str:
        word = _fold(token)
        if self.fold_accents and not word.isascii():
            bare = _ACCENT.sub("", _normalized("NFD", word)).translate(_PLAIN_LETTERS)
            return _normalized("NFC", bare)
        return word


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
        raise SettingsError(f"{option('stem')} must be one of {languages}, not {quote(language)}")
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


def _bigram_spans(text: str, query: bool) -> Iterator[tuple[int, int]]:
    """Like `_spans`, but Chinese and Japanese give their characters and each pair of them."""
    for run in _SCRIPT_RUN.finditer(text):
        if not run[1]:
            yield from ((run.start() + i, run.start() + j) for i, j in _spans(run[0]))
            continue
        characters = [match.span() for match in _CHARACTER.finditer(text, *run.span())]
        for k, (start, stop) in enumerate(characters):
            if not query or len(characters) == 1:
                yield start, stop
            if k + 1 < len(characters):
                yield start, characters[k + 1][1]


def _fold(token: str) -> str:
    """NFKC composes accents, and spells out a PDF's ligatures. U+00AD is the soft hyphen."""
    if not token[0].isalnum() and token[0] not in "'’":  # Or ™ would become a word, "tm".
        return token
    return _normalized("NFKC", token.replace("\u00ad", "")).lower().replace("’", "'")


def _normalized(form: Literal["NFC", "NFD", "NFKC"], token: str) -> str:
    """A huge token is done in parts, because a run of combining marks takes quadratic time."""
    if len(token) <= _NORMALIZED_AT_ONCE:
        return unicodedata.normalize(form, token)
    starts = range(0, len(token), _NORMALIZED_AT_ONCE)
    return "".join(_normalized(form, token[i : i + _NORMALIZED_AT_ONCE]) for i in starts)
