"""bfloat16: a float32 without its last 16 bits, which some CPUs multiply twice as fast.

    float32    sign | 8 bits of exponent | 23 bits of fraction
    bfloat16   sign | 8 bits of exponent |  7 bits of fraction

The range is the same, so nothing needs scaling, but only two or three decimal digits are left.
That is enough for the factors of a matrix product, whose rounding errors mostly cancel in the sum.
It is not enough for the sum itself, or for a weight that takes many small steps. So those stay
float32. This is called mixed precision (Micikevicius et al., 2018).
"""

import numpy as np

from scratchlm._support.arrays import Floats


def rounded(x: Floats) -> Floats:
    """The nearest bfloat16 to each entry, as a float32. A tie goes to the one that ends in 0."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    last_kept_bit = (bits >> 16) & 1
    nearest = (bits + 0x7FFF + last_kept_bit) & 0xFFFF0000
    return np.where(np.isnan(x), np.float32(np.nan), nearest.view(np.float32))


def matmul(a: Floats, b: Floats) -> Floats:
    """cᵢⱼ = Σₖ rounded(aᵢₖ) rounded(bₖⱼ), where the products and the sum are float32."""
    return rounded(a) @ rounded(b)
