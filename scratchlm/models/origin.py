"""Where a model's weights came from, so that an adapter can name them instead of holding them."""

import os
import zlib
from typing import NamedTuple

import numpy as np

from scratchlm._support.writing import PathLike
from scratchlm.nn.layer import Layer
from scratchlm.nn.updates import is_update

_SAMPLED_ROWS = 4


class Origin(NamedTuple):
    """`name` is `hf:OWNER/NAME@COMMIT` or an absolute path. `sample` is a quick checksum."""

    name: str
    sample: int

    @classmethod
    def of(cls, model: Layer, name: PathLike) -> "Origin":
        """For a model whose weights are now the same as those under this name."""
        is_on_hub = os.fspath(name).startswith("hf:")
        whole = os.fspath(name) if is_on_hub else os.path.abspath(name)  # noqa: PTH100
        return cls(whole, checksum(model, _SAMPLED_ROWS))

    def still_holds(self, model: Layer) -> bool:
        """Whether the weights have not been trained, merged or quantized since."""
        return checksum(model, _SAMPLED_ROWS) == self.sample


def checksum(model: Layer, rows: int | None = None) -> int:
    """Of all the weights but LoRA's updates, or of about this many rows of each matrix.

    The bits of each row are added up as integers, which is quick, and CRC-32 joins those sums.
    A bfloat16 number counts as the float32 that it stands for. Saved adapters depend on all this.
    """
    total = 0
    for name, parameter in sorted(model.distinct_parameters().items()):
        if is_update(name) or not (array := parameter.stored).size:
            continue
        array = np.atleast_2d(array)
        array = array[:: max(len(array) // rows, 1)] if rows else array
        bits = array.view(f"u{array.itemsize}").reshape(len(array), -1)
        sums = bits.sum(axis=1, dtype=np.uint32) << (16 if array.dtype == np.uint16 else 0)
        total = zlib.crc32(sums.astype("<u4").tobytes(), total)
    return total
