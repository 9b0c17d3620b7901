"""What the built-in input generators share.

Size 1 has a batch of one. Sizes 2 and 3 are square, where a wrong transpose does not raise.
From size 4 no two dimensions are equal. Sizes 7 and 8 are small again, for values that overflow.
Sizes 9 and 10 give each dimension a turn at being 1, and sizes 11 and 12 a turn at being long.
"""

from typing import TypeAlias

import numpy as np

from scratchlm._support.arrays import Floats, Ids, Mask

Rng: TypeAlias = np.random.Generator

EXTREME, THIN, LONG = (7, 8), (9, 10), (11, 12)


def dimensions(rng: Rng, size: int, count: int) -> list[int]:
    """`count` dimensions, of which the first is the batch."""
    if size == 1:
        return [1] + [2] * (count - 1)
    if size <= 3 or size in EXTREME:
        return [size if size <= 3 else 2] * count
    if size in THIN:
        return [1 if (axis + size) % 2 else 3 for axis in range(count)]
    if size in LONG:
        return [int(rng.integers(11, 14)) if (axis + size) % 2 else 2 for axis in range(count)]
    return (rng.permutation(count) + 2 + (size == 6)).tolist()


def normal(rng: Rng, *shape: int, scale: float = 1.0) -> Floats:
    """Numbers of two decimals, so that a student can type a failing input back in. None is 0."""
    x = rng.normal(0, scale, shape).round(2)
    return np.where(x == 0, 0.01, x)


def activations(rng: Rng, size: int, axes: int) -> Floats:
    """Input for an elementwise function: at some sizes it is huge, exactly 0, or widely spread."""
    x = normal(rng, *dimensions(rng, size, axes), scale=4 if size in LONG else 1)
    if size in EXTREME:
        x[0] += [1000, -1000]
    elif size in THIN:
        x.flat[0] = 0
    return x


def repeating_ids(rng: Rng, words: int, *shape: int) -> Ids:
    """Ids of which the first and the last are equal."""
    ids = rng.integers(words, size=shape)
    ids.flat[-1] = ids.flat[0]
    return ids


def padding_mask(rng: Rng, batch: int, length: int) -> Mask:
    """Every row keeps something, and the first row drops something unless it is 1 long."""
    mask = rng.random((batch, length)) < 0.7
    kept = rng.integers(length, size=batch)
    mask[0, kept[0] - 1] = False
    mask[np.arange(batch), kept] = True
    return mask


def cell_weights(rng: Rng, inputs: int, hidden: int, gates: int = 1) -> tuple[Floats, ...]:
    """W_ih, W_hh and b, small enough that the cell does not saturate."""
    shapes = [(gates * hidden, inputs), (gates * hidden, hidden), (gates * hidden,)]
    return tuple(normal(rng, *shape, scale=0.5) for shape in shapes)


def weight_decay(rng: Rng, size: int) -> float:
    """None at the smallest size."""
    return 0.0 if size == 1 else float(rng.choice([0.01, 0.1, 0.2]))
