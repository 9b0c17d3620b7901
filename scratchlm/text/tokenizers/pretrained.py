"""Another program's tokenizer, which Hugging Face's `tokenizers` library runs."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from scratchlm.errors import InputError, ModelFileError, import_extra
from scratchlm.text.tokenizers.alignment import find_spans
from scratchlm.text.tokenizers.bpe import alphabet
from scratchlm.text.tokenizers.rules import Span
from scratchlm.text.tokenizers.tokenizer import Tokenizer

PADDING = "<|unused {}|>"
"""The name, by its id, of a row that a pretrained model has and its tokenizer lacks."""

_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class PretrainedTokenizer(Tokenizer):
    """The tokenizer that `definition`, the text of a `tokenizer.json`, describes.

    It has that file's normalizer, pattern, model and added tokens. It adds no start or end token
    to a text, since that is the vocabulary's job.
    """

    kind: str = "pretrained"
    definition: str = field(default="", repr=False)

    @cached_property
    def _library(self) -> Any:
        tokenizers = import_extra("tokenizers", "hub")
        try:
            built = tokenizers.Tokenizer.from_str(self.definition)
            return built.compile() if hasattr(built, "compile") else built  # From version 1.0.
        except Exception as error:  # The library has no error type of its own.
            raise ModelFileError(
                f"tokenizers {tokenizers.__version__} cannot read this tokenizer.json ({error}): "
                "upgrade tokenizers, or copy the file again"
            ) from error

    @cached_property
    def all_tokens(self) -> Sequence[str]:
        """In the order of their ids."""
        tokens = {i: token for token, i in self._library.get_vocab().items()}
        return tuple(tokens.get(i, PADDING.format(i)) for i in range(max(tokens, default=-1) + 1))

    # From text to tokens.

    def encode(self, text: str, special: bool = False, post_process: bool = False) -> list[int]:
        """The ids of a text. With `post_process`, they include any that the file adds to it."""
        alphabet.utf8(text)  # It refuses a lone surrogate in plain words.
        library, options = self._library, {"add_special_tokens": post_process}
        try:
            if hasattr(library, "decode_tokens"):  # From version 1.0.
                return library.encode(text, encode_special_tokens=not special, **options).ids
            with _one_at_a_time:
                library.encode_special_tokens = not special
                return library.encode(text, **options).ids
        except Exception as error:
            raise InputError(f"the model's tokenizer cannot cut this text: {error}") from error

    def _cut(self, text: str) -> list[str]:
        return list(map(self._library.id_to_token, self.encode(text)))

    def tokenize_special(self, sentence: str, special: Sequence[str]) -> list[str]:
        return list(map(self._library.id_to_token, self.encode(sentence, special=True)))

    def _spans(self, sentence: str) -> list[Span]:
        tokens = self._cut(sentence)
        pieces = list(self._pieces(tokens, self.prefix))
        if b"".join(pieces) == sentence.encode():
            return alphabet.byte_spans(sentence, map(len, pieces))
        return find_spans([self.label(token).strip() for token in tokens], sentence, [])

    # From tokens to text.

    def token_bytes(self, token: str) -> bytes:
        """What a token adds in the middle of a text. That may be only part of a character."""
        i = self._library.token_to_id(token)
        if i is None or i in self._added_ids:
            return token.encode()
        if self.is_byte_level:
            return alphabet.token_bytes(token)
        if byte := _BYTE_TOKEN.fullmatch(token):
            return bytes.fromhex(byte[1])
        # The library drops a space from the start of a text, so it decodes the token twice over.
        once, twice = (self._library.decode([i] * n, skip_special_tokens=False) for n in (1, 2))
        return twice[len(once) :].encode()

    @cached_property
    def is_byte_level(self) -> bool:
        """Whether its tokens are written as GPT-2's are, with one character for each byte."""
        space = self._library.token_to_id("Ġ")
        return space is not None and self._library.decode([space, space]).isspace()

    @cached_property
    def prefix(self) -> str:
        """The space that some tokenizers put before every text, or else the empty string."""
        return " " if b"".join(map(self.token_bytes, self._cut("a"))).startswith(b" ") else ""

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(self.stream(tokens))

    def join_sentence(self, tokens: Sequence[str]) -> str:
        return self.join(tokens)

    def stream(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        return alphabet.stream_text(self._pieces(tokens, "" if after else self.prefix))

    def label(self, token: str) -> str:
        return alphabet.show_bytes(self.token_bytes(token))

    def _pieces(self, tokens: Iterable[str], prefix: str) -> Iterator[bytes]:
        """Each token's bytes, without `prefix` at the start of the first."""
        for piece in map(self.token_bytes, tokens):
            yield piece.removeprefix(prefix.encode())
            prefix = ""

    @cached_property
    def _added_ids(self) -> frozenset[int]:
        added = getattr(self._library, "added_tokens", None)  # From version 1.0.
        return frozenset(self._library.get_added_tokens_decoder() if added is None else added)
