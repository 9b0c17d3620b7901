"""A set of n-grams, as a tree in flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scratchlm._arrays import Ids, Mask
from scratchlm.ngram import kernels
from scratchlm.ngram.kernels import ROOT, UNSEEN

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Trie:
    """Each n-gram is a node, and is the child of its first n − 1 words.

    Nodes are numbered by order, and within an order by their words' ids: the empty n-gram, every
    word of the vocabulary, the bigrams, and so on. So a node's children lie side by side, sorted,
    and a count or a probability for each n-gram is just one more array.

        word         (nodes,)         each node's last word
        first_child  (contexts + 1,)  node h's children are first_child[h] : first_child[h + 1]
        starts       (order + 2,)     the n-grams are the nodes starts[n] : starts[n + 1]

    The contexts are the nodes below the top order. All three arrays are int32.
    """

    word: Ids
    first_child: Ids
    starts: Ids

    @classmethod
    def from_orders(cls, words: Sequence[Ids], children: Sequence[Ids]) -> "Trie":
        """Join, for each order from 1 up, its last words and how many each context has of them."""
        first_child = np.concatenate([[1], *children], dtype=np.int32)
        return cls(
            np.concatenate([[0], *words], dtype=np.int32),
            np.cumsum(first_child, out=first_child),
            np.cumsum([0, 1, *map(len, words)], dtype=np.int32),
        )

    @classmethod
    def from_ngrams(cls, groups: Sequence[Ids], size: int) -> tuple["Trie", list[Ids]]:
        """The trie of these n-grams and their prefixes, and the node of each.

        Each group has shape (count, n), for any n. N-grams may repeat, and come in any order.
        """
        nodes = [group[:, 0].astype(np.int64) + 1 for group in groups]
        words: list[Ids] = [np.arange(size)]
        children: list[Ids] = [np.array([size])]
        low, high = 1, 1 + size
        for column in range(1, max(group.shape[1] for group in groups)):
            longer = [i for i, group in enumerate(groups) if group.shape[1] > column]
            keys = [nodes[i] * size + groups[i][:, column] for i in longer]
            distinct = np.unique(np.concatenate(keys), return_counts=True)[0]  # Sorts, not hashes.
            for i, key in zip(longer, keys, strict=True):
                nodes[i] = high + np.searchsorted(distinct, key)
            words.append(distinct % size)
            children.append(np.bincount(distinct // size - low, minlength=high - low))
            low, high = high, high + len(distinct)
        return cls.from_orders(words, children), nodes

    def __len__(self) -> int:
        return len(self.word)

    @property
    def order(self) -> int:
        """The length of the longest n-gram that there is room for."""
        return len(self.starts) - 2

    def sizes(self) -> list[int]:
        """How many n-grams each order has, from unigrams up."""
        return np.diff(self.starts[1:]).tolist()

    def level(self, n: int) -> slice:
        """The nodes of order n."""
        return slice(int(self.starts[n]), int(self.starts[n + 1]))

    def followers(self, n: int) -> Ids:
        """How many children each node of order n has."""
        return np.diff(self.first_child[self.starts[n] : self.starts[n + 1] + 1])

    def context_of(self, n: int) -> Ids:
        """For each n-gram, which of the (n − 1)-grams is its parent, counting from 0."""
        followers = self.followers(n - 1)
        return np.repeat(np.arange(len(followers)), followers)

    def children(self, contexts: Ids, words: Ids) -> Ids:
        """The node of each context followed by its word, or UNSEEN."""
        contexts, words = (np.ascontiguousarray(a, np.int32) for a in (contexts, words))
        return kernels.find_children(self.word, self.first_child, contexts, words)

    def find(self, ngram: Sequence[int]) -> int:
        """The node of one n-gram, no longer than the order, or UNSEEN."""
        node = ROOT
        for wanted in ngram:
            low, high = self.first_child[node : node + 2].tolist()
            node = low + int(self.word[low:high].searchsorted(np.int32(wanted)))
            if node == high or self.word[node] != wanted:
                return UNSEEN
        return node

    def ngrams(self, nodes: Ids, n: int) -> Ids:
        """The words of nodes of order n. Shapes: (count,) -> (count, n)."""
        ngrams = np.empty((len(nodes), n), np.int32)
        for column in reversed(range(n)):
            ngrams[:, column] = self.word[nodes]
            nodes = self.first_child.searchsorted(nodes.astype(np.int32), side="right") - 1
        return ngrams

    def blocks(self, n: int) -> Iterator[Ids]:
        """The nodes of order n, few enough at a time to be turned into strings."""
        level = self.level(n)
        for start in range(level.start, level.stop, _BLOCK):
            yield np.arange(start, min(start + _BLOCK, level.stop))

    def subset(self, keep: Mask) -> "Trie":
        """Only these nodes, which include every unigram and every parent of another."""
        renumbered = np.concatenate([[0], np.cumsum(keep)], dtype=np.int32)
        contexts = np.append(keep[: len(self.first_child) - 1], True)
        first_child = renumbered[self.first_child[contexts]]
        return Trie(self.word[keep], first_child, renumbered[self.starts])

    def check(self, size: int) -> None:
        """Refuse arrays from a file that would send a kernel out of bounds."""
        word, first_child, starts = self.word, self.first_child, self.starts
        if not (
            starts[:3].tolist() == [0, 1, 1 + size]
            and np.all(starts[:-1] <= starts[1:])
            and (len(first_child) - 1, len(word)) == (starts[-2], starts[-1])
            and np.array_equal(first_child[starts[:-1]], starts[1:])
            and np.all(first_child[:-1] <= first_child[1:])
            and np.array_equal(word[1 : 1 + size], np.arange(size))
            and 0 <= word.min() <= word.max() < size
        ):
            raise ValueError("the arrays do not form a tree of n-grams")
