"""How often each n-gram occurs."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.mapping import release_pages
from scratchlm.errors import InputError
from scratchlm.ngram.kernels import ROOT, UNSEEN, number_ngrams, sort_by_word
from scratchlm.ngram.phrases import Phrase, phrase_tokens
from scratchlm.ngram.settings import NgramSettings, require_room
from scratchlm.ngram.trie import Trie
from scratchlm.text.corpus import Corpus, Text
from scratchlm.text.vocabulary import Vocabulary


class NgramCounts:
    """The n-grams of a text, of every length up to `order`.

    Each sentence is padded with one `<s>` and one `</s>`, and no n-gram spans two sentences.
    `counts["the cat"]` looks one up, `items` and `most_common` list them, and `a + b` merges.
    """

    def __init__(self, text: Corpus | Text, order: int = NgramSettings.order) -> None:
        self.order = NgramSettings(order).order
        corpus = text if isinstance(text, Corpus) else Corpus.from_text(text)
        self.vocabulary = corpus.vocabulary
        # For each node hw: c(hw), and the node of hw less its first word.
        self._trie, self._count, self._suffix = _count(corpus, self.order)

    def __repr__(self) -> str:
        return f"<NgramCounts of order {self.order}, {np.count_nonzero(self._count):,} n-grams>"

    def __getitem__(self, ngram: Phrase) -> int:
        tokens = phrase_tokens(ngram, self.vocabulary)
        self._check_length(len(tokens))
        if not all(token in self.vocabulary for token in tokens):
            return 0
        node = self._trie.find(self.vocabulary.encode(tokens).tolist())
        return 0 if node == UNSEEN else int(self._count[node])

    def __contains__(self, ngram: Phrase) -> bool:
        return self[ngram] > 0

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return (ngram for ngram, _ in self.items())

    def items(self, n: int | None = None) -> Iterator[tuple[tuple[str, ...], int]]:
        """Yield each n-gram of length n, or of every length, with its count."""
        for length in range(1, self.order + 1) if n is None else [self._check_length(n)]:
            for nodes in self._trie.blocks(length):
                yield from self._listed(nodes, length)

    def most_common(self, n: int, top: int | None = None) -> list[tuple[tuple[str, ...], int]]:
        """The n-grams of length n with their counts, most frequent first."""
        level = self._trie.level(self._check_length(n))
        return self._listed(level.start + np.argsort(-self._count[level], kind="stable")[:top], n)

    def __add__(self, other: "NgramCounts") -> "NgramCounts":
        """The counts of both texts together."""
        if not isinstance(other, NgramCounts):
            return NotImplemented
        tokenizer = self.vocabulary.tokenizer
        if (self.order, tokenizer) != (other.order, other.vocabulary.tokenizer):
            raise InputError("these counts differ in order or tokenizer: count both the same way")
        require_room(0, np.add(self._trie.sizes(), other._trie.sizes()).tolist())
        merged = object.__new__(NgramCounts)
        merged.order, merged.vocabulary = self.order, self.vocabulary
        if self.vocabulary != other.vocabulary:
            if not all(part.vocabulary.has_usual_special_tokens for part in (self, other)):
                raise InputError("these counts differ in vocabulary: read both texts with one")
            words = Counter({word: count for (word,), count in self.items(1)})
            words.update({word: count for (word,), count in other.items(1)})
            ranked = [*Vocabulary.from_counts(words), *self.vocabulary, *other.vocabulary]
            merged.vocabulary = Vocabulary(ranked, tokenizer)

        ngrams, counts = [], []
        for part in (self, other):
            ids = merged.vocabulary.encode(part.vocabulary.words)
            ngrams += [ids[group] for group in part._trie.all_ngrams()]
            counts += [part._count[part._trie.level(n)] for n in range(1, self.order + 1)]
        trie, nodes = Trie.from_ngrams(ngrams, len(merged.vocabulary))
        merged._trie, merged._count = trie, np.zeros(len(trie), np.int64)
        for found, count in zip(nodes, counts, strict=True):
            merged._count[found] += count
        merged._suffix = suffix = np.full(len(trie), ROOT, np.int32)
        for n in range(2, self.order + 1):
            shorter = suffix[trie.level(n - 1)][trie.context_of(n)]
            suffix[trie.level(n)] = trie.children(shorter, trie.word[trie.level(n)])
        return merged

    def _listed(self, nodes: Ids, n: int) -> list[tuple[tuple[str, ...], int]]:
        nodes, words = nodes[self._count[nodes] > 0], self.vocabulary.words
        pairs = zip(self._trie.ngrams(nodes, n).tolist(), self._count[nodes].tolist(), strict=True)
        return [(tuple(words[i] for i in ngram), count) for ngram, count in pairs]

    def _check_length(self, n: int) -> int:
        if not 1 <= n <= self.order:
            raise InputError(f"these counts are of 1 to {self.order} tokens, not of {n}")
        return n


class Counted(NamedTuple):
    """The distinct n-grams of one order, sorted. Each array has one value for each n-gram hw.

    `prefix` and `suffix` say which of the (n − 1)-grams are h and h′w, counting from 0.
    """

    word: Ids
    prefix: Ids
    suffix: Ids
    c: Ids


def count_orders(ids: Ids, vocabulary: Vocabulary, order: int) -> Iterator[Counted]:
    """Sort a corpus's positions by the n-gram that begins at each, for n = 1, 2, ….

    If positions are sorted by their (n − 1)-grams, then stepping each one word to the left and
    sorting by that word alone sorts them by their n-grams. So each order takes linear time.
    """
    size, start = len(vocabulary), vocabulary.start_id
    offsets = np.append(0, np.flatnonzero(ids[:-1] == vocabulary.end_id) + 1)
    tokens = np.insert(ids, offsets, start)
    positions, node_at, scratch = np.empty(len(ids), np.int32), tokens.copy(), np.empty_like(tokens)
    # No n-gram extends to the left of `<s>`. Its id may also be that of `</s>`.
    unsorted = np.delete(np.arange(len(tokens), dtype=np.int32), offsets + np.arange(len(offsets)))
    edges = sort_by_word(unsorted, tokens, size, positions, scratch)
    word, empty, count = np.arange(size, dtype=np.int32), np.zeros(size, np.int32), np.diff(edges)
    count[start] = len(offsets)
    yield Counted(word, empty, empty, count)
    for n in range(2, order + 1):
        at_start = slice(edges[start], edges[start + 1]) if n > 2 else slice(0)
        unsorted = np.delete(positions, at_start)
        unsorted -= 1
        positions = positions[: len(unsorted)]
        edges = sort_by_word(unsorted, tokens, size, positions, scratch)
        count = np.zeros(len(positions), np.int32)
        distinct = number_ngrams(positions, node_at, scratch, unsorted, count)
        prefix, suffix, count = (a[:distinct].copy() for a in (scratch, unsorted, count))
        word = word[suffix]
        yield Counted(word, prefix, suffix, count)


def _count(corpus: Corpus, order: int) -> tuple[Trie, Ids, Ids]:
    """The trie of a corpus's n-grams, with each node's count and the node of its suffix."""
    tokens = corpus.tokens + len(corpus)
    require_room(tokens)
    words, children, counts, suffixes = [], [], [], []
    below = slice(ROOT, ROOT + 1)  # The nodes of the order below.
    for n, level in enumerate(count_orders(corpus.ids, corpus.vocabulary, order), 1):
        words.append(level.word)
        children.append(np.bincount(level.prefix, None, below.stop - below.start).astype(np.int32))
        counts.append(level.c)
        suffixes.append(level.suffix + below.start)
        below = slice(below.stop, below.stop + len(level.c))
        # Every n-gram that does not end a sentence begins a longer one, which bounds the rest.
        at_least = [max(len(level.c) - ahead * len(corpus), 0) for ahead in range(1, order - n + 1)]
        require_room(tokens, [*map(len, counts), *(at_least if n > 1 else ())])
    del level
    release_pages(corpus.ids)
    return (
        Trie.from_orders(words, children),
        np.concatenate([[0], *counts], dtype=np.int32),
        np.concatenate([[ROOT], *suffixes], dtype=np.int32),
    )
