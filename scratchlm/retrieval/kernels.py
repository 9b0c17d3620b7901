"""The compiled loops of searching."""

import heapq
import math

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import inline, kernel

_WINDOW = 4096  # Documents whose sums fit in the fastest cache.
_BLOCK = 128  # Documents that are ruled out together.
_TINY = np.float32(1e-30)  # The least that a term adds, so that a sum above 0 marks a match.
_ROUNDING = 2.0**-22  # More than one float32 operation loses.


@kernel
def top_scores(
    terms: Ids,
    c: Floats,
    lists: tuple[Ids, Ids, Floats],
    sketch: tuple[Ids, Ids, Floats],
    log_p_c: Floats,
    log_alpha: Floats,
    max_log_alpha: float,
    top: int,
) -> tuple[Ids, Floats]:
    """The twin of `Smoothed.scores`, for when only the best documents are wanted.

    Rough scores pick a short list, whose scores are then worked out in full.
    """
    starts, documents, gains = lists
    wanted = _short_list(terms, c, lists, sketch, log_alpha, max_log_alpha, top)
    sums, places = np.zeros(len(wanted)), np.empty(len(wanted), np.int64)
    for t, w in enumerate(terms):
        size = starts[w + 1] - starts[w]
        places.fill(starts[w])
        while size > 1:  # All the binary searches step together, so their waits for memory overlap.
            half = size >> 1
            for i, d in enumerate(wanted):
                places[i] += half * (documents[np.uint64(places[i] + half)] <= d)
            size -= half
        for i, d in enumerate(wanted):
            gain = gains[places[i]] * (documents[places[i]] == d)
            sums[i] += c[t] * (gain + log_alpha[d] + log_p_c[w])
    heap = [(-sums[i], d) for i, d in enumerate(wanted)]
    heapq.heapify(heap)
    top = min(top, len(heap))
    for i in range(top):
        negated, places[i] = heapq.heappop(heap)
        sums[i] = -negated
    return places[:top], sums[:top]


@inline
def _short_list(
    terms: Ids,
    c: Floats,
    lists: tuple[Ids, Ids, Floats],
    sketch: tuple[Ids, Ids, Floats],
    log_alpha: Floats,
    max_log_alpha: float,
    top: int,
) -> list[int]:
    """A few documents that must include the top by Σ c gain(w, d) + |q| log α_d.

    Common words hold nearly all the postings. Their gains are read from the sketch instead,
    a byte for each document in a row, which the CPU adds up many at a time. Every sum is then
    within a known error of the truth, and a document is dropped only if `top` others are
    sure to beat it.
    """
    starts, documents, gains = lists
    rows, levels, steps = sketch
    length, error, has_common = 0.0, 0.0, False
    cursors = np.empty(len(terms), np.uint64)  # An unsigned index needs no wrap-around test.
    for t, w in enumerate(terms):
        cursors[t] = starts[w]
        length += c[t]
        error += c[t] * steps[w] * ((rows[w] >= 0) + 255 * _ROUNDING * (len(terms) + 2))
        has_common |= rows[w] >= 0
    error += length * 1e-12 + 256 * float(_TINY) * len(terms)

    sums, hopeful = np.empty(_WINDOW, np.float32), np.empty(_WINDOW, np.int64)
    heap = [-np.inf] * top  # The best rough scores so far, the least first.
    kept = [(0, 0.0) for _ in range(0)]
    high = 0
    while high < len(log_alpha):
        # Windows start small, so that there is soon a score to beat.
        low, high = high, min(high + min(high + _BLOCK, _WINDOW), len(log_alpha))
        needed = max(np.float32(heap[0] - 2 * error - length * max_log_alpha), _TINY)
        for i in range(_WINDOW):
            sums[i] = 0
        for t, w in enumerate(terms):
            if rows[w] >= 0:
                row, step = levels[rows[w], low:high], max(np.float32(c[t] * steps[w]), _TINY)
                for i in range(len(row)):
                    sums[i] += step * np.float32(row[i])
        count = _reaching(sums, needed, hopeful) if has_common else 0
        for t, w in enumerate(terms):
            if rows[w] >= 0:
                continue
            p, stop, weight = cursors[t], np.uint64(starts[w + 1]), c[t]
            d = documents[p] if p < stop else high
            while d < high:
                slot, gain = np.uint64(d - low), max(np.float32(weight * gains[p]), _TINY)
                p += np.uint64(1)
                d = documents[p] if p < stop else high  # Read ahead of the store below.
                before = sums[slot]
                sums[slot] = after = before + gain
                if after >= needed and before < needed:  # Sums only rise, so this happens once.
                    hopeful[count] = slot
                    count += 1
            cursors[t] = p
        for i in hopeful[:count]:
            rough = sums[i] + length * log_alpha[low + i]
            if rough > heap[0]:
                heapq.heapreplace(heap, rough)
            if rough >= heap[0] - 2 * error:
                kept.append((low + i, rough))
    return [d for d, rough in kept if rough >= heap[0] - 2 * error]


@inline
def _reaching(sums: Floats, needed: np.float32, places: Ids) -> int:
    """List the places in a window whose sums are at least `needed`, and count them."""
    bits = sums.view(np.int32)  # Positive floats sort as their bits do, whose max vectorises.
    count = 0
    for first in range(0, _WINDOW, _BLOCK):
        greatest = np.int32(0)
        for i in range(_BLOCK):
            greatest = max(greatest, bits[np.uint64(first + i)])
        if greatest >= np.float32(needed).view(np.int32):
            for i in range(first, first + _BLOCK):
                if sums[i] >= needed:
                    places[count] = i
                    count += 1
    return count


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
    """The mean of each document's best few `position_shares`. The query is (w, c, μ p_C)."""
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
