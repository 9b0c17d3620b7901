"""The fused twin of `PositionalModels.position_shares`."""

import heapq
import math

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel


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
