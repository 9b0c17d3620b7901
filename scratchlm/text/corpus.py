"""A text, tokenised once into one array of ids."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, pairwise, tee
from operator import itemgetter
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Ids, checked_ids
from scratchlm.errors import InputError, SettingsError
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, read_lines, split_lines
from scratchlm.text.numbering import Sentences, number_tokens
from scratchlm.text.tokenizers import Tokenizer, without_markers
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits

Text: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A whole text, its lines, or its sentences as lists of tokens."""


class Corpus:
    """Sentences as ids.

    `ids` holds every sentence in order, each closed by the end token. It never holds `<s>`.
    Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and `len(corpus)` counts sentences.
    """

    def __init__(self, ids: ArrayLike, vocabulary: Vocabulary) -> None:
        self.ids: Ids = checked_ids(ids, len(vocabulary))
        end, never = vocabulary.end_id, vocabulary.never_predicted
        has_start = never is not None and never in self.ids
        if self.ids.ndim != 1 or not self.ids.size or self.ids[-1] != end or has_start:
            raise InputError("a corpus is one row of ids that end with </s> and hold no <s>")
        self.offsets: Ids = np.concatenate([[0], np.flatnonzero(self.ids == end) + 1])
        self.vocabulary = vocabulary

    @classmethod
    def from_files(
        cls,
        paths: PathLike | Iterable[PathLike],
        tokenizer: Tokenizer | None = None,
        *,
        vocabulary: Vocabulary | None = None,
        vocab_size: int | None = None,
        min_count: int | None = None,
        encoding: str = DEFAULT_ENCODING,
    ) -> "Corpus":
        """Read one file, or several in order.

        With `vocabulary`, its words and its tokenizer are used. Otherwise the text gets its own
        vocabulary, of every word unless `vocab_size` or `min_count` limits it.
        """
        limits = VocabularyLimits(vocab_size, min_count)
        tokenizer = _choose_tokenizer(tokenizer, vocabulary, limits)
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        sentences = chain.from_iterable(_read(path, tokenizer, encoding) for path in paths)
        return _number(sentences, tokenizer, vocabulary, limits)

    @classmethod
    def from_text(
        cls,
        text: Text,
        tokenizer: Tokenizer | None = None,
        *,
        vocabulary: Vocabulary | None = None,
        vocab_size: int | None = None,
        min_count: int | None = None,
    ) -> "Corpus":
        """Like `from_files`, for a string, an iterable of lines, or one of token lists."""
        limits = VocabularyLimits(vocab_size, min_count)
        tokenizer = _choose_tokenizer(tokenizer, vocabulary, limits)
        return _number(_sentences(text, tokenizer), tokenizer, vocabulary, limits)

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], vocabulary: Vocabulary) -> "Corpus":
        """Exactly one sentence for each string, blank or not, so that results line up."""
        return _number(sentences, vocabulary.tokenizer, vocabulary, VocabularyLimits())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Ids]:
        return (self.ids[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} sentences, {len(self.ids):,} tokens>"

    def counts(self) -> Ids:
        """How often each word of the vocabulary occurs. Shape: (V,)."""
        counts = np.zeros(len(self.vocabulary), np.int64)
        np.add.at(counts, self.ids, 1)  # np.bincount would first copy the ids to int64.
        return counts

    def limited(self, *, vocab_size: int | None = None, min_count: int | None = None) -> "Corpus":
        """The same text with a vocabulary of its most frequent words. The rest become `<unk>`."""
        counts = dict(zip(self.vocabulary, self.counts().tolist(), strict=True))
        for special in self.vocabulary.special_ids:
            del counts[self.vocabulary.words[special]]
        vocabulary = Vocabulary.from_counts(
            counts, self.vocabulary.tokenizer, vocab_size=vocab_size, min_count=min_count
        )
        return self.renumbered(vocabulary)

    def renumbered(self, vocabulary: Vocabulary) -> "Corpus":
        """The same tokens under another vocabulary's ids."""
        if vocabulary == self.vocabulary:
            return self
        ids = vocabulary.ids_of(self.vocabulary)[self.ids]
        if ids.min() < 0:
            vocabulary.unknown_id(self.vocabulary.words[self.ids[ids.argmin()]])  # It raises.
        return Corpus(ids, vocabulary)

    def split(self, fraction: float) -> tuple["Corpus", "Corpus"]:
        """Cut off about this fraction of the tokens, from the end: (the rest, the end).

        The cut is between sentences if a boundary is near. If not, it ends a sentence there.
        """
        held = max(round(len(self.ids) * fraction), 2)
        cut = len(self.ids) - held
        if fraction <= 0 or cut < 1:
            raise InputError(f"cannot split {fraction:.0%} from {len(self.ids)} tokens: add text")
        boundary = self.offsets[np.abs(self.offsets - cut).argmin()]
        if boundary > 0 and abs(boundary - cut) <= held // 2:
            cut = boundary
        rest = self.ids[:cut] if cut == boundary else np.append(self.ids[:cut], self.ids[-1])
        return Corpus(rest, self.vocabulary), Corpus(self.ids[cut:], self.vocabulary)


def as_corpus(text: Corpus | Text, vocabulary: Vocabulary) -> Corpus:
    """Any text, under a model's own ids."""
    if not isinstance(text, Corpus):
        return Corpus.from_text(text, vocabulary=vocabulary)
    if text.vocabulary.tokenizer != vocabulary.tokenizer:
        raise InputError(
            "this corpus was tokenised differently from the model's text: "
            "read it with vocabulary=model.vocabulary"
        )
    return text.renumbered(vocabulary)


def _choose_tokenizer(
    tokenizer: Tokenizer | None, vocabulary: Vocabulary | None, limits: VocabularyLimits
) -> Tokenizer:
    if not isinstance(tokenizer, Tokenizer | None):
        raise SettingsError(f"tokenizer must be a Tokenizer, such as Tokenizer({tokenizer!r})")
    if vocabulary is None:
        return tokenizer or Tokenizer()
    if tokenizer not in (None, vocabulary.tokenizer) or limits != VocabularyLimits():
        raise SettingsError(
            "a given vocabulary brings its own words and tokenizer: "
            "leave out the tokenizer's settings, --vocab-size and --min-count"
        )
    return vocabulary.tokenizer


def _is_one_document(tokenizer: Tokenizer) -> bool:
    """Whether a whole file or string is one document, rather than a sentence for each line."""
    return tokenizer.newline_is_text and tokenizer.unit == "line"


def _read(path: PathLike, tokenizer: Tokenizer, encoding: str) -> Iterator[str]:
    has_text = False
    lines = read_lines(path, encoding)
    if _is_one_document(tokenizer):
        sentences: Iterable[str] = ["".join(line + "\n" for line in lines)]
    else:
        sentences = map(itemgetter(1), tokenizer.sentences(lines))
    for sentence in sentences:
        has_text = has_text or bool(sentence.strip())
        yield sentence
    if not has_text:
        raise InputError(f"{'standard input' if path == '-' else path} is empty: it has no text")


def _sentences(text: Text, tokenizer: Tokenizer) -> Sentences:
    if isinstance(text, os.PathLike):
        raise InputError(f"{text} is a path, not text: read it with Corpus.from_files")
    items = [text] if isinstance(text, str) else list(text)
    lines = [item for item in items if isinstance(item, str)]
    if len(lines) == len(items):
        if not _is_one_document(tokenizer) and any("\n" in line or "\r" in line for line in lines):
            lines = [line for string in lines for line in split_lines(string) or [""]]
        return map(itemgetter(1), tokenizer.sentences(lines))
    sentences = []
    for item in items:
        tokens = list(item) if isinstance(item, Iterable) else [item]
        if lines or not all(isinstance(token, str) for token in tokens):
            raise InputError("text must be a string, a list of lines, or a list of token lists")
        if tokens or tokenizer.keeps_blank_lines:
            sentences.append(without_markers([tokenizer.normalize(token) for token in tokens]))
    return sentences


def _number(
    sentences: Sentences,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary | None,
    limits: VocabularyLimits,
) -> Corpus:
    """Give each token its id, from the given vocabulary or from a new one for this text."""
    if vocabulary is None:
        tokenizer, sentences = _learn(tokenizer, sentences, limits)
        if tokenizer.all_tokens is None:
            return _rank_words(sentences, tokenizer, limits)
        vocabulary = Vocabulary(tokenizer.all_tokens, tokenizer, unk=None)
    return Corpus(number_tokens(sentences, vocabulary).known_ids(vocabulary), vocabulary)


def _learn(
    tokenizer: Tokenizer, sentences: Sentences, limits: VocabularyLimits
) -> tuple[Tokenizer, Sentences]:
    """Let the tokenizer learn from the text. Only what it reads is kept in memory."""
    first_pass, second_pass = tee(cast(Iterable[str], sentences))
    return tokenizer.learn(first_pass, limits.vocab_size, limits.min_count), second_pass


def _rank_words(sentences: Sentences, tokenizer: Tokenizer, limits: VocabularyLimits) -> Corpus:
    """Number the words as they first appear, and then again by how often they occur."""
    special = Vocabulary([], tokenizer)
    ids, words = number_tokens(sentences, special)
    counts = np.zeros(len(special) + len(words), np.int64)
    np.add.at(counts, ids, 1)
    ranked = Vocabulary.from_counts(
        dict(zip(words, counts[len(special) :].tolist(), strict=True)), tokenizer, **asdict(limits)
    )
    ranks = [ranked.text_id(word) or ranked.unk_id for word in words]
    return Corpus(np.array([*range(len(special)), *ranks], np.int32)[ids], ranked)
