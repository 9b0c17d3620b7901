"""Walker's alias method: a draw from any distribution, at the cost of one look-up.

V columns of equal height stand side by side. Column i holds word i below its threshold, and one
other word, its alias, above. A draw is a random point in that rectangle.
"""

import numpy as np

from scratchlm._support.arrays import Floats, Ids
from scratchlm._support.jit import kernel


def alias_table(p: Floats) -> tuple[Floats, Ids]:
    """Each column's threshold, and its two words. Shapes: p (V,) -> (V,), (V, 2)."""
    heights, aliases = (p * len(p)).tolist(), [int(p.argmax())] * len(p)
    short = [i for i, height in enumerate(heights) if height < 1]
    tall = [i for i, height in enumerate(heights) if height >= 1]
    while short and tall:  # Top up a short column from a tall one, which may then be short itself.
        i, donor = short.pop(), tall[-1]
        aliases[i] = donor
        heights[donor] -= 1 - heights[i]
        if heights[donor] < 1:
            short.append(tall.pop())
    words = np.column_stack([np.arange(len(p)), aliases])
    return np.array(heights, np.float32), words.astype(np.int32)


@kernel
def look_up(points: Floats, thresholds: Floats, words: Ids, out: Ids) -> None:
    """Set out[i] to the word at points[i], a float64 drawn evenly from [0, 1)."""
    for i in range(len(points)):
        x = points[i] * len(words)
        column = int(x)
        # An index, because a branch here could not be predicted.
        out[i] = words[column, int(x - column >= thresholds[column])]
