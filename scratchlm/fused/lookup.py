"""Embedding and then projecting, in far fewer steps when the table is small, as with characters."""

from typing import NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask, checked_ids, rows
from scratchlm.fused.kernels import dropped
from scratchlm.fused.kernels.matrices import transposed
from scratchlm.fused.kernels.updates import scatter_add
from scratchlm.fused.matmul import matmul

_COST_OF_A_DROPPED_ENTRY = 3
"""In entries of a dense product, which reads far less memory for each."""


def lookup_is_faster(words: int, positions: int, dropout: float) -> bool:
    """Whether a `Lookup` is less work than the plain product."""
    return words / positions + _COST_OF_A_DROPPED_ENTRY * dropout < 1


class Lookup(NamedTuple):
    """Stands for the inputs x = E[ids] ⊙ (1 − dropped). Given one, a layer returns dE for dx.

        x Wᵀ = (E Wᵀ)[ids] − (E[ids] ⊙ dropped) Wᵀ

    The first product has one row for each word, and not for each position. The second is sparse.

    Shapes: E (V, in); ids (T, B); W (out, in); dropped (T, B, in) or (B, in), or None.
    """

    table: Floats
    ids: Ids
    dropped: Mask | None = None

    def project(self, weight: Floats) -> tuple[Floats, "Projected"]:
        """z = x Wᵀ, of shape (T, B, out), and what its backward pass needs."""
        table = np.ascontiguousarray(self.table, weight.dtype)
        ids, projected = checked_ids(self.ids, len(table)).ravel(), matmul(table, weight.T)
        z: Floats
        if self.dropped is None:
            z, sparse = projected.take(ids, axis=0), None
        else:
            mask = np.empty((*self.ids.shape, table.shape[1]), bool)
            mask[...] = self.dropped
            sparse = rows(mask), transposed(weight)
            z = np.empty((len(ids), len(weight)), weight.dtype)
            dropped.forward(len(z), z.size, table, ids, *sparse, projected, z)
        return z.reshape(*self.ids.shape, -1), Projected(table, ids, sparse)


class Projected(NamedTuple):
    """A `Lookup` after its forward pass. Under dropout, `sparse` is its mask (T B, in) and Wᵀ."""

    table: Floats
    ids: Ids
    sparse: tuple[Mask, Floats] | None

    def backward(self, dz: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
        """(dE, dW, Σₙ dzₙ), given dz (T B, out)."""
        table, ids, sparse = self
        dz_of_words = np.zeros((len(table), len(weight)), dz.dtype)
        scatter_add(dz_of_words, ids, dz)
        d_table, d_bias = matmul(dz_of_words, weight), dz_of_words.sum(axis=0)
        if sparse is None:
            return d_table, matmul(dz_of_words.T, table), d_bias
        d_columns = matmul(table.T, dz_of_words)
        dropped.backward(len(d_columns), dz.size, table, ids, *sparse, dz, d_table, d_columns)
        return d_table, transposed(d_columns), d_bias
