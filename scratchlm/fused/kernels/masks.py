"""Dropout's mask and its output, in one pass. The equations are in `nn/layers/dropout.py`."""

from typing import Any

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.scalar import ZERO
from scratchlm.fused.kernels.thread_pool import shared


@shared
def drop(
    x: Floats,
    bits: Ids,
    threshold: Any,
    factor: Any,
    y: Floats,
    scale: Floats,
    start: int,
    end: int,
) -> None:
    """scale = factor (bits ≥ threshold), and y = x scale. Shapes: all (N,)."""
    x, bits, y, scale = x[start:end], bits[start:end], y[start:end], scale[start:end]
    for i in range(len(x)):
        kept = factor if bits[i] >= threshold else ZERO
        scale[i], y[i] = kept, x[i] * kept
