"""The fused twins of `Smoothed.scores` and `PositionalModels.position_shares`."""

import heapq
import math

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import inline, kernel

# Windows start small, so that there is a score to beat early, and grow to what a cache holds.
_FIRST_WINDOW, _WIDEST_WINDOW = 128, 16384
# A binary search costs about as much as adding this many postings in a row.
_SEARCH_COST = 24
# Rounding must never prune a document that belongs in the top.
_SLACK = 1e-9


@inline
def _seek(documents: Ids, start: int, stop: int, d: int) -> int:
    """The first place in `start : stop` whose document is at least d, or else `stop`."""
    size = stop - start
    while size > 1:  # A product, not a branch, which the CPU would guess wrong half the time.
        half = size >> 1
        start += half * (documents[np.uint64(start + half - 1)] < d)
        size -= half
    return start + (size == 1 and documents[start] < d)


@kernel
def max_score(
    terms: Ids,
    c: Floats,
    lists: tuple[Ids, Ids, Floats],
    log_alpha: Floats,
    max_gain: Floats,
    max_log_alpha: float,
    top: int,
) -> tuple[Ids, Floats]:
    """The exact top of Σ c gain(w, d) + |q| log α_d, by MaxScore (Turtle and Flood, 1995).

    Terms are sorted by the most that they can add. Once the last few together cannot lift a
    document into the top, only the others, the essential terms, propose candidates. The last
    few are common words with long lists, and are looked up only for candidates that need them.
    """
    starts, documents, gains = lists
    length, n = c.sum(), len(terms)
    by_ceiling = [(-c[t] * max_gain[terms[t]], t) for t in range(n)]
    heapq.heapify(by_ceiling)
    cursors, stops = np.empty(n, np.int64), np.empty(n, np.int64)
    weights, rest = np.empty(n), np.zeros(n + 1)  # rest[t] is the most that terms t… can add.
    for t in range(n):
        ceiling, i = heapq.heappop(by_ceiling)
        cursors[t], stops[t] = starts[terms[i]], starts[terms[i] + 1]
        weights[t], rest[t] = c[i], -ceiling
    for t in range(n - 1, -1, -1):
        rest[t] += rest[t + 1]

    widest = min(_WIDEST_WINDOW, len(log_alpha))
    sums, seen = np.empty(widest), np.zeros(widest, np.bool_)
    sums[:] = 0
    candidates = np.empty(widest + 1, np.uint32)
    heap = [(0.0, 0) for _ in range(0)]  # (score, −document), the worst first.
    threshold, essential = -np.inf, n
    low, width = 0, _FIRST_WINDOW
    while low < len(log_alpha):
        high = min(low + width, len(log_alpha))
        while essential and rest[essential - 1] + length * max_log_alpha < threshold:
            essential -= 1

        count = 0
        for t in range(essential):
            end = _seek(documents, cursors[t], min(stops[t], cursors[t] + width), high)
            weight = weights[t]
            for p in range(np.uint64(cursors[t]), np.uint64(end)):  # Unsigned: no wrap-around test.
                slot = np.uint32(documents[p] - low)
                sums[slot] += weight * gains[p]
                candidates[np.uint64(count)] = slot
                count += not seen[slot]
                seen[slot] = True
            cursors[t] = end

        alphas = log_alpha[low:high]
        for t in range(essential, n + 1):
            kept, needed = 0, threshold - rest[t]
            for slot in candidates[:count]:
                alive = sums[slot] + length * alphas[slot] >= needed
                candidates[np.uint64(kept)] = slot
                kept += alive
                seen[slot] = alive
                sums[slot] *= alive
            count = kept
            if t == n or not count:
                break
            start = _seek(documents, cursors[t], stops[t], low)
            cursors[t] = end = _seek(documents, start, min(stops[t], start + width), high)
            weight = weights[t]
            if count * _SEARCH_COST < end - start:
                for slot in candidates[:count]:
                    at = _seek(documents, start, end, low + slot)
                    if at < end and documents[at] == low + slot:
                        sums[slot] += weight * gains[at]
            else:
                for p in range(np.uint64(start), np.uint64(end)):
                    slot = np.uint32(documents[p] - low)
                    sums[slot] += weight * (gains[p] * seen[slot])

        for slot in candidates[:count]:
            entry = (sums[slot] + length * alphas[slot], -(low + slot))
            if len(heap) < top:
                heapq.heappush(heap, entry)
            elif entry > heap[0]:
                heapq.heapreplace(heap, entry)
            sums[slot], seen[slot] = 0, False
        if len(heap) == top:
            threshold = heap[0][0] - _SLACK * (length + abs(heap[0][0]))
        low, width = high, min(2 * width, _WIDEST_WINDOW)

    found, scores = np.empty(len(heap), np.int64), np.empty(len(heap))
    for place in range(len(heap) - 1, -1, -1):
        scores[place], negated = heapq.heappop(heap)
        found[place] = -negated
    return found, scores


@kernel
def positional_scores(
    query: tuple[Ids, Floats, Floats],
    tokens: Ids,
    starts: Ids,
    lengths: Ids,
    k: Floats,
    one_side: Floats,
    mu: float,
    few: int,
) -> Floats:
    """The mean score of each document's best few positions. The query is (w, c, μ p_C)."""
    terms, c, priors = query
    reach, length = len(k) // 2, c.sum()
    means = np.empty(len(starts))
    for d in range(len(starts)):
        n = lengths[d]
        document, scores = tokens[starts[d] : starts[d] + n], np.empty(n)
        for i in range(n):
            scores[i] = -length * math.log(one_side[i] + one_side[n - 1 - i] - 1 + mu)
        lent = np.zeros(n)
        for t in range(len(terms)):
            for j in range(n):
                if document[j] == terms[t]:
                    start, stop = max(j - reach, 0), min(j + reach + 1, n)
                    around, fading = lent[start:stop], k[reach + start - j :]
                    for i in range(stop - start):
                        around[i] += fading[i]
            absent = math.log(priors[t])
            for i in range(n):
                scores[i] += c[t] * (math.log(lent[i] + priors[t]) if lent[i] else absent)
                lent[i] = 0
        best = [scores[i] for i in range(min(few, n))]
        heapq.heapify(best)
        for score in scores[len(best) :]:
            if score > best[0]:
                heapq.heapreplace(best, score)
        means[d] = sum(best) / len(best)
    return means
