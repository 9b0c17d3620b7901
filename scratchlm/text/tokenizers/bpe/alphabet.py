"""GPT-2's way to write any bytes as a printable string, with one character for each byte.

A printable byte stands for itself. The others get the characters from 256 on, so that a space is
Ġ and a newline is Ċ.
"""

from scratchlm.errors import InputError, quote

_PRINTABLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]

ALPHABET = [chr(byte if byte in _PRINTABLE else 256 + _OTHERS.index(byte)) for byte in range(256)]
"""The character for each byte."""

_BYTES = {character: byte for byte, character in enumerate(ALPHABET)}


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
