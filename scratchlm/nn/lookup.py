"""Embedding and then projecting, in far fewer steps when the table is small, as with characters."""

from typing import NamedTuple

import numpy as np

from scratchlm._arrays import Floats, Ids, Mask, checked_ids, rows
from scratchlm.nn.kernels import dropped
from scratchlm.nn.kernels.updates import scatter_add

_COST_OF_A_DROPPED_ENTRY = 3
"""In entries of a dense product, which reads far less memory for each."""


def lookup_pays(words: int, positions: int, dropout: float) -> bool:
    """Whether a `Lookup` is less work than the plain product."""
    return words / positions + _COST_OF_A_DROPPED_ENTRY * dropout < 1


class Lookup(NamedTuple):
    """Stands for the inputs x = E[ids] (1 − dropped). A layer that is given one returns dE for dx.

        x Wᵀ = (E Wᵀ)[ids] − (E[ids] dropped) Wᵀ

    The first product has one row for each word, and not for each position. The second is sparse.

    Shapes: E (V, in); ids (T, B); W (out, in); dropped (T, B, in) or (B, in), or None.
    """

    table: Floats
    ids: Ids
    dropped: Mask | None = None

    def project(self, weight: Floats) -> Floats:
        """z = x Wᵀ. Shape: (T, B, out)."""
        table, ids = self._checked(weight)
        projected = table @ weight.T
        if self.dropped is None:
            z = projected.take(ids, axis=0)
        else:
            z = dropped.forward(table, ids, self._mask(), dropped.transposed(weight), projected)
        return z.reshape(*self.ids.shape, -1)

    def project_backward(self, dz: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
        """(dE, dW, Σ dz), given dz (T B, out)."""
        table, ids = self._checked(weight)
        dz_of_words = np.zeros((len(table), len(weight)), dz.dtype)
        scatter_add(dz_of_words, ids, dz)
        d_table, d_bias = dz_of_words @ weight, dz_of_words.sum(axis=0)
        if self.dropped is None:
            return d_table, dz_of_words.T @ table, d_bias
        columns, d_columns = dropped.transposed(weight), table.T @ dz_of_words
        dropped.backward(table, ids, self._mask(), columns, dz, d_table, d_columns)
        return d_table, dropped.transposed(d_columns), d_bias

    def _checked(self, weight: Floats) -> tuple[Floats, Ids]:
        table = np.ascontiguousarray(self.table, weight.dtype)
        return table, checked_ids(self.ids, len(table)).ravel()

    def _mask(self) -> Mask:
        mask = np.empty((*self.ids.shape, self.table.shape[1]), bool)
        mask[...] = self.dropped
        return rows(mask)
