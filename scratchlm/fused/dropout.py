"""`Dropout`, arranged for speed."""

import math

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.fused.kernels.masks import drop
from scratchlm.nn.layers.dropout import Dropout


class FusedDropout(Dropout):
    """The same mask from the same generator, in half the time.

    A random float32 is the top 24 of 32 random bits, over 2²⁴. So the bits can be drawn 64 at a
    time, and compared with p as integers.
    """

    def forward(
        self, x: Floats, rng: np.random.Generator | None = None
    ) -> tuple[Floats, Floats | None]:
        # After an odd number of draws, the generator still holds half of its last 64 bits.
        if rng is None or self.p == 0 or x.size % 2 or rng.bit_generator.state.get("has_uint32"):
            return super().forward(x, rng)
        bits = rng.integers(2**64, size=x.size // 2, dtype=np.uint64).view(np.uint32)
        threshold = np.uint32(min(math.ceil(np.float32(self.p) * 2**24), 2**24 - 1) << 8)
        y, scale = np.empty(x.shape, x.dtype), np.empty(x.shape, x.dtype)
        factor = x.dtype.type(1 / (1 - self.p))
        drop(x.size, x.size, x.ravel(), bits, threshold, factor, y.ravel(), scale.ravel())
        return y, scale
