"""The byte-level BPE tokenizer."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from scratchlm.errors import InputError, SettingsError
from scratchlm.text.tokenizers.alignment import Span
from scratchlm.text.tokenizers.base import END, Tokenizer
from scratchlm.text.tokenizers.bpe import fast_learning
from scratchlm.text.tokenizers.bpe.alphabet import ALPHABET, token_bytes, utf8
from scratchlm.text.tokenizers.bpe.merges import apply_merges
from scratchlm.text.tokenizers.bpe.pretokenize import split_words

if TYPE_CHECKING:
    from scratchlm.text.tokenizers.bpe.fast_encoding import Encoder

DEFAULT_SIZE = 4096
_SIZE_WITH_NO_MERGES = 257  # The bytes, and <|endoftext|>.

# The compiled twins take over past these lengths, in characters. Short texts never wait for Numba.
_LONG_TEXT = 100_000
_LONG_WORD = 64
_WORDS_REMEMBERED = 100_000


@dataclass(frozen=True)
class BPETokenizer(Tokenizer, built_in=True):
    """Cuts any text, without loss, into pieces of words that it has learned.

    The first tokens are the 256 bytes, so nothing is ever unknown. Each merge joins two tokens
    into a longer one. `merges` is None until `learn` finds them, which `Corpus.from_files` does.
    Tokens are written as in GPT-2, with one character for each byte: " the" is "Ġthe".
    """

    kind: str = "bpe"
    merges: tuple[tuple[str, str], ...] | None = field(default=None, repr=False)
    split_digits: bool = False
    newline_is_text = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lowercase:
            raise SettingsError("bpe keeps text exactly as it is: leave out --lowercase")
        if self.merges is not None:
            object.__setattr__(self, "merges", tuple((left, right) for left, right in self.merges))

    def learn(
        self, texts: Iterable[str], vocab_size: int | None = None, min_count: int | None = None
    ) -> "BPETokenizer":
        """A tokenizer with merges for these texts. One that has merges already is returned as is.

        `vocab_size` counts the bytes, the merges and the end token. Learning stops sooner if no
        pair occurs `min_count` times, which is twice by default.
        """
        if self.merges is not None:
            if vocab_size or min_count:
                raise SettingsError(
                    "this tokenizer has learned its merges: leave out --vocab-size and --min-count"
                )
            return self
        most = (vocab_size or DEFAULT_SIZE) - _SIZE_WITH_NO_MERGES
        if most < 0:
            raise SettingsError(
                f"for bpe, --vocab-size must be at least {_SIZE_WITH_NO_MERGES}, not {vocab_size}: "
                "it counts the 256 bytes and the end token"
            )
        tokens, merges = list(ALPHABET), []
        words = self._count_words(list(texts))
        for left, right in fast_learning.learn_merges(words, most, min_count or 2):
            merges.append((tokens[left], tokens[right]))
            tokens.append(tokens[left] + tokens[right])
        return replace(self, merges=tuple(merges))

    def _count_words(self, texts: list[str]) -> dict[bytes, int]:
        if not all(isinstance(text, str) for text in texts):
            raise InputError("bpe learns from text, not from lists of tokens: pass strings")
        if sum(map(len, texts)) > _LONG_TEXT:
            from scratchlm.text.tokenizers.bpe.fast_encoding import count_words

            return count_words(texts, self.split_digits)
        return Counter(utf8(word) for t in texts for word in split_words(t, self.split_digits))

    @cached_property
    def all_tokens(self) -> Sequence[str]:
        merged = (left + right for left, right in self.merges or ())
        return tuple(dict.fromkeys([*ALPHABET, *merged]))

    def normalize(self, text: str) -> str:
        return text

    def tokenize(self, sentence: str) -> list[str]:
        if len(sentence) <= _LONG_TEXT:
            words = split_words(sentence, self.split_digits)
            if max(map(len, words), default=0) <= _LONG_WORD:
                return [token for word in words for token in self._tokenize_word(word)]
        return [self.all_tokens[i] for i in self.fast_encoder.encode([sentence])[:-1].tolist()]

    def _tokenize_word(self, word: str) -> list[str]:
        tokens = self._remembered.get(word)
        if tokens is None:
            tokens = apply_merges([ALPHABET[byte] for byte in utf8(word)], self._ranks)
            if len(self._remembered) < _WORDS_REMEMBERED:
                self._remembered[word] = tokens
        return tokens

    def spans(self, sentence: str) -> list[Span]:
        """Tokens that each hold some of the bytes of one character all include it in their span."""
        is_first_byte = (byte & 0xC0 != 0x80 for byte in utf8(sentence))
        characters_begun = list(accumulate(is_first_byte, initial=0))
        edges = accumulate(map(len, BPETokenizer.tokenize(self, sentence)), initial=0)
        return [(characters_begun[a + 1] - 1, characters_begun[b]) for a, b in pairwise(edges)]

    def join_sentence(self, tokens: Sequence[str]) -> str:
        """Bytes that make no whole character, which a model can produce, are left out."""
        return b"".join(map(token_bytes, tokens)).decode(errors="ignore")

    def stream(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        """A token that ends inside a character yields that character only with a later token."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
        for token in tokens:
            yield decoder.decode(b"\n" if token == END else token_bytes(token))

    def label(self, token: str) -> str:
        """The token's text. A byte that is only part of a character is shown as <0xE6>."""
        text = token_bytes(token).decode(errors="surrogateescape")
        return re.sub("[\udc80-\udcff]", lambda odd: f"<0x{ord(odd[0]) - 0xDC00:02X}>", text)

    @cached_property
    def fast_encoder(self) -> "Encoder":
        """The compiled twin of `tokenize`."""
        from scratchlm.text.tokenizers.bpe.fast_encoding import Encoder

        return Encoder(self.all_tokens, self._ranks, self.split_digits)

    @cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {pair: rank for rank, pair in enumerate(self.merges or ())}

    @cached_property
    def _remembered(self) -> dict[str, list[str]]:
        """The tokens of the words met so far. Most words of a text are repeats."""
        return {}
