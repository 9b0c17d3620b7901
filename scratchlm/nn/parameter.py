"""The arrays that layers learn, and where backward passes put their gradients."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scratchlm._support.arrays import Cache, Floats, Ids, Rng, checked_ids
from scratchlm.errors import InputError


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


class Gradients:
    """The sum of everything added for each parameter: `grads[parameter]`.

    A parameter that is used twice, at two time steps or in two tied layers, is added to twice.
    What is added is kept, not copied, so do not change it afterwards. Each shard has its own.
    """

    def __init__(self, *, frees_caches: bool = False) -> None:
        self.frees_caches = frees_caches
        self.dense: dict[Parameter, Floats] = {}
        self.sparse: dict[Parameter, list[tuple[Ids, Floats]]] = defaultdict(list)
        self.unshared: set[Parameter] = set()
        """Nobody else holds the dense arrays of these, so a fused layer may add in place."""

    def add(self, parameter: Parameter, gradient: Floats) -> None:
        """Add a gradient of the parameter's own shape."""
        if np.shape(gradient) != parameter.value.shape:
            raise InputError(
                f"a gradient of shape {np.shape(gradient)} was added "
                f"to a parameter of shape {parameter.value.shape}"
            )
        earlier = self.dense.get(parameter)
        self.dense[parameter] = gradient if earlier is None else earlier + gradient

    def add_rows(self, parameter: Parameter, ids: Ids, gradient: Floats) -> None:
        """Add each `gradient[i]` to row `ids[i]`. Ids may repeat. Other rows cost nothing."""
        size, *row_shape = parameter.value.shape
        if gradient.shape != (*np.shape(ids), *row_shape):
            raise InputError(
                f"ids of shape {np.shape(ids)} need rows of shape "
                f"{(*np.shape(ids), *row_shape)}, not {gradient.shape}"
            )
        flat = checked_ids(ids, size).ravel()
        self.sparse[parameter].append((flat, gradient.reshape(len(flat), *row_shape)))

    def last_to_first(self, caches: list[Cache]) -> Iterator[Cache]:
        """`reversed(caches)`. With `frees_caches`, as in training, it also empties the list.

        Each layer's gradients can then take the memory of the cache that was used before them.
        """
        return (caches.pop() for _ in range(len(caches))) if self.frees_caches else reversed(caches)

    def __repr__(self) -> str:
        return f"<Gradients of {len({*self.dense, *self.sparse})} parameters>"

    def __getitem__(self, parameter: Parameter) -> Floats:
        """The whole gradient, as a new array. Zeros if nothing was added."""
        total = np.zeros_like(parameter.value)
        total += self.dense.get(parameter, 0)
        for ids, gradient in self.sparse.get(parameter, ()):
            np.add.at(total, ids, gradient)
        return total
