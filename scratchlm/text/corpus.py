"""A text, tokenised once into one array of ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise, tee
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids
from scratchlm.errors import InputError, SettingsError
from scratchlm.text.advice import suggest_paragraphs
from scratchlm.text.files import DEFAULT_ENCODING, Paths
from scratchlm.text.numbering import Sentences, number_tokens
from scratchlm.text.sentences import SentenceReader, Text as Text, utf8_length
from scratchlm.text.splitting import reordered, spread_cuts, tail_cuts
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits


class TextSize(NamedTuple):
    """In UTF-8: the length of a text, and of all the words in it that became `<unk>`."""

    text_bytes: int
    unknown_bytes: int


class Corpus:
    """Sentences as ids.

    `ids` holds every sentence in order, each closed by the end token. It never holds `<s>`.
    Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and `len(corpus)` counts sentences.
    `text_size` is None if the text is not known: for bare ids, and for the parts of a split.
    """

    def __init__(
        self, ids: ArrayLike, vocabulary: Vocabulary, weights: ArrayLike | None = None
    ) -> None:
        self.weights: Floats | None = None if weights is None else np.asarray(weights, np.float32)
        self.ids: Ids = checked_ids(ids, len(vocabulary))
        end, never = vocabulary.end_id, vocabulary.never_predicted
        has_start = never is not None and never in self.ids
        if self.ids.ndim != 1 or not self.ids.size or self.ids[-1] != end or has_start:
            raise InputError("a corpus is one row of ids that end with </s> and hold no <s>")
        self.offsets: Ids = np.concatenate([[0], np.flatnonzero(self.ids == end) + 1])
        self.vocabulary = vocabulary
        self.text_size: TextSize | None = None
        # For each sentence, whether it is in the same record as the one before.
        self._continues: Mask = np.zeros(len(self), bool)

    @classmethod
    def from_files(
        cls,
        paths: Paths,
        tokenizer: Tokenizer | None = None,
        *,
        vocabulary: Vocabulary | None = None,
        vocab_size: int | None = None,
        min_count: int | None = None,
        encoding: str = DEFAULT_ENCODING,
        field: str | None = None,
    ) -> "Corpus":
        """Read a file or a folder, or several in order. `field` is where a record has its text.

        With `vocabulary`, its words and its tokenizer are used. Otherwise the text gets its own
        vocabulary, of every word unless `vocab_size` or `min_count` limits it.
        """
        limits = VocabularyLimits(vocab_size, min_count)
        reader = SentenceReader(choose_tokenizer(tokenizer, vocabulary, limits))
        corpus = _number(reader, reader.of_files(paths, field, encoding), vocabulary, limits)
        if vocabulary is None:  # A given vocabulary has already fixed the unit.
            suggest_paragraphs(reader.first_lines, reader.tokenizer)
        return corpus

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
        reader = SentenceReader(choose_tokenizer(tokenizer, vocabulary, limits))
        return _number(reader, reader.of_text(text), vocabulary, limits)

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], vocabulary: Vocabulary) -> "Corpus":
        """Exactly one sentence for each string, blank or not, so that results line up."""
        reader = SentenceReader(vocabulary.tokenizer)
        return _number(reader, reader.measured(sentences), vocabulary, VocabularyLimits())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Ids]:
        return (self.ids[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} sentences, {len(self.ids):,} tokens>"

    @property
    def tokens(self) -> int:
        """The number of tokens, end tokens included."""
        return len(self.ids)

    def take(self, starts: ArrayLike, length: int) -> Ids:
        """The `length` ids from each start. The text is a ring, so −1 is its last token.

        Shapes: starts (B,) -> (B, length).
        """
        return self.ids[(np.asarray(starts)[:, None] + np.arange(length)) % self.tokens]

    def take_weights(self, starts: ArrayLike, length: int) -> Floats | None:
        """The weights of the tokens that `take` gives, or None if the corpus has no weights."""
        if self.weights is None:
            return None
        return self.weights[(np.asarray(starts)[:, None] + np.arange(length)) % self.tokens]

    def counts(self) -> Ids:
        """How often each word of the vocabulary occurs. Shape: (V,)."""
        return _counts(self.ids, len(self.vocabulary))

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
        old, table = self.vocabulary, vocabulary.ids_of(self.vocabulary)
        ids = table[self.ids]
        if ids.min() < 0:
            vocabulary.unknown_id(old.words[self.ids[ids.argmin()]])  # It raises.
        corpus = Corpus(ids, vocabulary)
        corpus._continues = self._continues
        if self.text_size:
            is_lost = (table == vocabulary.unk_id) & (np.arange(len(old)) != old.unk_id)
            text, unknown = self.text_size
            corpus.text_size = TextSize(
                text, unknown + _bytes_of(old.words, self.counts() * is_lost)
            )
        return corpus

    def split(self, fraction: float, *, spread: bool = False) -> tuple["Corpus", "Corpus"]:
        """Hold out about this fraction of the tokens: (the rest, the held-out part).

        That part is the text's end or, with `spread`, blocks spread evenly through the text.
        A cut is between sentences if a boundary is near. If not, it ends a sentence there.
        """
        held = max(round(len(self.ids) * fraction), 2)
        if fraction <= 0 or held >= len(self.ids):
            raise InputError(f"cannot split {fraction:.0%} from {len(self.ids)} tokens: add text")
        cuts = (spread_cuts if spread else tail_cuts)(self.offsets, held)
        parts = list(pairwise([0, *cuts, len(self.ids)]))
        return self._joined(parts[::2]), self._joined(parts[1::2])

    def shuffled(self, rng: np.random.Generator) -> "Corpus":
        """The same text with its lines, paragraphs or records in a random order.

        A record's lines stay together. A single document whose newlines are tokens is cut at them.
        """
        if len(self) == 1 and self.vocabulary.tokenizer.newline_is_text:
            return self._with_lines_shuffled(rng)
        starts = np.flatnonzero(np.append(~self._continues, True))
        order = reordered(np.arange(len(self)), starts, rng.permutation(len(starts) - 1))
        corpus = Corpus(reordered(self.ids, self.offsets, order), self.vocabulary)
        corpus.text_size, corpus._continues = self.text_size, self._continues[order]
        return corpus

    def _with_lines_shuffled(self, rng: np.random.Generator) -> "Corpus":
        vocabulary = self.vocabulary
        ends_line = np.array([vocabulary.decode([i])[-1:] == "\n" for i in range(len(vocabulary))])
        offsets = np.append(0, np.flatnonzero(ends_line[self.ids[:-1]]) + 1)
        lines = reordered(self.ids, offsets, rng.permutation(len(offsets) - 1))
        return Corpus(np.concatenate([lines, self.ids[offsets[-1] :]]), vocabulary)

    def _joined(self, parts: Iterable[tuple[int, int]]) -> "Corpus":
        """These ranges of tokens, one after another. Each is closed by the end token."""
        end, ids, continues = self.ids[-1:], [], []
        for start, stop in parts:
            if start < stop:
                ids += [self.ids[start:stop]] + [end] * int(self.ids[stop - 1] != end[0])
                inner = slice(*self.offsets.searchsorted([start + 1, stop]))
                continues += [np.array([False]), self._continues[inner]]
        corpus = Corpus(np.concatenate(ids), self.vocabulary)
        corpus._continues = np.concatenate(continues)
        return corpus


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


def choose_tokenizer(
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


def _number(
    reader: SentenceReader,
    sentences: Sentences,
    vocabulary: Vocabulary | None,
    limits: VocabularyLimits,
) -> Corpus:
    """Give each token its id, from the given vocabulary or from a new one for this text."""
    known, is_final, sentences = known_words(reader.tokenizer, sentences, vocabulary, limits)
    # For now, each word that the vocabulary lacks has an id of its own, after the known ones.
    ids, new_words = numbered = number_tokens(sentences, known)
    if is_final:  # Nothing here may take time for each known word: the text may be one line.
        corpus = Corpus(numbered.known_ids(known), known)
        counts = _counts(ids[ids >= len(known)] - len(known), len(new_words))
    else:
        counts = _counts(ids, len(known) + len(new_words))
        vocabulary, table = final_ids(known, is_final, new_words, counts, limits)
        corpus = Corpus(table[ids], vocabulary)
        counts = (counts * (table == vocabulary.unk_id))[len(known) :]
    unknown_bytes = _bytes_of(new_words, counts)
    if known.unk_id is not None:  # The text may spell out `<unk>` itself.
        spelt_out = int(np.count_nonzero(ids == known.unk_id))
        unknown_bytes += spelt_out * utf8_length(known.words[known.unk_id])
    corpus.text_size = TextSize(reader.text_bytes, unknown_bytes)
    corpus._continues = reader.continues(len(corpus))
    return corpus


def known_words(
    tokenizer: Tokenizer,
    sentences: Sentences,
    vocabulary: Vocabulary | None,
    limits: VocabularyLimits,
) -> tuple[Vocabulary, bool, Sentences]:
    """The vocabulary to start from, whether it is final, and the sentences again.

    With no vocabulary, the tokenizer learns from the text. Only what it reads is kept in memory.
    """
    if vocabulary is not None:
        return vocabulary, True, sentences
    first_pass, second_pass = tee(cast(Iterable[str], sentences))
    tokenizer = tokenizer.learn(first_pass, limits.vocab_size, limits.min_count)
    if tokenizer.all_tokens is None:
        return Vocabulary([], tokenizer), False, second_pass
    return Vocabulary(tokenizer.all_tokens, tokenizer, unk=None), True, second_pass


def final_ids(
    known: Vocabulary, is_final: bool, new_words: list[str], counts: Ids, limits: VocabularyLimits
) -> tuple[Vocabulary, Ids]:
    """The text's vocabulary, and the id in it of each known word and then of each new one."""
    vocabulary = known
    if not is_final:
        new_counts = dict(zip(new_words, counts[len(known) :].tolist(), strict=True))
        vocabulary = Vocabulary.from_counts(new_counts, known.tokenizer, **asdict(limits))
    found = zip(new_words, map(vocabulary.text_id, new_words), strict=True)
    new_ids = [vocabulary.unknown_id(word) if i is None else i for word, i in found]
    return vocabulary, np.array([*range(len(known)), *new_ids], np.int32)


def _counts(ids: Ids, size: int) -> Ids:
    counts = np.zeros(size, np.int64)
    np.add.at(counts, ids, 1)  # np.bincount would first copy the ids to int64.
    return counts


def _bytes_of(words: Sequence[str], counts: Ids) -> int:
    return sum(utf8_length(words[i]) * int(counts[i]) for i in np.flatnonzero(counts).tolist())
