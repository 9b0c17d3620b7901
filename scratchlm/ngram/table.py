"""Probabilities and back-off weights: the one form that every smoothing method ends in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scratchlm._support.arrays import Floats, Ids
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
        return kernels.score(*self.arrays, self.log_unseen, self.trie.order, ids, start_id, end_id)

    def distributions(self, histories: Ids, start_id: int) -> Floats:
        """log p of every word. Shapes: (batch, order − 1) -> (batch, V)."""
        return kernels.distributions(*self.arrays, self.log_unseen, histories, start_id)

    @property
    def arrays(self) -> tuple[Ids, Ids, Floats, Floats]:
        """A kernel's first arguments. They are read-only, whether or not a file is mapped."""
        log_prob, log_backoff = self.log_prob.view(), self.log_backoff.view()
        log_prob.flags.writeable = log_backoff.flags.writeable = False
        return self.trie.word, self.trie.first_child, log_prob, log_backoff

    def moved(self, trie: Trie, nodes: Sequence[Ids]) -> "BackoffTable":
        """The same probabilities on a larger trie, where our n-grams are `nodes`, order by order.

        A new word has probability 0.
        """
        log_prob = np.full(len(trie), np.nan, np.float32)
        log_backoff = np.zeros(len(trie.first_child) - 1, np.float32)
        log_prob[ROOT], log_prob[trie.level(1)] = 0, -np.inf
        for n, found in enumerate(nodes, 1):
            log_prob[found] = self.log_prob[self.trie.level(n)]
            if n < self.trie.order:
                log_backoff[found] = self.log_backoff[self.trie.level(n)]
        table = BackoffTable(trie, log_prob, log_backoff)
        table.fill_missing()
        return table

    def with_suffixes(self) -> "BackoffTable":
        """The same probabilities, with every suffix of an n-gram stored too."""
        trie, suffixes = self.trie, []
        for n, suffix, _ in self.lower_orders():
            lacking = trie.starts[n] + np.flatnonzero(suffix < trie.starts[n - 1])
            suffixes += [trie.ngrams(lacking, n)[:, cut:] for cut in range(1, n - 1)]
        if not any(map(len, suffixes)):
            return self
        larger, nodes = Trie.from_ngrams([*trie.all_ngrams(), *suffixes], trie.sizes()[0])
        return self.moved(larger, nodes[: trie.order])

    def fill_missing(self) -> None:
        """Give each n-gram whose `log_prob` is NaN what back-off would give it, in place."""
        if not np.isnan(self.log_prob).any():
            return
        trie = self.trie
        for n, _, lower in self.lower_orders():
            stored, weights = self.log_prob[trie.level(n)], self.log_backoff[trie.level(n - 1)]
            backed_off = np.minimum(weights[trie.context_of(n)] + lower, 0)
            np.copyto(stored, backed_off, where=np.isnan(stored))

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
