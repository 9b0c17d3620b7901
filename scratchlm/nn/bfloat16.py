"""bfloat16: a float32 without its last 16 bits, which some CPUs multiply twice as fast.

    float32    sign | 8 bits of exponent | 23 bits of fraction
    bfloat16   sign | 8 bits of exponent |  7 bits of fraction

The range is the same, so nothing needs scaling, but only two or three decimal digits are left.
That is enough for the factors of a matrix product, whose rounding errors mostly cancel in the sum.
It is not enough for the sum itself, or for a weight that takes many small steps. So those stay
float32. This is called mixed precision (Micikevicius et al., 2018).

Most pretrained models come in bfloat16. NumPy has no such type, so their bits are kept as uint16.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids
from scratchlm.nn.parameter import Parameter


def rounded(x: Floats) -> Floats:
    """The nearest bfloat16 to each entry, as a float32. A tie goes to the one that ends in 0."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    last_kept_bit = (bits >> 16) & 1
    nearest = (bits + 0x7FFF + last_kept_bit) & 0xFFFF0000
    return np.where(np.isnan(x), np.float32(np.nan), nearest.view(np.float32))


def matmul(a: Floats, b: Floats) -> Floats:
    """cᵢⱼ = Σₖ rounded(aᵢₖ) rounded(bₖⱼ), where the products and the sum are float32."""
    return rounded(a) @ rounded(b)


def widened(bits: Ids) -> Floats:
    """The float32 that each bfloat16 stands for, exactly: its bits, and then 16 zeros."""
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def all_finite(bits: Ids) -> bool:
    """NaN and infinity have an exponent of all ones, so for each sign their bits are highest."""
    return bool(bits.view(np.int16).max() < 0x7F80 and bits.max() < 0xFF80)


class Bfloat16Parameter(Parameter):
    """A weight that takes two bytes for each number, for as long as it is only read.

    Whoever asks for `value` might change it, as an optimiser does, and a small change would be lost
    in bfloat16. So from then on it is stored as float32. The numbers are the same either way.
    """

    _array: NDArray[Any]

    @classmethod
    def convert(cls, parameter: Parameter, bits: Ids) -> None:
        """Make a parameter hold these bits, in place, so that tied layers go on sharing it."""
        vars(parameter).pop("value", None)
        parameter.__class__ = cls
        vars(parameter)["_array"] = bits

    @property
    def value(self) -> Floats:
        if (array := self._array).dtype == np.uint16:
            self._array = widened(array)
        return self._array

    @value.setter
    def value(self, value: Floats) -> None:
        self._array = value

    @property
    def stored(self) -> NDArray[Any]:
        return self._array

    def read(self, rows: Ids | slice = slice(None)) -> Floats:
        chosen = self._array[rows]
        return widened(chosen) if chosen.dtype == np.uint16 else chosen
