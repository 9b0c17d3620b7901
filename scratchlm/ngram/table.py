"""Probabilities and back-off weights: the one form that every smoothing method ends in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm.ngram import kernels
from scratchlm.ngram.kernels import ROOT, UNSEEN
from scratchlm.ngram.trie import Trie


@dataclass(frozen=True, eq=False)
class BackoffTable:
    """With h′ for the context h less its first word:

        p(w | h) = exp(log_prob[hw])               if the trie has hw
                 = exp(log_backoff[h]) p(w | h′)   if it has only h
                 = exp(log_unseen) p(w | h′)       if it has neither

    `log_prob` (nodes,) and `log_backoff` (contexts,) are float32, and 0 at the root.
    `log_unseen` is 0 for everything but stupid back-off.
    """

    trie: Trie
    log_prob: Floats
    log_backoff: Floats
    log_unseen: float = 0.0

    def score(self, ids: Ids, start_id: int, end_id: int) -> Floats:
        """log p of each token of whole sentences."""
        return kernels.score(*self._arrays(), self.trie.order, ids, start_id, end_id)

    def distributions(self, histories: Ids, start_id: int) -> Floats:
        """log p of every word. Shapes: (batch, order − 1) -> (batch, V)."""
        return kernels.distributions(*self._arrays(), histories, start_id)

    def _arrays(self) -> tuple[Ids, Ids, Floats, Floats, float]:
        trie = self.trie
        return trie.word, trie.first_child, self.log_prob, self.log_backoff, self.log_unseen

    def lower_orders(self) -> Iterator[tuple[int, Ids, Floats]]:
        """For n = 2, 3, …, yield n and, for each n-gram hw, its suffix's node and log p(w | h′).

        The suffix is h′w, or the longest part of it that the trie has. Each order is read only
        when it is reached, so the caller may rewrite the table from the bottom up.
        """
        trie = self.trie
        suffix = np.full(len(trie), ROOT, np.int32)
        for n in range(2, trie.order + 1):
            words, found = trie.word[trie.level(n)], suffix[trie.level(n)]
            contexts = suffix[trie.level(n - 1)][trie.context_of(n)]
            lower = np.zeros(len(words))
            missing: Ids = np.arange(len(words))
            while len(missing):
                found[missing] = trie.children(contexts[missing], words[missing])
                missing = missing[found[missing] == UNSEEN]
                lower[missing] += self.log_backoff[contexts[missing]]
                contexts[missing] = suffix[contexts[missing]]
            yield n, found, lower + self.log_prob[found]
