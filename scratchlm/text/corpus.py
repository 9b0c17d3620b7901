"""A text, tokenised once into one array of ids."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, count, islice, pairwise, repeat
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scratchlm._arrays import Ids, checked_ids
from scratchlm._machine import require_memory
from scratchlm.errors import InputError, SettingsError
from scratchlm.storage import PathLike
from scratchlm.text.files import DEFAULT_ENCODING, read_lines, split_lines
from scratchlm.text.tokenizer import END, Tokenizer, without_markers
from scratchlm.text.vocabulary import BOS, EOS, SPECIAL_WORDS, UNK, Vocabulary, VocabularyLimits

Text: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A whole text, its lines, or its sentences as lists of tokens."""

_SENTENCES_AT_ONCE = 1 << 16
_WORTH_COMPILING = 100_000
"""Characters."""
_BYTES_PER_TOKEN = 16
"""At the peak of reading, when the ids are counted."""


class Corpus:
    """Sentences as ids.

    `ids` holds every sentence in order, each ended by `</s>`. It never holds `<s>`.
    Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and `len(corpus)` counts sentences.
    """

    def __init__(self, ids: ArrayLike, vocabulary: Vocabulary) -> None:
        self.ids: Ids = checked_ids(ids, len(vocabulary))
        if self.ids.ndim != 1 or not self.ids.size or self.ids[-1] != EOS or BOS in self.ids:
            raise InputError(f"a corpus is one row of ids, with no {BOS}, that ends with {EOS}")
        self.offsets: Ids = np.concatenate([[0], np.flatnonzero(self.ids == EOS) + 1])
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
        return np.bincount(self.ids, minlength=len(self.vocabulary))

    def limited(self, *, vocab_size: int | None = None, min_count: int | None = None) -> "Corpus":
        """The same text with a vocabulary of its most frequent words. The rest become `<unk>`."""
        counts = dict(zip(self.vocabulary, self.counts().tolist(), strict=True))
        vocabulary = Vocabulary.from_counts(
            counts, self.vocabulary.tokenizer, vocab_size=vocab_size, min_count=min_count
        )
        return self.renumbered(vocabulary)

    def renumbered(self, vocabulary: Vocabulary) -> "Corpus":
        """The same tokens under another vocabulary's ids."""
        if vocabulary == self.vocabulary:
            return self
        return Corpus(vocabulary.encode(self.vocabulary.words)[self.ids], vocabulary)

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
        rest = self.ids[:cut] if cut == boundary else np.append(self.ids[:cut], np.int32(EOS))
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


def _read(path: PathLike, tokenizer: Tokenizer, encoding: str) -> Iterator[str]:
    has_text = False
    for _, sentence in tokenizer.sentences(read_lines(path, encoding)):
        has_text = has_text or bool(sentence.strip())
        yield sentence
    if not has_text:
        raise InputError(f"{'standard input' if path == '-' else path} is empty: it has no text")


def _sentences(text: Text, tokenizer: Tokenizer) -> Iterable[str] | Iterable[list[str]]:
    if isinstance(text, os.PathLike):
        raise InputError(f"{text} is a path, not text: read it with Corpus.from_files")
    items = [text] if isinstance(text, str) else list(text)
    lines = [item for item in items if isinstance(item, str)]
    if len(lines) == len(items):
        if any("\n" in line or "\r" in line for line in lines):
            lines = [line for string in lines for line in split_lines(string) or [""]]
        return map(itemgetter(1), tokenizer.sentences(lines))
    sentences = []
    for item in items:
        tokens = list(item) if isinstance(item, Iterable) else [item]
        if lines or not all(isinstance(token, str) for token in tokens):
            raise InputError("text must be a string, a list of lines, or a list of token lists")
        if tokens or tokenizer.keep_blank_lines or tokenizer.kind == "char":
            sentences.append(without_markers([tokenizer.normalize(token) for token in tokens]))
    return sentences


