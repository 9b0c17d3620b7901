"""The hot loops of counting and looking up n-grams. `counts.py` and `trie.py` explain the arrays.

Kernels check no bounds, so the classes that call them must. Those classes also allocate the
largest arrays, because NumPy asks the system for huge pages, which make random access faster.
"""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel

ROOT = 0
"""The node of the empty n-gram. Word w's unigram is node 1 + w."""
UNSEEN = -1
"""In place of a node: the trie has no such n-gram."""

_LANES = 256

index = np.uint32
"""Numba checks every signed index for being negative. It skips that for an unsigned one."""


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


@kernel
def find_children(word: Ids, first_child: Ids, parents: Ids, words: Ids) -> Ids:
    """The node of each parent followed by its word, or UNSEEN.

    One binary search waits for memory at every step. So many take their steps in turn, without
    branching, and the processor waits for them all at once. A list that keeps some items is
    built without a branch too: write each item, and move on only if it is to be kept.
    That has a loop of its own, because a write to an address not yet known holds up later reads.
    """
    nodes = np.empty_like(parents)
    width, searching = np.empty(_LANES, np.int32), np.empty(_LANES, np.uint32)
    for block in range(0, len(nodes), _LANES):
        low, wanted = nodes[block : block + _LANES], words[block : block + _LANES]
        for i in range(len(low)):
            parent = index(parents[index(block + i)])
            low[i] = first_child[parent]
            # Children are distinct and sorted, so word w is among the first w + 1.
            width[i] = min(first_child[index(parent + 1)] - low[i], wanted[i] + 1)
        active = 0
        for i in range(len(low)):
            searching[index(active)] = i
            active += width[i] > 1
        while active:
            remaining, active = active, 0
            for k in range(remaining):
                lane = searching[k]
                half, rest = width[lane] >> 1, (width[lane] + 1) >> 1
                # The shift gives all ones if the word in the middle is not past the wanted one.
                low[lane] += half & (word[index(low[lane] + half)] - wanted[lane] - 1) >> 32
                width[lane] = rest
                searching[index(active)] = lane
                active += rest > 1
        for i in range(len(low)):
            found = (width[i] > 0) & (word[index(min(low[i], len(word) - 1))] == wanted[i])
            low[i] |= found - 1  # UNSEEN is all ones.
    return nodes


@kernel
def score(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    log_unseen: float,
    order: int,
    ids: Ids,
    start_id: int,
    end_id: int,
) -> Floats:
    """log p of each token of whole sentences: the back-off rule, from unigrams up.

    Round n visits the `live` tokens whose context of n words is in the trie. The n-grams that it
    finds are the next round's contexts, for the tokens that follow them.
    If `end_id` is UNSEEN, the ids are one sentence. If `start_id` is too, it has no start token.
    """
    scores, deepest = np.empty(len(ids)), np.zeros(len(ids), np.uint8)
    at, contexts, words = np.empty(len(ids), np.uint32), np.empty_like(ids), np.empty_like(ids)
    live, previous = 0, start_id
    for t in range(len(ids)):
        scores[t] = log_prob[index(1 + ids[t])]
        at[index(live)], contexts[index(live)], words[index(live)] = t, 1 + previous, ids[t]
        live += previous != UNSEEN
        previous = start_id if ids[t] == end_id else ids[t]
    for n in range(1, order):
        nodes = find_children(word, first_child, contexts[:live], words[:live])
        for i in range(live):
            scores[at[i]] += log_backoff[index(contexts[i])]
            deepest[at[i]] = n
        found = 0
        for i in range(live):
            node = nodes[i]
            at[index(found)], nodes[index(found)] = at[i], node
            found += node != UNSEEN
        for i in range(found):
            scores[at[i]] = log_prob[index(nodes[i])]
        live = 0
        for i in range(found):
            token = at[i]
            at[index(live)], contexts[index(live)] = token + 1, nodes[i]
            live += (ids[token] != end_id) & (token + 1 < len(ids))
        for i in range(live):
            words[i] = ids[at[i]]
    if log_unseen:
        before = 1
        for t in range(len(ids)):
            scores[t] += log_unseen * (min(before, order - 1) - deepest[t])
            before = 1 if ids[t] == end_id else before + 1
    return scores


@inline
def find_child(word: Ids, first_child: Ids, parent: int, wanted: int) -> int:
    """`find_children` for a single parent."""
    low = np.int64(first_child[index(parent)])
    width = min(first_child[index(parent + 1)] - low, wanted + 1)
    while width > 1:
        half = width >> 1
        low += half & (word[index(low + half)] - wanted - 1) >> 32
        width -= half
    return int(low) if width > 0 and word[index(low)] == wanted else UNSEEN


@kernel
def list_ngrams(word: Ids, first_child: Ids, nodes: Ids, ngrams: Ids) -> None:
    """Fill `ngrams` (count, n) with the words of nodes of order n, from the last word back.

    A node's parent is usually at or just after that of the node before it, so that is tried first.
    """
    parents = np.zeros(ngrams.shape[1], np.int64)
    for i in range(len(nodes)):
        node = nodes[i]
        for column in range(ngrams.shape[1] - 1, 0, -1):
            ngrams[i, column], parent = word[index(node)], parents[column]
            parent += first_child[index(parent + 1)] <= node
            while parent < parents[column] + 8 and first_child[index(parent + 1)] <= node:
                parent += 1
            if not first_child[index(parent)] <= node < first_child[index(parent + 1)]:
                parent = np.searchsorted(first_child, node, side="right") - 1
            node = parents[column] = parent
        ngrams[i, 0] = word[index(node)]


@kernel
def distributions(
    word: Ids,
    first_child: Ids,
    log_prob: Floats,
    log_backoff: Floats,
    log_unseen: float,
    histories: Ids,
    start_id: int,
) -> Floats:
    """log p of every word after each history. Shapes: (batch, order − 1) -> (batch, V)."""
    unigrams = log_prob[1 : first_child[1]]
    result = np.empty((len(histories), len(unigrams)), np.float32)
    width = histories.shape[1]
    contexts, weights = np.empty(width, np.int64), np.zeros(width + 1, np.float32)
    for b in range(len(histories)):
        history, row = histories[b], result[b]
        start = 0
        while start + 1 < width and history[start + 1] == start_id:  # `<s> <s>` is one `<s>`.
            start += 1
        # weights[i] is the cost of backing off from the whole history to history[i:].
        weights[start] = 0
        for i in range(start, width):
            contexts[i] = ROOT
            for wanted in history[i:]:
                if contexts[i] != UNSEEN:
                    contexts[i] = find_child(word, first_child, contexts[i], wanted)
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
