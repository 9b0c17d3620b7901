"""The hot loops of counting n-grams. `counts.count_orders` explains the method."""

import numpy as np

from scratchlm._support.arrays import Ids
from scratchlm._support.jit import kernel
from scratchlm.ngram.kernels import UNSEEN, index


@kernel
def sort_by_word(positions: Ids, tokens: Ids, size: int, ordered: Ids, words: Ids) -> Ids:
    """Sort positions into `ordered` by the token at each, keeping ties in order: a counting sort.

    `words` is scratch. Returns `edges` (size + 1,): word w has ordered[edges[w] : edges[w + 1]].
    """
    edges = np.zeros(size + 1, np.int32)
    for i in range(len(positions)):
        words[i] = tokens[index(positions[i])]
    for i in range(len(positions)):
        edges[index(words[i] + 1)] += 1
    for word in range(size):
        edges[word + 1] += edges[word]
    free = edges.copy()
    for i in range(len(positions)):
        ordered[index(free[index(words[i])])] = positions[i]
        free[index(words[i])] += 1
    return edges


@kernel
def number_ngrams(positions: Ids, node_at: Ids, prefix: Ids, suffix: Ids, count: Ids) -> int:
    """Number the distinct n-grams from 0, and return how many there are.

    `positions` are where n-grams begin, with equal n-grams side by side. `node_at[i]` is the
    (n − 1)-gram that begins at i, and becomes the n-gram. Two n-grams are equal if the
    (n − 1)-grams at i and at i + 1 are, so no words need comparing. Their two numbers go to
    `prefix` and `suffix`. `count` starts as zeros.
    """
    for i in range(len(positions)):
        prefix[i], suffix[i] = node_at[index(positions[i])], node_at[index(positions[i] + 1)]
    last, previous = -1, (np.int32(UNSEEN), np.int32(UNSEEN))
    for i in range(len(positions)):
        last += (prefix[i] != previous[0]) | (suffix[i] != previous[1])
        previous = prefix[i], suffix[i]
        prefix[index(last)], suffix[index(last)] = previous
        count[index(last)] += 1
        node_at[index(positions[i])] = last
    return last + 1