def _number(
    sentences: Iterable[str] | Iterable[list[str]],
    tokenizer: Tokenizer,
    vocabulary: Vocabulary | None,
    limits: VocabularyLimits,
) -> Corpus:
    """Give each token its id. New words are numbered as they first appear, and then ranked."""
    numbers = defaultdict(count(len(SPECIAL_WORDS)).__next__, zip(SPECIAL_WORDS, count()))

    def encode(tokens: Iterable[str]) -> Ids:
        if vocabulary is None:
            return np.fromiter(map(numbers.__getitem__, tokens), np.int32)
        return np.fromiter(map(vocabulary._ids.get, tokens, repeat(UNK)), np.int32)

    blocks: list[Ids] = []
    remaining: Iterator[Any] = iter(sentences)
    while block := list(islice(remaining, _SENTENCES_AT_ONCE)):
        if blocks:  # Stop before a huge text has filled the memory.
            needed = _BYTES_PER_TOKEN * sum(map(len, blocks))
            require_memory(needed, "the text so far", "use part of it")
        is_text = isinstance(block[0], str)
        ids = _encode_by_pieces(block, tokenizer, encode) if is_text else None
        if ids is None:
            token_lists = map(tokenizer.tokenize, block) if is_text else block
            ids = encode(chain.from_iterable([*tokens, END] for tokens in token_lists))
        blocks.append(ids)
    if not blocks:
        raise InputError("the text is empty (an iterator can be read only once)")
    if vocabulary is not None:
        return Corpus(np.concatenate(blocks), vocabulary)
    corpus = Corpus(np.concatenate(blocks), Vocabulary(numbers, tokenizer))
    return corpus.limited(vocab_size=limits.vocab_size, min_count=limits.min_count)


def _encode_by_pieces(
    sentences: list[str], tokenizer: Tokenizer, encode: Callable[[Iterable[str]], Ids]
) -> Ids | None:
    """The fast twin of tokenising each sentence, or None where it would not pay or not agree.

    No word spans a space, and most of the pieces between spaces are repeats. So a compiled loop
    finds the distinct pieces, and only those are tokenised and looked up.
    """
    text = "\n".join([*sentences, ""])
    if tokenizer.kind == "char" or len(text) < _WORTH_COMPILING:
        return None
    data = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
    occurrences, spellings = _compiled(_distinct_pieces)(data)
    joined = spellings.tobytes().decode("utf-8", "surrogatepass")
    # `<s>` and `</s>` mean one thing at a sentence's edge and another inside it, as does a newline.
    if "s>" in joined.lower() or np.count_nonzero(occurrences < 0) != len(sentences):
        return None
    pieces = joined.split(" ")[:-1]
    if tokenizer.tokenize(joined) == pieces:
        return encode([*pieces, END])[occurrences]
    tokens = [*map(tokenizer.tokenize, pieces), [END]]
    lengths = np.fromiter(map(len, tokens), np.intp)
    # Copy each occurrence's run of ids, from where it ends among the pieces to where it ends here.
    repeats = lengths[occurrences]
    shifts = np.repeat(lengths.cumsum()[occurrences] - repeats.cumsum(), repeats)
    return encode(chain.from_iterable(tokens))[shifts + np.arange(len(shifts))]


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from scratchlm._jit import kernel  # Late, so that `--help` and short texts never wait for it.

    return kernel(function)


def _distinct_pieces(data: Ids) -> tuple[Ids, Ids]:
    """Cut UTF-8 that ends in a newline at its spaces, and number the pieces in a hash table.

    Returns each piece's number, with −1 for a newline, and the distinct pieces, each with a space.
    """
    space, newline, index = 32, 10, np.uint64  # Numba tests a signed index for being negative.
    gaps = 0
    for byte in data:
        gaps += byte <= space
    bits = int(np.log2(1.25 * gaps)) + 1
    table = np.full(1 << bits, -1, np.int32)
    occurrences, starts = np.empty(2 * gaps + 1, np.int32), np.empty(gaps + 1, np.int64)
    spellings = np.empty(len(data), np.uint8)
    starts[0] = found = distinct = i = 0
    while i < len(data):
        # Each piece is copied as if it were new. If it is not, the next overwrites it.
        start = stop = starts[distinct]
        digest, byte = index(0), data[index(i)]
        while byte != space and byte != newline:
            digest = (digest + byte) * index(0x9E3779B97F4A7C15)
            spellings[index(stop)] = byte
            stop, i = stop + 1, i + 1
            byte = data[index(i)]
        i += 1
        if stop > start:
            spellings[stop] = space
            slot = np.int64(digest >> index(64 - bits))
            while table[slot] >= 0:
                ours, theirs = start, starts[table[slot]]
                while ours <= stop and spellings[index(ours)] == spellings[index(theirs)]:
                    ours, theirs = ours + 1, theirs + 1
                if ours > stop:
                    break
                slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot], starts[distinct + 1] = distinct, stop + 1
                distinct += 1
            occurrences[found] = table[slot]
            found += 1
        occurrences[found] = -1
        found += byte == newline
    return occurrences[:found], spellings[: starts[distinct]]
