"""The numbering of a model's tokens, and which of them are special."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, checked_ids
from scratchlm._support.settings import Settings, setting
from scratchlm.errors import InputError, SettingsError, option, quote
from scratchlm.text.files import split_lines
from scratchlm.text.tokenizers import END, START, UNKNOWN, Tokenizer
from scratchlm.text.tokenizers.pretrained import PADDING
from scratchlm.text.tokenizers.saving import require_savable, tokenizer_from_json

END_OF_TEXT = "<|endoftext|>"
_USUAL = {"unk": UNKNOWN, "start": START, "end": END, "reserved": ()}


@dataclass(frozen=True)
class VocabularyLimits(Settings):
    """Which words get an id of their own. The rest become `<unk>`."""

    vocab_size: int | None = setting(
        None,
        "keep this many of the most frequent words, besides <unk>, <s> and </s>; "
        "for bpe, the number of tokens in all (default: 4096)",
        at_least=1,
    )
    min_count: int | None = setting(
        None, "keep words seen at least this often; for bpe, pairs (default: 2)", at_least=1
    )


class Vocabulary:
    """Tokens and their ids, with the tokenizer that found them.

    By default `<unk>`, `<s>` and `</s>` are 0, 1 and 2, and the words follow in the order given.
    With `bpe`, `<|endoftext|>` both starts and ends a text by default, as in GPT-2.

    The keywords choose other special tokens. `unk` may be None, `start` may equal `end`, and
    `reserved` names any more, such as a chat model's. Then a special token that is in `words`
    keeps its place there, and those that are not come first.

    A pretrained model's files decide three more things:

    - `other_ends` also end a text that is being generated. `end_ids` holds them and `end_id`.
    - `first` is the token that a neural model reads before a text that it scores. It is `end` by
      default, since a text that a model trains on follows the end of the text before it.
    - `starts_prompts` says whether a prompt follows that token too.
    """

    def __init__(
        self,
        words: Iterable[str],
        tokenizer: Tokenizer | None = None,
        *,
        unk: str | None = UNKNOWN,
        start: str | None = None,
        end: str | None = None,
        reserved: Iterable[str] = (),
        other_ends: Iterable[str] = (),
        first: str | None = None,
        starts_prompts: bool = True,
    ) -> None:
        if isinstance(words, str):
            raise InputError("a vocabulary takes a list of words: for text, use Corpus.from_text")
        self.tokenizer = tokenizer or Tokenizer()
        usual = (END_OF_TEXT, END_OF_TEXT) if self.tokenizer.newline_is_text else (START, END)
        start, end = start or usual[0], end or usual[1]
        if unk in (start, end):
            raise SettingsError(f"{unk} cannot stand for unknown words and also start or end text")
        reserved = tuple(token for token in reserved if token not in (unk, start, end))
        self._special: dict[str, object] = {"unk": unk, "start": start, "end": end}
        self._special["reserved"] = reserved
        special = [token for token in (unk, start, end, *reserved) if token is not None]
        listed = dict.fromkeys(words)
        leading = [token for token in special if token not in listed or self._special == _USUAL]
        self.words = tuple(dict.fromkeys((*leading, *listed)))
        self._ids = {word: i for i, word in enumerate(self.words)}
        self.unk_id = None if unk is None else self._ids[unk]
        self.start_id, self.end_id = self._ids[start], self._ids[end]
        self.special_ids = frozenset(self._ids[token] for token in special)
        self.end_ids = frozenset(map(self.id, (end, *other_ends)))
        self.first_id, self.starts_prompts = self.id(first or end), starts_prompts
        self.padding_ids = frozenset(
            i for i in self.special_ids if self.words[i] == PADDING.format(i)
        )
        if self.first_id != self.end_id or len(self.end_ids) > 1 or not starts_prompts:
            self._special["other_ends"] = self.tokens(sorted(self.end_ids - {self.end_id}))
            self._special |= {"first": first or end, "starts_prompts": starts_prompts}

    @property
    def never_predicted(self) -> int | None:
        """The start token's id, unless it also ends a text, or is a pretrained model's."""
        return None if self.start_id in (self.end_id, self.first_id) else self.start_id

    @property
    def has_usual_special_tokens(self) -> bool:
        """Whether the special tokens are `<unk>`, `<s>` and `</s>`, with the ids 0, 1 and 2."""
        return self._special == _USUAL

    @cached_property
    def spelled_tokens(self) -> tuple[str, ...]:
        """The special tokens that a prompt, a training text or a chat template can spell."""
        ids = self.special_ids - self.padding_ids - {self.unk_id, self.never_predicted}
        return tuple(self.tokens(sorted(ids)))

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
        words = sorted(w for w, n in counts.items() if n >= least and w not in _USUAL.values())
        words.sort(key=counts.__getitem__, reverse=True)
        if not words and least > 1:
            raise InputError(
                f"no word occurs {least} times: lower {option('min_count')}, or add text"
            )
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
            and (self.words, self._special) == (other.words, other._special)
            and self.tokenizer == other.tokenizer
        )

    def __hash__(self) -> int:
        return hash((len(self), self.words[-10:]))

    def __repr__(self) -> str:
        name = self.tokenizer.own_class.get("class", self.tokenizer.kind)
        return f"<Vocabulary of {len(self):,} {name} tokens>"

    # From text to ids.

    def id(self, word: str) -> int:
        """A token's id, or `<unk>`'s. With no `<unk>`, a token that is missing is an error."""
        found = self._ids.get(word, self.unk_id)
        return self.unknown_id(word) if found is None else found

    def text_id(self, token: str) -> int | None:
        """The id of a token that was found in text, or None if it is unknown.

        Text may spell a special token, but it cannot act as one, `<unk>` excepted.
        """
        found = self._ids.get(token)
        return None if found in self.special_ids and found != self.unk_id else found

    def unknown_id(self, token: str) -> int:
        """The id for a token that the vocabulary lacks: `<unk>`'s, or else an error."""
        if self.unk_id is None:
            raise InputError(
                f"the vocabulary has no token for {quote(self.tokenizer.label(token))}, and no "
                "<unk> to stand for it: remove that from the text, or use another vocabulary"
            )
        return self.unk_id

    def encode(self, text: str | Iterable[str], special: bool = False) -> Ids:
        """The ids of a string, which is tokenised, or of tokens, which are taken as they are.

        A newline in a string is the end token, unless the tokenizer takes it as text. None is
        added at the end, so this suits a prompt. With `special`, a string that spells a special
        token means that token. Without it, all of the string is ordinary text.
        """
        if not isinstance(text, str):
            return np.fromiter(map(self.id, text), np.int32)
        ids: list[int] = []
        for line in [text] if self.tokenizer.newline_is_text else split_lines(text + "\n"):
            if special:
                ids += map(self.id, self.tokenizer.tokenize_special(line, self.spelled_tokens))
            else:
                for token in self.tokenizer.tokenize(line):
                    found = self.text_id(token)
                    ids.append(self.unknown_id(token) if found is None else found)
            ids.append(self.end_id)
        return np.array(ids[:-1], np.int32)

    def ids_of(self, other: "Vocabulary") -> Ids:
        """Our id for each of another vocabulary's ids, or −1 where we have none, nor `<unk>`.

        Special tokens are matched by their job, whatever their spelling. Shape: (len(other),).
        """
        unknown = -1 if self.unk_id is None else self.unk_id
        ids = np.array([self._ids.get(word, unknown) for word in other.words], np.int32)
        is_text = ~np.isin(np.arange(len(other)), list(other.special_ids))
        ids[is_text & np.isin(ids, list(self.special_ids))] = unknown
        ids[other.start_id] = self.start_id
        ids[other.end_id] = self.end_id
        return ids

    def one_hot(self, ids: ArrayLike) -> Floats:
        """Shapes: ids (...) -> (..., V), all zeros but for a 1 at each id."""
        is_word = checked_ids(ids, len(self))[..., None] == np.arange(len(self))
        return is_word.astype(np.float32)

    # From ids to text.

    def tokens(self, ids: ArrayLike) -> list[str]:
        """The token of each id."""
        return [self.words[i] for i in checked_ids(ids, len(self)).tolist()]

    def labels(self, ids: ArrayLike) -> list[str]:
        """Each id's token on its own, for a person to read."""
        return [self.tokenizer.label(token) for token in self.tokens(ids)]

    def decode(self, ids: ArrayLike, after: str = "") -> str:
        """Readable text for ids, to follow the text `after`. The end token becomes a newline."""
        join = self.tokenizer.join
        before = after[-1:] if self.tokenizer.newline_is_text else after.rpartition("\n")[2]
        line = self.tokenizer.tokenize(before) if after else []
        tokens = self._to_join(checked_ids(ids, len(self)).tolist())
        return join([*line, *tokens])[len(join(line)) :]

    def stream(self, ids: Iterable[int], after: str = "") -> Iterator[str]:
        """Decode ids as they arrive: yield the text that each one adds to the text `after`."""
        return self.tokenizer.stream(self._to_join(ids), after)

    def _to_join(self, ids: Iterable[int]) -> Iterator[str]:
        newline = "\n" if self.tokenizer.newline_is_text else END
        shown = dict.fromkeys(self.end_ids & self.special_ids, newline)
        return (shown.get(i, "" if i in self.padding_ids else self.words[i]) for i in ids)

    # Saving.

    def describe(self) -> dict[str, Any]:
        """The part of `scratchlm info` that every model shares."""
        shared = {field.name: getattr(self.tokenizer, field.name) for field in fields(Tokenizer)}
        return {"vocabulary": len(self), "tokenizer": {**self.tokenizer.own_class, **shared}}

    def to_json(self) -> dict[str, Any]:
        """The vocabulary as a model file's header holds it."""
        if self.tokenizer.own_class:
            require_savable(self.tokenizer)
        saved = {**self.tokenizer.own_class, **self.tokenizer.get_settings()}
        special = {} if self.has_usual_special_tokens else {"special tokens": self._special}
        return {"tokenizer": {**saved, **special}, "words": self.words}

    @classmethod
    def from_json(
        cls, saved: Mapping[str, Any], classes: Mapping[str, object] | None = None
    ) -> "Vocabulary":
        """The inverse of `to_json`. `classes` holds the user's classes by name."""
        settings = dict(saved["tokenizer"])
        special = settings.pop("special tokens", {})
        vocabulary = cls(saved["words"], tokenizer_from_json(settings, classes or {}), **special)
        if vocabulary.words != tuple(saved["words"]) or set(map(type, vocabulary)) != {str}:
            raise ValueError("the vocabulary is not a list of distinct words")
        return vocabulary
