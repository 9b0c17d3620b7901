"""From a `QuantizedLinear`'s integers back to floats, for its backward pass."""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels.thread_pool import shared
from scratchlm.nn.layers.quantized import GROUP, PANEL


@shared
def dequantize(fours: Ids, scales: Floats, columns: Floats, start: int, end: int) -> None:
    """Write (s q)ᵀ for some groups. `interleaved` explains q, which is read four bytes at a time.

    Shapes: fours (P, G, bits, 16), as int32; scales (P, G, 16); columns (32 G, at least 16 P).
    """
    bits = fours.shape[2]
    for g in range(start, end):
        for panel in range(len(fours)):
            s = scales[panel, g]
            for j in range(GROUP):
                words, row = fours[panel, g, j // 4 * bits // 8], columns[GROUP * g + j]
                lowest = 8 * (j % 4) + (4 * (j // 4 % 2) if bits == 4 else 0)
                left, right = np.int32(32 - bits - lowest), np.int32(32 - bits)
                # With 4 bits, flipping the top one turns q + 8 into q, in two's complement.
                flipped, some = np.int32(-(1 << 31) if bits == 4 else 0), row[PANEL * panel :]
                for i in range(len(words)):
                    q = np.int32(np.int32(np.int32(words[i] << left) ^ flipped) >> right)
                    some[i] = s[i] * np.float32(q)
