"""The hot loops of counting and scoring. `trie.py` explains the arrays.

Kernels check no bounds. The classes that call them do.
"""

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import inline, kernel
from scratchlm.text.vocabulary import BOS, EOS

ROOT = 0
"""The node of the empty n-gram. Word w's unigram is node 1 + w."""
UNSEEN = -1
"""In place of a node: the trie has no such n-gram."""
TOO_LONG = -2
"""In place of a node: the n-gram would begin before its sentence does."""

_LANES = 256


@kernel
def sort_by_word(positions: Ids, tokens: Ids, size: int) -> tuple[Ids, Ids]:
    """Sort positions by the token at each, keeping the order of ties: a counting sort.

    Also returns `edges` (size + 1,): word w's positions are those from edges[w] to edges[w + 1].
    """
    words = np.empty_like(positions)
    edges = np.zeros(size + 1, np.int32)
    for i in range(len(positions)):
        words[i] = tokens[positions[i]]
    for word in words:
        edges[word + 1] += 1
    for word in range(size):
        edges[word + 1] += edges[word]
    free = edges.copy()
    ordered = np.empty_like(positions)
    for i in range(len(positions)):
        ordered[free[words[i]]] = positions[i]
        free[words[i]] += 1
    return ordered, edges


@kernel
def number_ngrams(positions: Ids, node_at: Ids, first: int) -> tuple[Ids, Ids, Ids]:
    """Give each distinct n-gram a node, from `first` up. Return its prefix, suffix and count.

    `positions` are where n-grams begin, with equal n-grams side by side. `node_at[i]` is the
    (n − 1)-gram that begins at i, and becomes the n-gram. Two n-grams are equal if the
    (n − 1)-grams at i and at i + 1 are, so no words need comparing.
    """
    prefix, suffix = np.empty_like(positions), np.empty_like(positions)
    for i in range(len(positions)):
        prefix[i], suffix[i] = node_at[positions[i]], node_at[positions[i] + 1]
    count = np.zeros_like(positions)
    last, previous = -1, (np.int32(UNSEEN), np.int32(UNSEEN))
    for i in range(len(positions)):
        last += (prefix[i] != previous[0]) | (suffix[i] != previous[1])
        previous = prefix[i], suffix[i]
        prefix[last], suffix[last] = previous
        count[last] += 1
        node_at[positions[i]] = first + last
    return prefix[: last + 1], suffix[: last + 1].copy(), count[: last + 1].copy()


@kernel
def find_children(word: Ids, first_child: Ids, parents: Ids, words: Ids) -> Ids:
    """The node of each parent followed by its word. A negative parent is passed on.

    One binary search waits for memory at every step. So many take their steps in turn, without
    branching, and the processor waits for them all at once.
    """
    nodes = parents.copy()
    width = np.empty(_LANES, np.int32)
    searching, started = np.empty(_LANES, np.uint32), np.empty(_LANES, np.uint32)
    for block in range(0, len(nodes), _LANES):
        low, wanted = nodes[block : block + _LANES], words[block : block + _LANES]
        lanes = 0
        for i in range(len(low)):
            started[lanes] = i
            lanes += low[i] >= 0
        active = 0
        for i in started[:lanes]:
            parent = low[i]
            low[i], width[i] = first_child[parent], first_child[parent + 1] - first_child[parent]
            searching[active] = i
            active += width[i] > 1
        while active:
            remaining, active = active, 0
            for i in searching[:remaining]:
                half = width[i] >> 1
                low[i] += half * (word[np.uint32(low[i] + half)] <= wanted[i])
                width[i] -= half
                searching[active] = i
                active += width[i] > 1
        for i in started[:lanes]:
            found = (width[i] > 0) & (word[min(low[i], len(word) - 1)] == wanted[i])
            low[i] = low[i] if found else UNSEEN
    return nodes


@kernel
def contexts_after(nodes: Ids, ids: Ids, n: int) -> Ids:
    """From the n-gram that ends at each token, the n-gram that comes just before each token."""
    before_sentence = 1 + BOS if n == 1 else TOO_LONG
    contexts = np.full_like(nodes, before_sentence)
    for t in range(1, len(ids)):
        contexts[t] = before_sentence if ids[t - 1] == EOS else nodes[t - 1]
    return contexts


@kernel
def score(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    log_unseen: float,
    order: int,
    ids: Ids,
) -> Floats:
    """log p of each token of whole sentences: the back-off rule, from unigrams up."""
    nodes = np.empty_like(ids)
    scores = np.empty(len(ids))
    for t in range(len(ids)):
        nodes[t] = 1 + ids[t]
        scores[t] = log_prob[nodes[t]]
    for n in range(1, order):
        contexts = contexts_after(nodes, ids, n)
        nodes = find_children(word, first_child, contexts, ids)
        for t in range(len(ids)):
            # Both cases are read, so that the choice needs no branch.
            stored, weight = log_prob[max(nodes[t], ROOT)], log_backoff[max(contexts[t], ROOT)]
            backed_off = scores[t] + weight + log_unseen * (contexts[t] == UNSEEN)
            scores[t] = stored if nodes[t] >= 0 else backed_off
    return scores


@inline
def _find(word: Ids, first_child: Ids, ngram: Ids) -> int:
    node = ROOT
    for wanted in ngram:
        low, high = first_child[node], first_child[node + 1]
        node = low + np.searchsorted(word[low:high], wanted)
        if node == high or word[node] != wanted:
            return UNSEEN
    return node


@kernel
def distributions(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    log_unseen: float,
    histories: Ids,
) -> Floats:
    """log p of every word after each history. Shapes: (batch, order − 1) -> (batch, V)."""
    unigrams = log_prob[1 : first_child[1]]
    result = np.empty((len(histories), len(unigrams)), np.float32)
    width = histories.shape[1]
    contexts, weights = np.empty(width, np.int64), np.zeros(width + 1, np.float32)
    for b in range(len(histories)):
        history, row = histories[b], result[b]
        start = 0
        while start + 1 < width and history[start + 1] == BOS:  # `<s> <s>` is one `<s>`.
            start += 1
        # weights[i] is the cost of backing off from the whole history to history[i:].
        weights[start] = 0
        for i in range(start, width):
            contexts[i] = _find(word, first_child, history[i:])
            weight = log_unseen if contexts[i] == UNSEEN else log_backoff[contexts[i]]
            weights[i + 1] = weights[i] + weight
        to_unigrams = weights[width]
        for w in range(len(row)):
            row[w] = unigrams[w] + to_unigrams
        for i in range(width - 1, start - 1, -1):  # Longer contexts overwrite shorter ones.
            if contexts[i] != UNSEEN:
                for node in range(first_child[contexts[i]], first_child[contexts[i] + 1]):
                    row[word[node]] = log_prob[node] + weights[i]
    return result
