"""GPT-2's way to write any bytes as a printable string, with one character for each byte.

A printable byte stands for itself. The others get the characters from 256 on, so that a space is
Ġ and a newline is Ċ.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from scratchlm.errors import InputError, quote
from scratchlm.text.tokenizers.rules import Span

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = sorted(set(range(256)).difference(_PRINTABLE))
_CODES = [*_PRINTABLE, *range(256, 256 + len(_OTHERS))]
_BYTES = dict(zip(map(chr, _CODES), _PRINTABLE + _OTHERS, strict=True))

ALPHABET = sorted(_BYTES, key=_BYTES.__getitem__)
"""The character for each byte."""


def utf8(text: str) -> bytes:
    """The bytes of a text."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"the text holds {quote(text[error.start])}, a lone surrogate, which is half of a "
            "character and has no UTF-8 bytes: remove it"
        ) from None


def token_bytes(token: str) -> bytes:
    """The bytes that a token stands for. A special token may be ordinary text instead."""
    try:
        return bytes(map(_BYTES.__getitem__, token))
    except KeyError:
        return token.encode()


def stream_text(pieces: Iterable[bytes]) -> Iterator[str]:
    """The text that each piece adds. A character arrives with its last byte, or not at all."""
    return map(codecs.getincrementaldecoder("utf-8")(errors="ignore").decode, pieces)


def show_bytes(data: bytes) -> str:
    """Their text, in which a byte that is only part of a character is shown as <0xE6>."""
    text = data.decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda odd: f"<0x{ord(odd[0]) - 0xDC00:02X}>", text)


def byte_spans(sentence: str, lengths: Iterable[int]) -> list[Span]:
    """The spans of tokens that have these numbers of bytes.

    Tokens that each hold some of the bytes of one character all include it in their span.
    """
    is_first_byte = (byte & 0xC0 != 0x80 for byte in utf8(sentence))
    characters_begun = list(accumulate(is_first_byte, initial=0))
    edges = accumulate(lengths, initial=0)
    return [
        (characters_begun[a + 1] - 1, characters_begun[b]) if a < b else (0, 0)
        for a, b in pairwise(edges)
    ]


class Bytes:
    """The rules of `bpe` before it has merges: every byte is a token."""

    def cut(self, text: str) -> list[str]:
        return [ALPHABET[byte] for byte in utf8(text)]

    def spans(self, sentence: str, normalize: Callable[[str], str]) -> list[Span]:
        return byte_spans(sentence, [1] * len(utf8(sentence)))

    def join(self, tokens: Sequence[str]) -> str:
        """Bytes that make no whole character, which a model can produce, are left out."""
        return b"".join(map(token_bytes, tokens)).decode(errors="ignore")
