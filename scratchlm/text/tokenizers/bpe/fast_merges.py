"""The fast twins of `merges`, which need no Numba. A merge updates only its neighbours."""

import heapq
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from scratchlm._support.arrays import Ids

_GAP = -1
"""The token between two words. As a pair's number, it means that no pair starts there."""


def learn_merges(words: Mapping[bytes, int], most: int, min_count: int) -> list[tuple[int, int]]:
    """The same merges as `merges.learn_merges`, in time nearly linear in the words' length."""
    pairs = _Pairs(words, min_count)
    merges: list[tuple[int, int]] = []
    while len(merges) < most and pairs.queue:
        queued_count, key, pair, start, stop = heapq.heappop(pairs.queue)
        count = int(pairs.counts[pair])
        if count == -queued_count:
            pairs.merge(pair, pairs.places[start:stop], 256 + len(merges))
            merges.append((key >> 32, key & 0xFFFFFFFF))
        elif count >= min_count:  # Counts only fall, so an old entry is corrected when it is met.
            heapq.heappush(pairs.queue, (-count, key, pair, start, stop))
    return merges


def apply_merges(word: Sequence[str], ranks: Mapping[tuple[str, str], int]) -> list[str]:
    """The same tokens as `merges.apply_merges`, in time n log n for n bytes.

    The word is a linked list, and a heap holds its pairs by rank and then by position.
    """
    tokens = [*word, ""]  # The empty token lies beyond both ends, and replaces a merged one.
    before, after = list(range(-1, len(tokens))), list(range(1, len(tokens) + 1))
    heap = sorted((ranks[pair], i) for i, pair in enumerate(pairwise(word)) if pair in ranks)
    while heap:
        rank, left = heapq.heappop(heap)
        right = after[left]
        if ranks.get((tokens[left], tokens[right])) == rank:  # The pair is still there.
            tokens[left], tokens[right] = tokens[left] + tokens[right], ""
            after[left], before[after[right]] = after[right], left
            for i, j in ((before[left], left), (left, after[left])):
                if (pair := (tokens[i], tokens[j])) in ranks:
                    heapq.heappush(heap, (ranks[pair], i))
    return list(filter(None, tokens))


class _Pairs:
    """The distinct words end to end, as a linked list of tokens, with their pairs counted.

    For each position: `tokens`, its neighbours `before` and `after`, its word's count in `weights`,
    and the number of the pair that starts there in `pair_at`. For each pair: `counts`, and an entry
    in `queue` that says which slice of `places` lists its positions.
    """

    def __init__(self, words: Mapping[bytes, int], min_count: int) -> None:
        lengths = np.fromiter(map(len, words), np.int64) + 1
        self.tokens = np.frombuffer(b" ".join([*words, b""]), np.uint8).astype(np.int32)
        self.tokens[np.cumsum(lengths) - 1] = _GAP
        self.weights = np.repeat(np.fromiter(words.values(), np.int64), lengths)
        size = len(self.tokens)
        self.before, self.after = np.arange(size, dtype=np.int32) + np.array([[-1], [1]], np.int32)
        self.pair_at = np.full(size, _GAP, np.int32)
        # Each token that is merged away makes at most two new pairs. counts[_GAP] is never read.
        self.counts, self.places = np.zeros(3 * size + 1, np.int64), np.zeros(3 * size, np.int32)
        self.queue: list[tuple[int, int, int, int, int]] = []
        self.min_count, self.pairs_used, self.places_used = min_count, 0, 0
        self._count(np.flatnonzero(self.tokens != _GAP))

    def merge(self, pair: int, places: Ids, new: int) -> None:
        """Put the new token at those of the places where the pair still is."""
        left = places[self.pair_at[places] == pair]
        right = self.after[left]
        overlaps = right[:-1] == left[1:]
        if overlaps.any():  # In a run such as "aaaaa", only every second pair is merged.
            index = np.arange(len(left))
            run_start = np.maximum.accumulate(np.where(np.append(False, overlaps), 0, index))
            left = left[(index - run_start) % 2 == 0]
            right = self.after[left]
        for places in (left, right, self.before[left]):
            np.subtract.at(self.counts, self.pair_at[places], self.weights[places])
            self.pair_at[places] = _GAP
        self.tokens[left] = new
        self.after[left] = self.after[right]
        self.before[self.after[left]] = left
        changed = np.column_stack([self.before[left], left]).ravel()
        is_repeat = np.append(False, changed[1:] == changed[:-1])
        self._count(changed[~is_repeat & (self.tokens[changed] != _GAP)])

    def _count(self, places: Ids) -> None:
        """Number, count and queue the pairs that start at these places. All of them are new."""
        places = places[self.tokens[self.after[places]] != _GAP]
        if not len(places):
            return
        keys = self.tokens[places].astype(np.int64) << 32 | self.tokens[self.after[places]]
        order = keys.argsort(kind="stable")
        keys, places = keys[order], places[order]
        is_first = np.append(True, keys[1:] != keys[:-1])
        starts = is_first.nonzero()[0]
        counts = np.add.reduceat(self.weights[places], starts)
        pairs = np.arange(self.pairs_used, self.pairs_used + len(starts))
        edges = np.append(starts, len(places)) + self.places_used
        self.counts[pairs] = counts
        self.pair_at[places] = pairs[is_first.cumsum() - 1]
        self.places[edges[0] : edges[-1]] = places
        self.pairs_used, self.places_used = pairs[-1] + 1, edges[-1]
        entries = np.array([-counts, keys[starts], pairs, edges[:-1], edges[1:]])
        for entry in zip(*entries[:, counts >= self.min_count].tolist(), strict=True):
            heapq.heappush(self.queue, entry)
