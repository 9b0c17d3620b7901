"""From sentences to one array of ids, a block at a time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, compress, count, filterfalse, repeat
from typing import Any, NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids, Mask
from scratchlm._support.mapping import DiskArray, Vector, blocks_of, joined, read_twice
from scratchlm._support.progress import progress_bar
from scratchlm._support.writing import PathLike
from scratchlm.errors import InputError, option, warn
from scratchlm.text.sentences import Block, paid_bytes_of_each, utf8_length, utf8_of_each
from scratchlm.text.tokenizers import END, BPETokenizer, Tokenizer, learn_tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits

_EMPTY = "the text is empty (an iterator can be read only once)"
_CHARACTERS_WORTH_COMPILING = 100_000


class TextSize(NamedTuple):
    """In UTF-8: the bytes that a model pays for, and those of the words that became `<unk>`."""

    text_bytes: int
    unknown_bytes: int


class Numbering(dict[str | None, int]):
    """The id of each token met so far. None stands for the end of a sentence.

    With V tokens in the vocabulary, a word that it lacks gets the id V + i, and is `unknown[i]`.
    """

    def __init__(self, vocabulary: Vocabulary, fused: bool) -> None:
        self[None] = vocabulary.end_id
        self.vocabulary, self.size, self.fused = vocabulary, len(vocabulary), fused
        self.unknown: list[str] = []

    def __missing__(self, token: str) -> int:
        found = self.vocabulary.text_id(token)
        if found is None:
            found = self.size + len(self.unknown)
            self.unknown.append(token)
        self[token] = found
        return found

    def encode(self, tokens: Iterable[str | None]) -> Ids:
        """The id of each token."""
        return np.fromiter(map(self.__getitem__, tokens), np.int32)

    def encode_distinct(self, tokens: list[str]) -> Ids:
        """`encode` and then the end token, with no Python call for each word."""
        ids = np.fromiter(map(self.vocabulary._ids.get, tokens, repeat(-1)), np.int32, len(tokens))
        unknown = map(tokens.__getitem__, np.flatnonzero(ids < 0).tolist())
        new = list(filterfalse(self.__contains__, unknown))
        self.update(zip(new, count(self.size + len(self.unknown))))
        self.unknown += new
        # The special tokens usually have the lowest ids, and a new word has −1.
        others = np.flatnonzero(ids <= max(self.vocabulary.special_ids))
        ids[others] = self.encode(map(tokens.__getitem__, others.tolist()))
        return np.append(ids, np.int32(self[None]))

    def encode_sentences(self, sentences: list[Any]) -> Ids:
        """The ids of strings or of lists of tokens, with the end token after each."""
        if not sentences:
            raise InputError(_EMPTY)
        tokenizer, is_text = self.vocabulary.tokenizer, isinstance(sentences[0], str)
        is_long = is_text and sum(map(len, sentences)) >= _CHARACTERS_WORTH_COMPILING
        # The twins go by exact class, so that a user's subclass runs as it is written.
        if self.fused and is_long and type(tokenizer) is BPETokenizer:
            return _encode_by_merges(sentences, tokenizer, self)
        if self.fused and is_long and type(tokenizer) is Tokenizer and tokenizer.tokens_are_words:
            ids = _encode_by_pieces(sentences, self)
            if ids is not None:
                return ids
        token_lists = map(tokenizer.tokenize, sentences) if is_text else sentences
        return self.encode(chain.from_iterable([*tokens, None] for tokens in token_lists))

    def encode_training_text(self, block: Block) -> tuple[Ids, list[bool]]:
        """The ids of a block that may spell special tokens, and `continues` for each end token."""
        vocabulary, tokenizer = self.vocabulary, self.vocabulary.tokenizer
        # In a text of sentences, the tokenizer has its own rule for `</s>`.
        special = [t for t in vocabulary.spelled_tokens if tokenizer.newline_is_text or t != END]
        spells_one = re.compile("|".join(map(re.escape, special))).search
        is_text = isinstance(block.sentences[0], str)
        if not (special and is_text and any(map(spells_one, block.sentences))):
            return self.encode_sentences(block.sentences), block.continues
        self.update({token: vocabulary.id(token) for token in special})
        parts, continues = [], []
        for sentence, is_in_record in zip(block.sentences, block.continues, strict=True):
            ids = self.encode([*tokenizer.tokenize_special(sentence, special), None])
            parts.append(ids[:-1] if len(ids) > 1 and ids[-2] == ids[-1] else ids)
            continues += [is_in_record] + [True] * (np.count_nonzero(parts[-1] == ids[-1]) - 1)
        return np.concatenate(parts), continues

    def known_ids(self, ids: Ids) -> Ids:
        """The ids with `<unk>` for each unknown word, or an error if there is no `<unk>`."""
        if not self.unknown:
            return ids
        return np.where(ids < self.size, ids, np.int32(self.vocabulary.unknown_id(self.unknown[0])))


def number_text(
    blocks: Iterator[Block],
    source: Vocabulary | Tokenizer,
    limits: VocabularyLimits,
    *,
    special: bool,
    fused: bool,
    folder: PathLike | None,
) -> tuple[Ids, Vocabulary, Mask, TextSize]:
    """A text's ids, their vocabulary, `continues` for each sentence, and the text's size.

    `source` is the vocabulary to use, or else the tokenizer with which to make one. Only the
    vocabulary and one block need to fit in memory: the rest goes to temporary files in `folder`.
    """
    is_final, known = True, source
    if isinstance(known, Tokenizer):
        first_pass, blocks = read_twice(blocks, folder)
        texts = chain.from_iterable(block.sentences for block in first_pass)
        tokenizer = learn_tokenizer(known, texts, **asdict(limits), fused=fused)
        tokens = tokenizer.all_tokens
        is_final = tokens is not None
        known = (
            Vocabulary([], tokenizer) if tokens is None else Vocabulary(tokens, tokenizer, unk=None)
        )
    numbering = Numbering(known, fused)
    ids, continues, text_bytes = _read(blocks, numbering, special, folder)

    # So far, the new words are numbered in the order in which they were met.
    vocabulary, new_words = known, numbering.unknown
    counts = count_ids(ids, len(known) + len(new_words))
    new_counts = counts[len(known) :]
    if not is_final:
        frequencies = dict(zip(new_words, new_counts.tolist(), strict=True))
        vocabulary = Vocabulary.from_counts(frequencies, known.tokenizer, **asdict(limits))
    final = Numbering(vocabulary, fused)
    new_ids = final.known_ids(final.encode_distinct(new_words)[:-1])
    if new_words:
        table = np.append(np.arange(len(known), dtype=np.int32), new_ids)
        ids = joined(map(table.take, blocks_of(ids)), np.int32, folder)
    unknown_bytes = bytes_of(new_words, new_counts * (new_ids == vocabulary.unk_id))
    if known.unk_id is not None:  # The text may spell out `<unk>` itself.
        unknown_bytes += int(counts[known.unk_id]) * utf8_length(known.words[known.unk_id])
    return ids, vocabulary, continues, TextSize(text_bytes, unknown_bytes)


def _read(
    blocks: Iterator[Block], numbering: Numbering, special: bool, folder: PathLike | None
) -> tuple[Ids, Mask, int]:
    """The ids that `numbering` gives, `continues`, and the bytes that a model pays for."""
    all_ids, all_continues = (DiskArray(kind, folder, once_long=True) for kind in (np.int32, bool))
    tokenizer, text_bytes = numbering.vocabulary.tokenizer, 0
    with progress_bar("Reading", None, " tokens") as bar:
        for block in blocks:
            texts, continues, is_cut = block
            if special:
                ids, continues = numbering.encode_training_text(block)
            else:
                ids = numbering.encode_sentences(texts)
            all_ids.append(ids[: len(ids) - is_cut])  # A document that goes on has no end yet.
            all_continues.append(continues[: len(continues) - is_cut])
            texts = texts if isinstance(texts[0], str) else list(map(tokenizer.join, texts))
            text_bytes += int(paid_bytes_of_each(texts, tokenizer).sum()) - is_cut
            bar.update(len(ids))
    if not text_bytes:
        raise InputError(_EMPTY)
    return all_ids.finished(), all_continues.finished(), text_bytes


def count_ids(ids: Vector, size: int) -> Ids:
    """How often each id below `size` occurs."""
    counts = np.zeros(size, np.int64)
    for block in blocks_of(ids):
        counts += np.bincount(block, minlength=size)
    return counts


def bytes_of(words: Sequence[str], counts: Ids) -> int:
    """The length in UTF-8 of these words, each as often as `counts` says."""
    return sum(utf8_length(words[i]) * int(counts[i]) for i in np.flatnonzero(counts).tolist())


def warn_of_unknown_words(
    unknown: int, words: int, tokenizer: Tokenizer, *, training: bool
) -> None:
    """Warn if a quarter of a text's words are `<unk>`. `words` does not count end tokens."""
    if unknown < max(words / 4, 10):
        return
    if training:
        cure = f"raise {option('vocab_size')}, lower {option('min_count')}, or let the text make "
        cure += "its own vocabulary"
    else:
        cure = "compare bits per byte instead, and check that the model was trained on such text"
    if tokenizer.tokens_are_words:
        cure = (
            "for a list of names, or for text without spaces such as Chinese, train with "
            f"{option('tokenizer', 'char')}. Otherwise {cure}"
        )
    warn(
        f"{unknown / words:.0%} of the text's tokens ({unknown:,} of {words:,}) are not in the "
        f"vocabulary and become <unk>, so perplexity is misleading: {cure}"
    )


