"""Dropout with one mask for a whole sequence (Gal and Ghahramani, 2016)."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.nn.layers.dropout import Dropout


class VariationalDropout(Dropout):
    """yₜ = xₜ ⊙ m / (1 − p), with the same m at every t.

    A recurrent layer could make up for a unit that is missing at one step from the step before.
    It cannot for one that is missing throughout.

    Shapes: x (T, ...) -> y (T, ...).
    """

    def forward(
        self, x: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats | None]:
        _, scale = super().forward(x[0], rng)
        return (x if scale is None else x * scale), scale
