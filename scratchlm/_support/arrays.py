"""Names for the kinds of array in the equations, and helpers for tuples of arrays."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scratchlm.errors import InputError

Element = TypeVar("Element", bound=np.generic)

Floats: TypeAlias = NDArray[np.floating[Any]]
"""float32 to train, float64 to check gradients."""

Ids: TypeAlias = NDArray[np.integer[Any]]
"""Integers that index something, most often a vocabulary."""

Mask: TypeAlias = NDArray[np.bool_]
"""True where a position is kept, false where it is padding."""

State: TypeAlias = tuple[Any, ...]
"""Arrays, or tuples of them, whose first axis is the batch. Never changed in place."""

Rng: TypeAlias = np.random.Generator | None
"""The source of first weights and of dropout's noise. Without one, dropout does nothing."""

Cache: TypeAlias = Any
"""What a layer's forward pass keeps for its backward pass. Only that layer knows its form."""


def rows(x: NDArray[Element]) -> NDArray[Element]:
    """View (..., n) as a matrix (rows, n)."""
    return x.reshape(-1, x.shape[-1])


def leaves(tree: Any) -> Iterator[Any]:
    """Yield what nested tuples hold, from left to right."""
    if isinstance(tree, tuple):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to what nested tuples hold, keeping the nesting and any field names."""
    if not isinstance(tree, tuple):
        return function(tree)
    branches = [map_leaves(function, branch) for branch in tree]
    return getattr(tree, "_make", tuple)(branches)


def checked_ids(ids: ArrayLike, size: int) -> Ids:
    """Return ids as int32, or refuse any outside [0, size): compiled loops check no bounds."""
    array = np.asarray(ids)
    if array.size:
        if array.dtype.kind not in "iu":
            raise InputError(f"ids must be integers, not {array.dtype}: encode the text first")
        for extreme in (array.flat[array.argmin()], array.flat[array.argmax()]):  # Beats min().
            if not 0 <= extreme < size:
                raise InputError(f"id {extreme} is out of range: ids run from 0 to {size - 1}")
    return np.asarray(array, dtype=np.int32, order="C")
