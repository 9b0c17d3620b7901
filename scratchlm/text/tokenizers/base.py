"""What every tokenizer does: cut text into sentences and tokens, and join tokens into text."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any

from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError
from scratchlm.text.tokenizers.alignment import Span, find_spans
from scratchlm.text.tokenizers.unicode import compose

UNKNOWN, START, END = "<unk>", "<s>", "</s>"

BUILT_IN: dict[str, type["Tokenizer"]] = {}
"""The class of each kind."""


@dataclass(frozen=True, eq=False)
class Tokenizer(Settings):
    """How text becomes tokens. `Tokenizer(kind)` returns an object of that kind's class.

    - `word` splits off punctuation.
    - `whitespace` is for text that is already tokenised.
    - `char` makes every character a token.
    - `bpe` learns pieces of words from the text, and loses nothing.

    For a tokenizer of your own, write a subclass with a `tokenize` method. In all that you leave
    out, and in calls to `super()`, it behaves as the built-in tokenizer that its `kind` names.
    """

    kind: str = setting(
        "word", "how to cut text into tokens", choices=("word", "whitespace", "char", "bpe")
    )
    lowercase: bool = setting(False, "lower-case the text")
    unit: str = setting(
        "line",
        "what a sentence is; paragraph joins the hard-wrapped lines of a book",
        choices=("line", "paragraph"),
    )
    keep_blank_lines: bool = setting(False, "make each blank line an empty sentence")

    def __init_subclass__(cls, *, built_in: bool = False) -> None:
        super().__init_subclass__()
        if built_in:
            BUILT_IN[cls.kind] = cls
        elif "tokenize" in vars(cls) and "spans" not in vars(cls):
            # The inherited spans would be those of the parent's tokens.
            cls.spans = Tokenizer.spans  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **keywords: Any) -> "Tokenizer":
        """Pick the class by the kind, as `pathlib.Path` picks one by the operating system."""
        if cls is not Tokenizer and cls not in BUILT_IN.values():
            return object.__new__(cls)
        chosen = BUILT_IN.get(str(args[0] if args else keywords.get("kind", cls.kind)), Tokenizer)
        if cls is Tokenizer or cls is chosen:
            return object.__new__(chosen)
        # `dataclasses.replace` is changing the kind. Only the shared settings carry over.
        shared = {declared.name for declared in fields(Tokenizer)}
        return chosen(*args, **{name: keywords[name] for name in shared & keywords.keys()})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit == "paragraph" and self.keep_blank_lines:
            raise SettingsError(
                "--unit paragraph uses up the blank lines: leave out --keep-blank-lines"
            )
        if self.newline_is_text and not isinstance(self, self._built_in):
            raise SettingsError(f"to build on {self.kind}, subclass {self._built_in.__name__}")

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
    def _built_in(self) -> type["Tokenizer"]:
        """The class that supplies whatever a user's subclass leaves out."""
        return BUILT_IN.get(self.kind, BUILT_IN["word"])

    # What differs between tokenizers. A built-in class replaces with True each of these
    # properties that describes it, and a user's subclass gets the answers of its kind.

    @property
    def tokens_are_words(self) -> bool:
        """Whether spaces only separate tokens. If not, they are tokens, or parts of tokens."""
        return self._built_in.tokens_are_words is True

    @property
    def tokens_are_characters(self) -> bool:
        """Whether each token is one character."""
        return self._built_in.tokens_are_characters is True

    @property
    def expects_tokenized_text(self) -> bool:
        """Whether another program must already have put spaces around the punctuation."""
        return self._built_in.expects_tokenized_text is True

    @property
    def newline_is_text(self) -> bool:
        """Whether the end token ends a document. If not, it stands for each newline."""
        return self._built_in.newline_is_text is True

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
            yield from ((number, line) for number, line in numbered if line.strip())

    def normalize(self, text: str) -> str:
        """Lower-case if asked, and compose accents (NFC), so that one word has one spelling."""
        return compose(text.lower() if self.lowercase else text)

    def tokenize(self, sentence: str) -> list[str]:
        """The tokens of one sentence, without `</s>`."""
        return self._built_in.tokenize(self, sentence)

    def tokenize_special(self, sentence: str, special: Sequence[str]) -> list[str]:
        """Like `tokenize`, but where the sentence spells a special token, that is one token."""
        longest_first = sorted(special, key=len, reverse=True)
        pieces = re.split(f"({'|'.join(map(re.escape, longest_first))})", sentence)
        tokens = self.tokenize(pieces[0])
        for token, text in zip(pieces[1::2], pieces[2::2], strict=True):
            tokens += [token, *self.tokenize(text)]
        return tokens

    def spans(self, sentence: str) -> list[Span]:
        """Where each token of `tokenize(sentence)` starts and ends in the sentence as given."""
        usual = self._built_in.spans(self, sentence)
        return find_spans(self.tokenize(sentence), sentence, usual)

    def learn(
        self, texts: Iterable[str], vocab_size: int | None = None, min_count: int | None = None
    ) -> "Tokenizer":
        """This tokenizer, ready for use. One with fixed rules does not read the texts."""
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
        return self._built_in.join_sentence(self, tokens)

    def stream(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        """Yield the text that each token adds to the text `after`, as the tokens arrive.

        Each piece comes from joining its line again. So a very long line grows by 1% at a time,
        which keeps the total time linear.
        """
        line = self.tokenize(after.rpartition("\n")[2])
        shown = len(self.join(line))
        for token in tokens:
            line.append(token)
            if token == END or len(line) % (len(line) // 100 + 1) == 0:
                text = self.join(line)
                yield text[shown:]
                line, shown = ([], 0) if token == END else (line, len(text))
        if rest := self.join(line)[shown:]:
            yield rest

    def label(self, token: str) -> str:
        """One token on its own, for a person to read."""
        return token


# Without this, `help` would show the bare keywords of `__new__`, and not the settings.
vars(Tokenizer.__new__)["__signature__"] = inspect.signature(Tokenizer.__init__)
