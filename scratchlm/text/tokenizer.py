"""Cutting text into sentences and tokens, and joining tokens back into text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby

from scratchlm._settings import Settings, setting
from scratchlm.errors import SettingsError

UNKNOWN, START, END = "<unk>", "<s>", "</s>"

_NO_SPACE_BEFORE = frozenset(".,;:!?%)]}…”’»।॥。、，！？،؛؟")
_NO_SPACE_AFTER = frozenset("([{“‘„«¿¡$£")
_STRAIGHT_QUOTES = frozenset("\"'")


@dataclass(frozen=True)
class Tokenizer(Settings):
    """How text becomes tokens. Text is always normalised to NFC.

    - `word` splits off punctuation. It keeps whole `<unk>`, contractions (don't), compounds
      (well-known), numbers (3.14) and letters with their combining marks (हिन्दी).
    - `whitespace` is for text that is already tokenised.
    - `char` makes every character a token, and every line a sentence, blank ones too.
    """

    kind: str = setting("word", "how to cut a line", choices=("word", "whitespace", "char"))
    lowercase: bool = setting(False, "lower-case the text")
    unit: str = setting(
        "line",
        "what a sentence is; paragraph joins the hard-wrapped lines of a book",
        choices=("line", "paragraph"),
    )
    keep_blank_lines: bool = setting(False, "make each blank line an empty sentence")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit == "paragraph" and self.keep_blank_lines:
            raise SettingsError(
                "--unit paragraph uses up the blank lines: leave out --keep-blank-lines"
            )

    def sentences(self, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
        """Yield each sentence with the number of its first line, counting from 1."""
        numbered = enumerate(lines, 1)
        if self.unit == "paragraph":
            for has_text, group in groupby(numbered, key=lambda pair: bool(pair[1].strip())):
                if has_text:
                    numbers, texts = zip(*group, strict=True)
                    yield numbers[0], " ".join(map(str.strip, texts))
        elif self.keep_blank_lines or self.kind == "char":
            yield from numbered
        else:
            yield from ((number, line) for number, line in numbered if line.strip())

    def normalize(self, text: str) -> str:
        """Lower-case if asked, and compose accents, so that one word has one spelling."""
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text)

    def tokenize(self, sentence: str) -> list[str]:
        """The tokens of one sentence, without `</s>`."""
        text = self.normalize(sentence)
        if self.kind == "char":
            return list(text)
        if self.kind == "whitespace":
            return without_markers(text.split()) if "s>" in text else text.split()
        if text.replace(" ", "").isalnum():  # No punctuation: split is several times faster.
            return text.split()
        return _pattern("word").findall(text)

    def spans(self, sentence: str) -> list[tuple[int, int]]:
        """Where each token of `tokenize(sentence)` starts and ends in the sentence as given."""
        matches = list(_pattern(self.kind).finditer(sentence))
        if self.kind == "whitespace":
            matches = matches[_inside_markers([self.normalize(match[0]) for match in matches])]
            return [match.span() for match in matches]
        if self.kind == "word":
            return [match.span() for match in matches]
        spans: list[tuple[int, int]] = []
        for match in matches:
            # Normalising may merge a letter with its accents. Then they share one span.
            count = len(self.normalize(match[0]))
            if count == len(match[0]):
                spans += [(start, start + 1) for start in range(*match.span())]
            else:
                spans += [match.span()] * count
        return spans

    def join(self, tokens: Iterable[str]) -> str:
        """Make tokens readable. `</s>` becomes a newline."""
        lines: list[list[str]] = [[]]
        for token in tokens:
            if token == END:
                lines.append([])
            else:
                lines[-1].append(token)
        join_line = {"word": _join_words, "whitespace": " ".join, "char": "".join}[self.kind]
        return "\n".join(map(join_line, lines))


def without_markers(tokens: Sequence[str]) -> list[str]:
    """Drop the `<s>` and `</s>` that wrap a sentence. Inside one, they are unknown words."""
    inside = tokens[_inside_markers(tokens)]
    return [UNKNOWN if token in (START, END) else token for token in inside]


def _inside_markers(tokens: Sequence[str]) -> slice:
    start, stop = 0, len(tokens)
    while start < stop and tokens[start] == START:
        start += 1
    while start < stop and tokens[stop - 1] == END:
        stop -= 1
    return slice(start, stop)


def _join_words(tokens: Iterable[str]) -> str:
    pieces: list[str] = []
    open_quotes: set[str] = set()
    attached = True
    for token in tokens:
        if token in _STRAIGHT_QUOTES:
            open_quotes ^= {token}
        opens = token in _NO_SPACE_AFTER or token in open_quotes
        closes = token in _NO_SPACE_BEFORE or (token in _STRAIGHT_QUOTES and not opens)
        pieces.append(token if attached or closes else " " + token)
        attached = opens
    return "".join(pieces)


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    if kind == "whitespace":
        return re.compile(r"\S+")
    # \w leaves out combining marks, which would cut Hindi at every vowel sign.
    planes = chain(range(0x20000), range(0xE0100, 0xE01F0))
    marks = "".join(mark for mark in map(chr, planes) if unicodedata.category(mark)[0] == "M")
    marks += "\u00ad\u200c\u200d"  # The soft hyphen and the two joiners.
    if kind == "char":
        return re.compile(rf"(?s).[{marks}\u1160-\u11ff]*")  # NFC also merges Hangul's letters.
    mark = rf"(?![ -~])[{marks}]"  # The look-ahead spares ASCII a search through the long list.
    word = rf"\w+(?:{mark}\w*)*"
    inner = r"['’-]|(?<=\d)[.,:](?=\d)"
    return re.compile(rf"{UNKNOWN}|{word}(?:(?:{inner}){word})*|\.\.\.|--+|\S(?:{mark})*")
