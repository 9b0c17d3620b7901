"""A text of any size, tokenised once into a temporary file of ids."""

from collections.abc import Iterator

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.disk import DiskArray
from scratchlm._support.progress import progress_bar
from scratchlm._support.settings import suggests_keywords
from scratchlm.storage import PathLike
from scratchlm.text.advice import suggest_paragraphs
from scratchlm.text.corpus import Corpus, choose_tokenizer, final_ids, known_words
from scratchlm.text.files import DEFAULT_ENCODING, Paths
from scratchlm.text.numbering import number_blocks
from scratchlm.text.sentences import SentenceReader
from scratchlm.text.tokenizers import Tokenizer
from scratchlm.text.vocabulary import Vocabulary, VocabularyLimits


class DiskCorpus:
    """What `Corpus.from_files` reads, with only the vocabulary in memory.

    The files are read once. The ids go to a temporary file in `temp_dir`, at 4 bytes each.
    `tokens` counts them, end tokens included, and `len(corpus)` counts sentences.
    """

    @suggests_keywords
    def __init__(
        self,
        paths: Paths,
        tokenizer: Tokenizer | None = None,
        *,
        vocabulary: Vocabulary | None = None,
        vocab_size: int | None = None,
        min_count: int | None = None,
        encoding: str = DEFAULT_ENCODING,
        field: str | None = None,
        temp_dir: PathLike | None = None,
    ) -> None:
        limits = VocabularyLimits(vocab_size, min_count)
        reader = SentenceReader(choose_tokenizer(tokenizer, vocabulary, limits))
        self.temp_dir, self._ids = temp_dir, DiskArray(np.int32, temp_dir)
        lines = reader.of_files(paths, field, encoding)
        known, is_final, sentences = known_words(reader.tokenizer, lines, vocabulary, limits)
        counts: Ids = np.zeros(0, np.int64)
        with progress_bar("Reading", None, " tokens") as bar:
            for ids, new_words in number_blocks(sentences, known):
                self._ids.append(ids)
                before, counts = counts, np.bincount(ids, None, len(known) + len(new_words))
                counts[: len(before)] += before
                reader._continues.clear()  # Only shuffling needs this byte for each sentence.
                bar.update(len(ids))
        # The file numbers the words in the order that they were met. `_table` gives their ids.
        self.vocabulary, self._table = final_ids(known, is_final, new_words, counts, limits)
        self._counts = np.bincount(self._table, counts, len(self.vocabulary)).astype(np.int64)
        self.tokens = len(self._ids)
        if vocabulary is None:
            suggest_paragraphs(reader.first_lines, reader.tokenizer)

    def __len__(self) -> int:
        return int(self._counts[self.vocabulary.end_id])

    def __repr__(self) -> str:
        return f"<DiskCorpus of {len(self):,} sentences, {self.tokens:,} tokens>"

    def counts(self) -> Ids:
        """How often each word of the vocabulary occurs. Shape: (V,)."""
        return self._counts.copy()

    def read(self, start: int, stop: int) -> Ids:
        """The ids from one position up to another."""
        return self._table[self._ids.read(start, stop)]


def in_memory(corpus: DiskCorpus) -> Corpus:
    """The whole text."""
    return Corpus(corpus.read(0, corpus.tokens), corpus.vocabulary)


def in_parts(corpus: Corpus | DiskCorpus, size: int) -> Iterator[Ids]:
    """The ids of whole sentences, at most `size` at a time unless one sentence is longer."""
    read = corpus.read if isinstance(corpus, DiskCorpus) else lambda a, b: corpus.ids[a:b]
    start, length = 0, size
    while len(ids := read(start, start + length)):
        ends = np.flatnonzero(ids == corpus.vocabulary.end_id) + 1
        if not len(ends):
            length *= 2
            continue
        stop = int(ends[-1] if length == size else ends[0])
        yield ids[:stop]
        start, length = start + stop, size
