"""Dropout's mask and its output, in one pass. The equations are in `nn/layers/dropout.py`."""

from typing import Any

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ZERO


@kernel
def drop(x: Floats, bits: Ids, threshold: Any, factor: Any, y: Floats, scale: Floats) -> None:
    """scale = factor (bits ≥ threshold), and y = x scale. Shapes: all (N,)."""
    for i in range(len(x)):
        kept = factor if bits[i] >= threshold else ZERO
        scale[i], y[i] = kept, x[i] * kept
