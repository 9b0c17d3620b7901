"""A set of n-grams, as a tree in flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scratchlm._support.arrays import Ids, Mask
from scratchlm._support.machine import parallel_map
from scratchlm._support.mapping import blocks_of
from scratchlm.ngram import kernels
from scratchlm.ngram.kernels import ROOT, UNSEEN

_BLOCK = 1 << 16
_WORTH_THREADS = 1 << 20


@dataclass(frozen=True, eq=False)
class Trie:
    """Each n-gram is a node, and is the child of its first n − 1 words.

    Nodes are numbered by order, and within an order by their words' ids: the empty n-gram, every
    word of the vocabulary, the bigrams, and so on. So a node's children lie side by side, sorted,
    and a count or a probability for each n-gram is just one more array.

        word         (nodes,)         each node's last word
        first_child  (contexts + 1,)  node h's children are first_child[h] : first_child[h + 1]
        starts       (order + 2,)     the n-grams are the nodes starts[n] : starts[n + 1]

    The contexts are the nodes below the top order. All three arrays are int32, and read-only.
    """

    word: Ids
    first_child: Ids
    starts: Ids

    def __post_init__(self) -> None:
        for array in vars(self).values():  # Like a mapped file's, so that one kernel serves both.
            array.flags.writeable = False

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
        nodes = [group[:, 0] + 1 for group in groups]
        words: list[Ids] = [np.arange(size)]
        children: list[Ids] = [np.array([size])]
        trie = cls.from_orders(words, children)
        for n in range(2, max(group.shape[1] for group in groups) + 1):
            longer = [i for i, group in enumerate(groups) if group.shape[1] >= n]
            below = trie.level(n - 1)
            # The groups of order n usually list every prefix of the longer ones, so try them alone.
            for listed in ([i for i in longer if groups[i].shape[1] == n] or longer, longer):
                keys = [nodes[i].astype(np.int64) * size + groups[i][:, n - 1] for i in listed]
                parents, last_words = np.divmod(_distinct(np.concatenate(keys)), size)
                words[n - 1 :] = [last_words.astype(np.int32)]
                children[n - 1 :] = [np.bincount(parents, None, below.stop)[below].astype(np.int32)]
                trie = cls.from_orders(words, children)
                found = {i: trie.children(nodes[i], groups[i][:, n - 1]) for i in longer}
                if not any(UNSEEN in each for each in found.values()):
                    break
            nodes = [found.get(i, own) for i, own in enumerate(nodes)]
        return trie, nodes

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

        def find(part: slice) -> Ids:
            pairs = (np.array(a[part], np.int32) for a in (contexts, words))
            return kernels.find_children(self.word, self.first_child, *pairs)

        if len(words) < _WORTH_THREADS:
            return find(slice(None))
        parts = (slice(at, at + 4 * _BLOCK) for at in range(0, len(words), 4 * _BLOCK))
        return np.concatenate(list(parallel_map(find, parts)))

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
        kernels.list_ngrams(self.word, self.first_child, nodes.astype(np.int64), ngrams)
        return ngrams

    def all_ngrams(self) -> list[Ids]:
        """The words of every node, in one group for each order from 1 up."""
        orders = range(1, self.order + 1)
        return [self.ngrams(np.arange(*self.starts[n : n + 2]), n) for n in orders]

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
            and all(np.all(part[:-1] <= part[1:]) for part in blocks_of(first_child, overlap=1))
            and np.array_equal(word[1 : 1 + size], np.arange(size))
            and all(0 <= part.min() <= part.max() < size for part in blocks_of(word))
        ):
            raise ValueError("the arrays do not form a tree of n-grams")


def _distinct(keys: Ids) -> Ids:
    """`np.unique`, which here sorts in place. It would otherwise hash, which is much slower."""
    keys.sort()
    return keys[np.diff(keys, prepend=-1) > 0]
