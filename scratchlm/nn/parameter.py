"""The arrays that layers learn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Floats, Ids, Rng


class Parameter:
    """An array that training changes. Tied weights are one Parameter in two layers.

    Weight decay leaves it alone if `decay` is false. If `frozen` is set, all training does.
    """

    def __init__(self, value: Floats, *, decay: bool = True) -> None:
        self.value, self.decay, self.frozen = value, decay, False

    @classmethod
    def uniform(cls, shape: tuple[int, ...], bound: float, rng: Rng = None) -> "Parameter":
        """Float32 values drawn evenly from [−bound, bound]."""
        value = np.zeros(shape, np.float32)
        if not isinstance(rng, ShapesOnly):
            np.random.default_rng(rng).random(dtype=np.float32, out=value)
            value -= 0.5
            value *= 2 * bound
        return cls(value)

    @classmethod
    def normal(cls, shape: tuple[int, ...], scale: float, rng: Rng = None) -> "Parameter":
        """Float32 values from a normal distribution, with mean 0 and this standard deviation."""
        value = np.zeros(shape, np.float32)
        if not isinstance(rng, ShapesOnly):
            np.random.default_rng(rng).standard_normal(dtype=np.float32, out=value)
            value *= scale
        return cls(value)

    @property
    def stored(self) -> NDArray[Any]:
        """The array as it lies in memory. It is `value`, unless a subclass stores fewer bits."""
        return self.value

    def read(self, rows: Ids | slice = slice(None)) -> Floats:
        """These rows as floats, not to be changed. Unlike `value`, it never alters the storage."""
        return self.value[rows]

    def __repr__(self) -> str:
        dtype = "bfloat16" if self.stored.dtype == np.uint16 else self.stored.dtype
        return f"<Parameter {dtype} {self.stored.shape}{', frozen' * self.frozen}>"


class ShapesOnly(np.random.Generator):
    """The generator for a layer whose weights will only be counted, or replaced from a file.

    Its parameters stay zeros, which take no time to make and no memory until they are written.
    """

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))
