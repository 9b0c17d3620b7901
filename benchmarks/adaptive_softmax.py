"""The adaptive softmax of Grave et al. (2017): the rival that `sampled_quality.py` measures."""

from itertools import pairwise

import numpy as np

from scratchlm import nn


class AdaptiveSoftmax(nn.Layer):
    """p(w) = p_head(w) for a frequent word, and p_head(k) p_k(w) for one in the tail cluster k.

    Ids go from frequent to rare, and `cuts` (the last is V) says where each group ends. Cluster k
    reads x through a projection 4ᵏ times as narrow, and only at the positions that need it.
    """

    def __init__(self, inputs, cuts, rng):
        self.cuts, narrow = cuts, [max(inputs // 4**k, 1) for k in range(1, len(cuts))]
        self.head = nn.SoftmaxOutput(inputs, cuts[0] + len(narrow), rng)
        self.projections = [nn.Linear(inputs, size, rng) for size in narrow]
        self.tails = [
            nn.SoftmaxOutput(size, end - start, rng)
            for size, (start, end) in zip(narrow, pairwise(cuts), strict=True)
        ]

    def start_as_unigram(self, counts):
        head, *tails = np.split(counts + 1.0, self.cuts[:-1])
        groups = [np.append(head, [tail.sum() for tail in tails]), *tails]
        for layer, group in zip([self.head, *self.tails], groups, strict=True):
            layer.bias.value[...] = np.log(group) - np.log(group).mean()

    def forward(self, x, targets, mask=None, candidates=None):
        head_targets, clusters = self._route(targets)
        loss, head_cache = self.head.forward(x, head_targets)
        caches = []
        for projection, tail, rows, within in clusters:
            narrow, projected = projection.forward(x[rows])
            tail_loss, cache = tail.forward(narrow, within)
            loss += rows.mean() * tail_loss
            caches.append((projection, tail, rows, projected, cache))
        return loss, (head_cache, caches)

    def backward(self, d_loss, cache, grads):
        dx = self.head.backward(d_loss, cache[0], grads)
        for projection, tail, rows, projected, tail_cache in cache[1]:
            d_narrow = tail.backward(rows.mean() * d_loss, tail_cache, grads)
            dx[rows] += projection.backward(d_narrow, projected, grads)
        return dx

    def score(self, x, targets):
        head_targets, clusters = self._route(targets)
        scores = self.head.score(x, head_targets)
        for projection, tail, rows, within in clusters:
            scores[rows] += tail.score(projection.forward(x[rows])[0], within)
        return scores

    def _route(self, targets):
        """The head's targets, and (projection, softmax, positions, targets) of each used tail."""
        tail = np.searchsorted(self.cuts, targets, side="right") - 1
        clusters = [
            (self.projections[k], self.tails[k], tail == k, targets[tail == k] - self.cuts[k])
            for k in np.unique(tail[tail >= 0])
        ]
        return np.where(tail < 0, targets, self.cuts[0] + tail), clusters
