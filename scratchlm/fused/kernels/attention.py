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
    """Shapes: x and y (B, H, T, D); cos and sin (B, T, R/2), to turn the first R entries."""
    half = cos.shape[2]
    for n, h, t in np.ndindex(x.shape[:3]):
        a, b, c, s = x[n, h, t, :half], x[n, h, t, half:], cos[n, t], sin[n, t]
        first, second = y[n, h, t, :half], y[n, h, t, half:]
        for i in range(half):
            first[i], second[i] = a[i] * c[i] - b[i] * s[i], a[i] * s[i] + b[i] * c[i]
