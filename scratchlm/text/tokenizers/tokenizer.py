"""`Tokenizer` cuts text by fixed rules, and `BPETokenizer` by the merges that it has learned."""

import inspect
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, option
from scratchlm.text.tokenizers.alignment import find_spans
from scratchlm.text.tokenizers.bpe import alphabet, fast_merges, merges
from scratchlm.text.tokenizers.bpe.counting import count_words
from scratchlm.text.tokenizers.bpe.pretokenize import split_words
from scratchlm.text.tokenizers.rules import END, Characters, Span, Whitespace, Words, compose

if TYPE_CHECKING:
    from scratchlm.text.tokenizers.bpe.fast_encoding import Encoder

RULES: dict[str, Words | Whitespace | Characters | alphabet.Bytes] = {
    "word": Words(),
    "whitespace": Whitespace(re.compile(r"\S+")),
    "ascii_whitespace": Whitespace(re.compile(r"\S+", re.ASCII)),
    "char": Characters(),
    "bpe": alphabet.Bytes(),
}

_DEFAULT_SIZE = 4096
_SIZE_WITH_NO_MERGES = 257  # The bytes, and <|endoftext|>.
_LONG_WORD = 64
_WORDS_REMEMBERED = 100_000


@dataclass(frozen=True, eq=False)
class Tokenizer(Settings):
    """How text becomes tokens.

    - `word` splits off punctuation.
    - `whitespace` is for text that is already tokenised.
    - `ascii_whitespace` is too, but like KenLM it knows nothing of Unicode's spaces and accents.
    - `char` makes every character a token.
    - `bpe` learns pieces of words from the text, and loses nothing. `learn` returns a
      `BPETokenizer`.

    For a tokenizer of your own, write a subclass with a `tokenize` method. In all that you leave
    out, and in calls to `super()`, it behaves as the built-in tokenizer that its `kind` names.
    """

    kind: str = setting("word", "how to cut text into tokens", choices=tuple(RULES))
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
                f"{option('unit', 'paragraph')} uses up the blank lines: "
                f"leave out {option('keep_blank_lines')}"
            )
        if self.newline_is_text and self.lowercase:
            raise SettingsError(f"bpe keeps text exactly as it is: leave out {option('lowercase')}")
        if type(self) is not Tokenizer and (self.kind == "bpe") != isinstance(self, BPETokenizer):
            raise SettingsError(
                "to build on bpe, subclass BPETokenizer and leave its kind as it is"
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tokenizer):
            return NotImplemented
        return type(other) is type(self) and other.get_settings() == self.get_settings()

    def __hash__(self) -> int:
        return hash(type(self))

    def get_settings(self) -> dict[str, object]:
        """The constructor's arguments, read from the attributes that have the same names."""
        accepted = inspect.getfullargspec(type(self).__init__)
        names = accepted.args[1:] + accepted.kwonlyargs
        if accepted.varkw or accepted.varargs:  # It passes these on to the base class.
            names += [declared.name for declared in fields(self)]
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    @property
    def own_class(self) -> dict[str, str]:
        """{"class": its name} for a user's tokenizer, and {} for a built-in one."""
        is_built_in = type(self).__module__.startswith("scratchlm.text.")
        return {} if is_built_in else {"class": type(self).__name__}

    @property
    def tokens_are_words(self) -> bool:
        """Whether spaces only separate tokens. If not, they are tokens, or parts of tokens."""
        return self.kind == "word" or self.expects_tokenized_text

    @property
    def tokens_are_characters(self) -> bool:
        """Whether each token is one character."""
        return self.kind == "char"

    @property
    def expects_tokenized_text(self) -> bool:
        """Whether another program must already have put spaces around the punctuation."""
        return self.kind in ("whitespace", "ascii_whitespace")

    @property
    def newline_is_text(self) -> bool:
        """Whether the end token ends a document. If not, it stands for each newline."""
        return self.kind in ("bpe", "pretrained")

    @property
    def keeps_blank_lines(self) -> bool:
        """Whether a blank line is an empty sentence. If not, it is skipped."""
        return self.keep_blank_lines or self.tokens_are_characters

    # From text to tokens.

    def sentences(self, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
        """Yield each sentence with the number of its first line, counting from 1."""
        numbered = enumerate(lines, 1)
        if self.unit == "paragraph":
            for has_text, group in groupby(numbered, key=lambda pair: bool(pair[1].strip())):
                if has_text:
                    numbers, texts = zip(*group, strict=True)
                    yield numbers[0], " ".join(map(str.strip, texts))
        elif self.keeps_blank_lines:
            yield from numbered
        else:
            spaces = string.whitespace if self.kind == "ascii_whitespace" else None
            yield from ((number, line) for number, line in numbered if line.strip(spaces))

    def normalize(self, text: str) -> str:
        """Lower-case if asked, and compose accents (NFC), so that one word has one spelling."""
        text = text.lower() if self.lowercase else text
        return compose(text) if self.kind in ("word", "whitespace", "char") else text

    def tokenize(self, sentence: str) -> list[str]:
        """The tokens of one sentence, without `</s>`."""
        return self._cut(self.normalize(sentence))

    def tokenize_special(self, sentence: str, special: Sequence[str]) -> list[str]:
        """Like `tokenize`, but where the sentence spells a special token, that is one token."""
        longest_first = sorted(special, key=len, reverse=True)
        pieces = re.split(f"({'|'.join(map(re.escape, longest_first))})", sentence)
        tokens = list(self.tokenize(pieces[0]))
        for token, text in zip(pieces[1::2], pieces[2::2], strict=True):
            tokens += [token, *self.tokenize(text)]
        return tokens

    def spans(self, sentence: str) -> list[Span]:
        """Where each token of `tokenize(sentence)` starts and ends in the sentence as given."""
        if type(self).tokenize is Tokenizer.tokenize:
            return self._spans(sentence)
        return find_spans(self.tokenize(sentence), sentence, self._spans(sentence))

    def _cut(self, text: str) -> list[str]:
        return RULES[self.kind].cut(text)

    def _spans(self, sentence: str) -> list[Span]:
        return RULES[self.kind].spans(sentence, self.normalize)

    def learn(
        self, texts: Iterable[str], vocab_size: int | None = None, min_count: int | None = None
    ) -> "Tokenizer":
        """This tokenizer, ready for use. One with fixed rules does not read the texts."""
        if self.kind == "bpe":
            return _learn_merges(self, texts, vocab_size, min_count, fused=True)
        return self

    @property
    def all_tokens(self) -> Sequence[str] | None:
        """Every token that `tokenize` can return, or None if any word can be a token."""
        return None

    # From tokens to text.

    def join(self, tokens: Iterable[str]) -> str:
        """Make tokens readable. `</s>` becomes a newline."""
        lines: list[list[str]] = [[]]
        for token in tokens:
            if token == END:
                lines.append([])
            else:
                lines[-1].append(token)
        return "\n".join(map(self.join_sentence, lines))

    def join_sentence(self, tokens: Sequence[str]) -> str:
        """The text of one sentence's tokens."""
        return RULES[self.kind].join(tokens)

    def stream(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        """Yield the text that each token adds to the text `after`, as the tokens arrive.

        There is one piece for each token, and then perhaps a last one. Each comes from joining its
        line again, so a very long line grows by 1% at a time, which keeps the total time linear.
        """
        line = self.tokenize(after.rpartition("\n")[2])
        shown = len(self.join(line))
        for token in tokens:
            line.append(token)
            if token == END or len(line) < 1000 or len(line) % (len(line) // 100) == 0:
                text = self.join(line)
                yield text[shown:]
                line, shown = ([], 0) if token == END else (line, len(text))
            else:
                yield ""
        if rest := self.join(line)[shown:]:
            yield rest

    def label(self, token: str) -> str:
        """One token on its own, for a person to read."""
        return token


@dataclass(frozen=True)
class BPETokenizer(Tokenizer):
    """Cuts any text, without loss, into pieces of words that it has learned.

    The first tokens are the 256 bytes, so nothing is ever unknown. Each merge joins two tokens
    into a longer one. `merges` is None until `learn` finds them, which `Corpus.from_files` does.
    Tokens are written as in GPT-2, with one character for each byte: " the" is "Ġthe".
    """

    kind: str = "bpe"
    merges: tuple[tuple[str, str], ...] | None = field(default=None, repr=False)
    split_digits: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merges is not None:
            object.__setattr__(self, "merges", tuple((left, right) for left, right in self.merges))

    @cached_property
    def all_tokens(self) -> Sequence[str]:
        merged = (left + right for left, right in self.merges or ())
        return tuple(dict.fromkeys([*alphabet.ALPHABET, *merged]))

    def _cut(self, text: str) -> list[str]:
        words = split_words(text, self.split_digits)
        return [token for word in words for token in self._cut_word(word)]

    def _cut_word(self, word: str) -> list[str]:
        tokens = self._remembered.get(word)
        if tokens is None:
            apply = fast_merges.apply_merges if len(word) > _LONG_WORD else merges.apply_merges
            tokens = apply(super()._cut(word), self._ranks)
            if len(self._remembered) < _WORDS_REMEMBERED and len(word) <= _LONG_WORD:
                self._remembered[word] = tokens
        return tokens

    def _spans(self, sentence: str) -> list[Span]:
        return alphabet.byte_spans(sentence, map(len, self._cut(sentence)))

    def stream(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        return alphabet.stream_text(b"\n" if t == END else alphabet.token_bytes(t) for t in tokens)

    def label(self, token: str) -> str:
        return alphabet.show_bytes(alphabet.token_bytes(token))

    @cached_property
    def fast_encoder(self) -> "Encoder":
        """The compiled twin of `tokenize`, for long texts."""
        from scratchlm.text.tokenizers.bpe.fast_encoding import Encoder

        return Encoder(self.all_tokens, self._ranks, self.split_digits)

    @cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {pair: rank for rank, pair in enumerate(self.merges or ())}

    @cached_property
    def _remembered(self) -> dict[str, list[str]]:
        """The tokens of the words met so far. Most words of a text are repeats."""
        return {}


def learn_tokenizer(
    tokenizer: Tokenizer,
    texts: Iterable[str],
    vocab_size: int | None = None,
    min_count: int | None = None,
    *,
    fused: bool = True,
) -> Tokenizer:
    """`tokenizer.learn`, which without `fused` counts the words with no compiled loop."""
    if tokenizer.kind != "bpe" or type(tokenizer).learn is not Tokenizer.learn:
        return tokenizer.learn(texts, vocab_size, min_count)
    return _learn_merges(tokenizer, texts, vocab_size, min_count, fused)


def _learn_merges(
    tokenizer: Tokenizer, texts: Iterable[str], size: int | None, min_count: int | None, fused: bool
) -> BPETokenizer:
    """`size` counts the bytes, the merges and the end token.

    Learning stops sooner if no pair occurs `min_count` times, which is twice by default.
    """
    if not isinstance(tokenizer, BPETokenizer):
        tokenizer = BPETokenizer(unit=tokenizer.unit, keep_blank_lines=tokenizer.keep_blank_lines)
    if tokenizer.merges is not None:
        if size or min_count:
            raise SettingsError(
                "this tokenizer has learned its merges: "
                f"leave out {option('vocab_size')} and {option('min_count')}"
            )
        return tokenizer
    most = (size or _DEFAULT_SIZE) - _SIZE_WITH_NO_MERGES
    if most < 0:
        raise SettingsError(
            f"for bpe, {option('vocab_size')} must be at least {_SIZE_WITH_NO_MERGES}, not {size}: "
            "it counts the 256 bytes and the end token"
        )
    tokens, learned = list(alphabet.ALPHABET), []
    words = count_words(texts, tokenizer.split_digits, fused)
    for left, right in fast_merges.learn_merges(words, most, min_count or 2):
        learned.append((tokens[left], tokens[right]))
        tokens.append(tokens[left] + tokens[right])
    return replace(tokenizer, merges=tuple(learned))
