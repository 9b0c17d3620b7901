"""A back-off table that is written to disk in order, and then mapped."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask
from scratchlm._support.mapping import DiskArray
from scratchlm._support.writing import PathLike
from scratchlm.ngram.settings import require_numbering
from scratchlm.ngram.table import BackoffTable
from scratchlm.ngram.trie import Trie


class Block(NamedTuple):
    """Some contexts, and then the n-grams that follow them.

    With a cut-off, `keep` says which of the counted n-grams these are. Contexts are all listed.
    """

    followers: Ids
    log_backoff: Floats
    word: Ids
    log_prob: Floats
    keep: Mask | None


class GrowingTable:
    """The arrays of a `BackoffTable`. They start with the root alone."""

    def __init__(self, folder: PathLike | None) -> None:
        self.folder, self.starts = folder, [0, 1]
        self.word, self.first_child = DiskArray(np.int32, folder), DiskArray(np.int32, folder)
        self.log_prob, self.log_backoff = (DiskArray(np.float32, folder) for _ in range(2))
        for array, value in ((self.word, 0), (self.log_prob, 0), (self.first_child, 1)):
            array.append(np.array([value]))
        self._kept = DiskArray(bool, folder)  # The last order's `keep`, if it had a cut-off.

    def add_order(self, blocks: Iterable[Block]) -> None:
        """Append the next order, without the contexts that the last order's cut-off dropped."""
        kept, context = DiskArray(bool, self.folder), 0
        for followers, log_backoff, word, log_prob, keep in blocks:
            if len(self._kept):
                stays = self._kept.read(context, context + len(followers))
                followers, log_backoff = followers[stays], log_backoff[stays]
                context += len(stays)
            require_numbering(len(self.word) + len(word))
            self.first_child.append(len(self.word) + followers.cumsum())
            self.log_backoff.append(log_backoff)
            self.word.append(word)
            self.log_prob.append(log_prob)
            if keep is not None:
                kept.append(keep)
        self._kept = kept
        self.starts.append(len(self.word))

    def finished(self, log_unseen: float) -> BackoffTable:
        """The table, whose arrays stay on disk."""
        trie = Trie(
            self.word.finished(), self.first_child.finished(), np.array(self.starts, np.int32)
        )
        return BackoffTable(trie, self.log_prob.finished(), self.log_backoff.finished(), log_unseen)
