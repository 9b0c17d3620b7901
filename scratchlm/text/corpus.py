"""A text, tokenised once into one array of ids."""

import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids
from scratchlm._support.mapping import DiskArray, Ranges, Vector, blocks_of, gather, joined
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, SettingsError, option
from scratchlm.text.files import DEFAULT_ENCODING, Paths
from scratchlm.text.numbering import TextSize, bytes_of, count_ids, number_text
from scratchlm.text.sentences import Sentence, SentenceReader, Text as Text, each_alone, in_blocks
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits

_MOST_HELD_OUT_BLOCKS = 32
_FEW_TOKENS = 1000


class Corpus:
    """Sentences as ids, with a weight for each as a target if it needs one.

    `ids` holds every sentence in order, each closed by the end token. It never holds `<s>`.
    Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and `len(corpus)` counts sentences.
    `text_size` is None if the text is not known: for bare ids, and for the parts of a split.

    A long text is mapped from a temporary file in `temp_dir`. A split or a shuffle is a view of
    its ranges. `take`, `read` and `counts` keep none of it in memory, whereas reading `ids` does.
    """

    text_size: TextSize | None = None
    temp_dir: PathLike | None = None
    _continues: Mask | None = None
    """For each sentence, whether it is in the same record as the one before. None means no."""

    def __init__(
        self,
        ids: ArrayLike | Ranges,
        vocabulary: Vocabulary,
        weights: ArrayLike | Ranges | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self._ids: Vector = ids if isinstance(ids, Ranges) else _checked(ids, vocabulary)
        self._weights: Vector | None = _checked_weights(weights, len(self._ids))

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
        format: str | None = None,
        special: bool = True,
        fused: bool = True,
        temp_dir: PathLike | None = None,
    ) -> "Corpus":
        """Read a file or a folder, or several in order. `field` is where a record has its text.

        With `vocabulary`, its words and its tokenizer are used. Otherwise the text gets its own
        vocabulary, of every word unless `vocab_size` or `min_count` limits it.
        With `special`, which suits a training text, a special token that it spells is that token.
        Without `fused`, nothing is compiled, and a long text takes longer.
        """
        limits = VocabularyLimits(vocab_size, min_count)
        reader = SentenceReader(_chosen_tokenizer(tokenizer, vocabulary, limits), special)
        sentences = reader.of_files(paths, field, format, encoding)
        source = vocabulary or reader.tokenizer
        corpus = _numbered(sentences, source, limits, special, fused, temp_dir)
        if vocabulary is None:  # A given vocabulary has already fixed the unit.
            reader.suggest_paragraphs()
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
        special: bool = True,
        fused: bool = True,
    ) -> "Corpus":
        """Like `from_files`, for a string, an iterable of lines, or one of token lists."""
        limits = VocabularyLimits(vocab_size, min_count)
        reader = SentenceReader(_chosen_tokenizer(tokenizer, vocabulary, limits), special)
        source = vocabulary or reader.tokenizer
        return _numbered(reader.of_text(text), source, limits, special, fused)

    @classmethod
    def from_sentences(
        cls, sentences: Iterable[str], vocabulary: Vocabulary, *, fused: bool = True
    ) -> "Corpus":
        """Exactly one sentence for each string, blank or not, so that results line up."""
        return _numbered(each_alone(sentences), vocabulary, VocabularyLimits(), False, fused)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Ids]:
        return (self.ids[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} sentences, {self.tokens:,} tokens>"

    @property
    def tokens(self) -> int:
        """The number of tokens, end tokens included."""
        return len(self._ids)

    @cached_property
    def ids(self) -> Ids:
        """Every id, as int32. Shape: (tokens,)."""
        return self._whole(self._ids)

    @cached_property
    def weights(self) -> Floats | None:
        """How much each token counts as a target, or None if all count once. Shape: (tokens,)."""
        return None if self._weights is None else self._whole(self._weights)

    @cached_property
    def offsets(self) -> Ids:
        """Where each sentence starts, and then the number of tokens."""
        if self.tokens <= _FEW_TOKENS:  # A shortcut, for a program that scores a line at a time.
            return np.concatenate([[0], np.flatnonzero(self.ids == self.vocabulary.end_id) + 1])
        return self._offsets(block == self.vocabulary.end_id for block in blocks_of(self._ids))

    def read(self, start: int, stop: int) -> Ids:
        """The ids from one position up to another."""
        return gather(self._ids, slice(start, stop))

    def take(self, starts: ArrayLike, length: int) -> Ids:
        """The `length` ids from each start. The text is a ring, so −1 is its last token.

        Shapes: starts (B,) -> (B, length).
        """
        return gather(self._ids, self._windows(starts, length))

    def take_weights(self, starts: ArrayLike, length: int) -> Floats | None:
        """The weights of the tokens that `take` gives, or None if the corpus has no weights."""
        if self._weights is None:
            return None
        return gather(self._weights, self._windows(starts, length))

    def counts(self) -> Ids:
        """How often each word of the vocabulary occurs. Shape: (V,)."""
        return self._counts.copy()

    def unknown_words(self) -> tuple[int, int]:
        """How many tokens are `<unk>`, and how many there are besides end tokens."""
        unk_id, ends = self.vocabulary.unk_id, int(self._counts[self.vocabulary.end_id])
        return 0 if unk_id is None else int(self._counts[unk_id]), self.tokens - ends

    def checksum(self, start: int = 0) -> int:
        """`zlib.crc32(ids, start)`."""
        for block in blocks_of(self._ids):
            start = zlib.crc32(block.data, start)
        return start

    def require_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Refuse to be read by a model for which these ids mean other words."""
        if self.vocabulary != vocabulary:
            raise InputError(
                "this corpus has another vocabulary: read it with vocabulary=model.vocabulary"
            )

    def limited(self, *, vocab_size: int | None = None, min_count: int | None = None) -> "Corpus":
        """The same text with a vocabulary of its most frequent words. The rest become `<unk>`."""
        counts = dict(zip(self.vocabulary, self._counts.tolist(), strict=True))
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
        for missing in np.flatnonzero((table < 0) & (self._counts > 0))[:1]:
            vocabulary.unknown_id(old.words[missing])  # It raises.
        ids = joined(map(table.take, blocks_of(self._ids)), np.int32, self.temp_dir)
        corpus = Corpus(ids, vocabulary, self._weights)
        corpus.temp_dir, corpus._continues = self.temp_dir, self._continues
        if self.text_size:
            is_lost = (table == vocabulary.unk_id) & (np.arange(len(old)) != old.unk_id)
            text, unknown = self.text_size
            corpus.text_size = TextSize(text, unknown + bytes_of(old.words, self._counts * is_lost))
        return corpus

    def split(self, fraction: float, *, spread: bool = False) -> tuple["Corpus", "Corpus"]:
        """Hold out about this fraction of the tokens: (the rest, the held-out part).

        That part is the text's end or, with `spread`, blocks spread evenly through the text.
        A cut is between sentences if a boundary is near. If not, it ends a sentence there.
        """
        held = max(round(self.tokens * fraction), 2)
        if fraction <= 0 or held >= self.tokens:
            raise InputError(f"cannot split {fraction:.0%} from {self.tokens} tokens: add text")
        parts = list(pairwise([0, *held_out_cuts(self.offsets, held, spread), self.tokens]))
        return self._closed(parts[::2]), self._closed(parts[1::2])

    def shuffled(self, rng: np.random.Generator) -> "Corpus":
        """The same text with its lines, paragraphs or records in a random order.

        A record's lines stay together. A single document whose newlines are tokens is cut at them.
        """
        vocabulary, edges, continues = self.vocabulary, self.offsets, self._continues
        if len(self) == 1 and vocabulary.tokenizer.newline_is_text:
            texts = (vocabulary.decode([i]) for i in range(len(vocabulary)))
            ends_line = np.array([text.endswith("\n") for text in texts])
            edges = self._offsets(map(ends_line.take, blocks_of(self._ids)))
            order = np.append(rng.permutation(len(edges) - 2), len(edges) - 2)  # The end is last.
        elif continues is None:
            order = rng.permutation(len(self))
        else:
            firsts = np.flatnonzero(np.append(~continues, True))
            edges, order = edges[firsts], rng.permutation(len(firsts) - 1)
            continues = self._whole(Ranges(continues, firsts[order], firsts[order + 1]))
        corpus = self.ranges(edges[order], edges[order + 1])
        corpus.text_size, corpus._continues = self.text_size, continues
        return corpus

    def ranges(self, starts: ArrayLike, stops: ArrayLike) -> "Corpus":
        """A view of these ranges of tokens, end to end. The last must end with the end token."""
        weights = None if self._weights is None else Ranges(self._weights, starts, stops)
        corpus = Corpus(Ranges(self._ids, starts, stops), self.vocabulary, weights)
        corpus.temp_dir = self.temp_dir
        return corpus

    def _closed(self, parts: Iterable[tuple[int, int]]) -> "Corpus":
        """`ranges`, with the text's last token, the end token, after each one that lacks it."""
        ranges, continues = [], []
        for start, stop in parts:
            if start < stop:
                first, last = self.offsets.searchsorted([start + 1, stop])
                is_open = bool(self.offsets[last] != stop)
                ranges += [(start, stop)] + [(self.tokens - 1, self.tokens)] * is_open
                if self._continues is not None:
                    continues += [np.array([False]), self._continues[first:last]]
        corpus = self.ranges(*np.transpose(ranges))
        corpus._continues = np.concatenate(continues) if continues else None
        return corpus

    @cached_property
    def _counts(self) -> Ids:
        return count_ids(self._ids, len(self.vocabulary))

    def _windows(self, starts: ArrayLike, length: int) -> Ids:
        return (np.asarray(starts)[:, None] + np.arange(length)) % self.tokens

    def _whole(self, vector: Vector) -> NDArray[Any]:
        if isinstance(vector, Ranges):
            return joined(blocks_of(vector), vector.dtype, self.temp_dir)
        return vector

    def _offsets(self, is_last: Iterable[Mask]) -> Ids:
        """0, and the position after each token that is marked, from the marks of each block."""
        offsets, start = DiskArray(np.int64, self.temp_dir, once_long=True), 1
        offsets.append([0])
        for marks in is_last:
            offsets.append(start + np.flatnonzero(marks))
            start += len(marks)
        return offsets.finished()


def as_corpus(
    text: Corpus | Text, vocabulary: Vocabulary, *, special: bool = True, fused: bool = True
) -> Corpus:
    """Any text, under a model's own ids. `Corpus.from_files` explains the keywords."""
    if not isinstance(text, Corpus):
        return Corpus.from_text(text, vocabulary=vocabulary, special=special, fused=fused)
    if not _agrees(text.vocabulary.tokenizer, vocabulary.tokenizer):
        raise InputError(
            "this corpus was tokenised differently from the model's text: "
            "read it with vocabulary=model.vocabulary"
        )
    return text.renumbered(vocabulary)


def held_out_cuts(offsets: Ids, held: int, spread: bool) -> list[int]:
    """Where to cut, to hold out about `held` tokens: from the first cut to the second, and so on.

    Without `spread`, they are the last tokens. With it, they are a block from the middle of each of
    k equal parts, since a text's end is seldom like the rest: a book has its licence there.
    A block is long enough for a few sentences, so that most of its tokens keep their context.
    """
    total = int(offsets[-1])
    if not spread:
        cut, boundary = total - held, _nearest(offsets, total - held)
        return [boundary if boundary > 0 and abs(boundary - cut) <= held // 2 else cut]
    shortest = min(max(3 * total // (len(offsets) - 1), 10), 500)
    blocks = min(max(held // shortest, 1), _MOST_HELD_OUT_BLOCKS)
    size, gap = held / blocks, (total - held) / blocks
    cuts = []
    for block in range(blocks):
        start = block * (size + gap) + gap / 2
        for cut in (int(start), int(start + size)):
            boundary = _nearest(offsets, cut)
            cuts.append(boundary if abs(boundary - cut) + 1 <= min(size, gap) / 2 else cut)
    return cuts


def _nearest(offsets: Ids, position: int) -> int:
    after = max(int(offsets.searchsorted(position)), 1)
    return min(offsets[after - 1 : after + 1].tolist(), key=lambda at: abs(at - position))


def _agrees(given: Tokenizer, own: Tokenizer) -> bool:
    """`whitespace` also suits another program's ARPA file, whose text is already tokenised."""
    return given == own or (own.kind == "ascii_whitespace" and given == Tokenizer("whitespace"))


def _chosen_tokenizer(
    tokenizer: Tokenizer | None, vocabulary: Vocabulary | None, limits: VocabularyLimits
) -> Tokenizer:
    if not isinstance(tokenizer, Tokenizer | None):
        raise SettingsError(f"tokenizer must be a Tokenizer, such as Tokenizer({tokenizer!r})")
    if vocabulary is None:
        return tokenizer or Tokenizer()
    if (tokenizer and not _agrees(tokenizer, vocabulary.tokenizer)) or limits != VocabularyLimits():
        raise SettingsError(
            "a given vocabulary brings its own words and tokenizer: leave out the tokenizer's "
            f"settings, {option('vocab_size')} and {option('min_count')}"
        )
    return vocabulary.tokenizer


def _numbered(
    sentences: Iterable[Sentence],
    source: Vocabulary | Tokenizer,
    limits: VocabularyLimits,
    special: bool,
    fused: bool,
    folder: PathLike | None = None,
) -> Corpus:
    ids, vocabulary, continues, size = number_text(
        in_blocks(sentences), source, limits, special=special, fused=fused, folder=folder
    )
    corpus = Corpus(ids, vocabulary)
    corpus.text_size, corpus.temp_dir = size, folder
    corpus._continues = continues if any(map(np.any, blocks_of(continues))) else None
    return corpus


def _checked(ids: ArrayLike, vocabulary: Vocabulary) -> Ids:
    array, start_id = np.asarray(ids), vocabulary.never_predicted
    blocks = (checked_ids(block, len(vocabulary)) for block in blocks_of(array.reshape(-1)))
    has_start = any(start_id is not None and start_id in block for block in blocks)
    if array.ndim != 1 or not array.size or array[-1] != vocabulary.end_id or has_start:
        raise InputError("a corpus is one row of ids that end with </s> and hold no <s>")
    return np.ascontiguousarray(array, np.int32)


def _checked_weights(weights: ArrayLike | Ranges | None, tokens: int) -> Vector | None:
    if weights is None or isinstance(weights, Ranges):
        return weights
    array = np.asarray(weights, np.float32)
    if array.shape != (tokens,) or not all(np.isfinite(b).all() for b in blocks_of(array)):
        raise InputError(f"a corpus of {tokens:,} tokens takes as many weights, all finite")
    return array
