"""The numbering of a model's words."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Floats, Ids, checked_ids
from scratchlm._settings import Settings, setting
from scratchlm.errors import InputError
from scratchlm.text.files import split_lines
from scratchlm.text.tokenizer import END, START, UNKNOWN, Tokenizer

SPECIAL_WORDS = (UNKNOWN, START, END)
UNK, BOS, EOS = range(3)
"""The ids of `<unk>`, `<s>` and `</s>` in every vocabulary."""


@dataclass(frozen=True)
class VocabularyLimits(Settings):
    """Which words get an id of their own. The rest become `<unk>`."""

    vocab_size: int | None = setting(
        None, "keep this many of the most frequent words, besides <unk>, <s> and </s>", at_least=1
    )
    min_count: int | None = setting(None, "keep words seen at least this often", at_least=1)


class Vocabulary:
    """Words and their ids, with the tokenizer that found them.

    `<unk>`, `<s>` and `</s>` are always 0, 1 and 2. The other words follow in the order given.
    """

    def __init__(self, words: Iterable[str], tokenizer: Tokenizer | None = None) -> None:
        if isinstance(words, str):
            raise InputError("a vocabulary takes a list of words: for text, use Corpus.from_text")
        self.words = tuple(dict.fromkeys((*SPECIAL_WORDS, *words)))
        self.tokenizer = tokenizer or Tokenizer()
        self._ids = {word: i for i, word in enumerate(self.words)}
        self.unk_id: int | None = UNK
        self.start_id, self.end_id = BOS, EOS

    @property
    def never_predicted(self) -> int | None:
        """The start token's id, unless that token also ends a text."""
        return None if self.start_id == self.end_id else self.start_id

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[str, int],
        tokenizer: Tokenizer | None = None,
        *,
        vocab_size: int | None = None,
        min_count: int | None = None,
    ) -> "Vocabulary":
        """The most frequent words first, and equally frequent ones in alphabetical order."""
        limits = VocabularyLimits(vocab_size, min_count)
        least = limits.min_count or 1
        words = sorted(w for w, n in counts.items() if n >= least and w not in SPECIAL_WORDS)
        words.sort(key=counts.__getitem__, reverse=True)
        if not words and least > 1:
            raise InputError(f"no word occurs {least} times: lower --min-count, or add text")
        return cls(words[: limits.vocab_size], tokenizer)

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Vocabulary)
            and (self.words, self.tokenizer) == (other.words, other.tokenizer)
        )

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} {self.tokenizer.kind} tokens>"

    def id(self, word: str) -> int:
        """A token's id, or `<unk>`'s."""
        return self._ids.get(word, UNK)

    def encode(self, text: str | Iterable[str]) -> Ids:
        """The ids of a string, which is tokenised, or of tokens, which are taken as they are.

        A newline in a string is `</s>`. None is added at the end, so this suits a prompt.
        """
        if isinstance(text, str):
            lines = split_lines(text + "\n")
            text = [token for line in lines for token in (*self.tokenizer.tokenize(line), END)][:-1]
        return np.fromiter(map(self._ids.get, text, repeat(UNK)), np.int32)

    def tokens(self, ids: ArrayLike) -> list[str]:
        """The token of each id."""
        return [self.words[i] for i in checked_ids(ids, len(self)).tolist()]

    def decode(self, ids: ArrayLike) -> str:
        """Readable text for ids."""
        return self.tokenizer.join(self.tokens(ids))

    def one_hot(self, ids: ArrayLike) -> Floats:
        """Shapes: ids (...) -> (..., V), all zeros but for a 1 at each id."""
        is_word = checked_ids(ids, len(self))[..., None] == np.arange(len(self))
        return is_word.astype(np.float32)

    def describe(self) -> dict[str, Any]:
        """The part of `scratchlm info` that every model shares."""
        return {"vocabulary": len(self), "tokenizer": asdict(self.tokenizer)}

    def to_json(self) -> dict[str, Any]:
        """The vocabulary as a model file's header holds it."""
        return {"tokenizer": asdict(self.tokenizer), "words": self.words}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Vocabulary":
        """The inverse of `to_json`."""
        vocabulary = cls(saved["words"], Tokenizer(**saved["tokenizer"]))
        if vocabulary.words != tuple(saved["words"]) or set(map(type, vocabulary)) != {str}:
            raise ValueError("the vocabulary is not a list of distinct words")
        return vocabulary
