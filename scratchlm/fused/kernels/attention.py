"""The loops of self-attention: the causal softmax, and rotary positions."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ONE
from scratchlm.fused.kernels.softmax import exponentiate


@kernel
def causal_softmax(scores: Floats, queries: int, scale: float) -> None:
    """Replace each row of scores (N, K) with softmax(scale × row), over the keys that it may see.

    The rows are runs of `queries` positions, and the last of each run sees all K keys.
    """
    keys = scores.shape[1]
    for i in range(len(scores)):
        row = scores[i]
        row[keys - queries + i % queries + 1 :] = -np.inf
        share = ONE / exponentiate(row, scores.dtype.type(scale))[1]
        for j in range(keys):
            row[j] *= share


@kernel
def rotate(x: Floats, cos: Floats, sin: Floats, y: Floats) -> None:
    """Shapes: x and y (N, T, 2, D/2); cos and sin (T, D/2)."""
    for n in range(len(x)):
        for t in range(x.shape[1]):
            for i in range(x.shape[3]):
                a, b = x[n, t, 0, i], x[n, t, 1, i]
                y[n, t, 0, i] = a * cos[t, i] - b * sin[t, i]
                y[n, t, 1, i] = a * sin[t, i] + b * cos[t, i]