def _encode_by_pieces(sentences: list[str], numbering: Numbering) -> Ids | None:
    """The fast twin of tokenising each sentence, or None where it would not agree.

    No word spans a space, and most of the pieces between spaces are repeats. So a compiled loop
    finds the distinct pieces, and only those are tokenised and looked up.
    """
    from scratchlm.text.kernels import distinct_pieces, expand  # Short texts never wait for Numba.

    tokenizer = numbering.vocabulary.tokenizer
    data = np.frombuffer(b"\n".join([*utf8_of_each(sentences), b""]), np.uint8)
    occurrences, spellings = distinct_pieces(data)
    text = spellings.tobytes().decode("utf-8", "surrogatepass")
    # `<s>` and `</s>` mean one thing at a sentence's edge and another inside it, as does a newline.
    if "s>" in text.lower() or np.count_nonzero(occurrences < 0) != len(sentences):
        return None
    pieces = text.split(" ")[:-1]
    if tokenizer.tokenize(text) == pieces:
        return numbering.encode_distinct(pieces)[occurrences]
    tokens: list[Sequence[str | None]] = [*map(tokenizer.tokenize, pieces), [None]]
    lengths = np.fromiter(map(len, tokens), np.intp)
    return expand(occurrences, numbering.encode(chain.from_iterable(tokens)), lengths)


def _encode_by_merges(sentences: list[str], tokenizer: BPETokenizer, numbering: Numbering) -> Ids:
    """The fast twin for BPE, which makes no string for a token."""
    indices, tokens = tokenizer.fast_encoder.encode(sentences), [*tokenizer.all_tokens, None]
    is_used, ids = np.zeros(len(tokens), bool), np.zeros(len(tokens), np.int32)
    is_used[indices] = True  # The vocabulary may lack the others.
    ids[is_used] = numbering.encode(compress(tokens, is_used))
    return ids[indices]
