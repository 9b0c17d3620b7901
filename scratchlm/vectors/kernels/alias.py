"""Walker's alias method: a draw from any distribution, at the cost of one look-up.

V columns of equal height stand side by side. Column i holds word i below its threshold, and one
other word, its alias, above. A draw is a random point in that rectangle.
"""

import numpy as np

from scratchlm._arrays import Floats, Ids
from scratchlm._jit import kernel


def alias_table(p: Floats) -> tuple[Floats, Ids]:
    """The threshold and the alias of each column. Shapes: p (V,) -> (V,), (V,)."""
    heights, aliases = (p * len(p)).tolist(), [int(p.argmax())] * len(p)
    short = [i for i, height in enumerate(heights) if height < 1]
    tall = [i for i, height in enumerate(heights) if height >= 1]
    while short and tall:  # Top up a short column from a tall one, which may then be short itself.
        i, donor = short.pop(), tall[-1]
        aliases[i] = donor
        heights[donor] -= 1 - heights[i]
        if heights[donor] < 1:
            short.append(tall.pop())
    return np.array(heights, np.float32), np.array(aliases, np.int32)


@kernel
def look_up(points: Floats, thresholds: Floats, aliases: Ids, out: Ids) -> None:
    """Set out[i] to the word at points[i], a float64 drawn evenly from [0, 1)."""
    for i in range(len(points)):
        x = points[i] * len(aliases)
        column = int(x)
        alias, is_own = aliases[column], x - column < thresholds[column]
        out[i] = alias + is_own * (column - alias)  # A branch here could not be predicted.
