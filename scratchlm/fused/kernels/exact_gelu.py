"""`ExactGELU` in float32, in a loop that vectorises, as one that calls `erf` would not."""

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ONE, TWO, exp

_P = np.float32(0.2316419)
_B1, _B2, _B3, _B4, _B5 = (
    np.array([0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429])
    / np.sqrt(2 * np.pi)
).astype(np.float32)


@kernel
def exact_gelu(x: Floats, below: Floats, y: Floats) -> None:
    """Write Φ(x) to `below`, and x ⊙ Φ(x) to y. Shapes: all (N,).

    1 − Φ(|x|) = φ(x) Σₖ bₖ tᵏ, with t = 1 / (1 + p |x|), to within 7.5e-8, which is about
    float32's own rounding (Abramowitz and Stegun, formula 26.2.17).
    """
    for i in range(len(x)):
        t = ONE / (ONE + _P * abs(x[i]))
        tail = exp(-x[i] * x[i] / TWO) * ((((_B5 * t + _B4) * t + _B3) * t + _B2) * t + _B1) * t
        below[i] = tail if x[i] < 0 else ONE - tail
    for i in range(len(x)):
        y[i] = x[i] * below[i]
