"""The one function through which the fused layers take their large matrix products."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from numba import from_dtype, types

from scratchlm._support.arrays import Floats
from scratchlm.fused.kernels import blocked
from scratchlm.fused.kernels.registers import LANES

_FLOAT32, _PAIRS = np.dtype(np.float32), np.dtype(np.uint32)
_PACKED_AS = {None: None, "float32": _FLOAT32 if LANES == 16 else None, "bfloat16": _PAIRS}
"""What our kernel packs the factors as. Without AVX-512, BLAS is as fast in float32."""

_NOTHING = np.zeros((1, 1, 0, 0), np.float32)
_precision: ContextVar[str | None] = ContextVar("precision", default=None)


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Within this block, this thread's products run on this thread alone, in this precision.

    The trainer puts the forward and backward passes in one. Scoring is outside, and stays exact.
    """
    token = _precision.set(name)
    try:
        yield
    finally:
        _precision.reset(token)


def is_training() -> bool:
    """Whether this thread is inside `precision`."""
    return _precision.get() is not None


def word_type(dtype: np.dtype) -> np.dtype:
    """What numbers of this type are packed as now: as themselves, or as pairs of bfloat16."""
    return _PAIRS if dtype == _FLOAT32 and _precision.get() == "bfloat16" else dtype


def matmul(a: Floats, b: Floats, added: Floats | None = None, out: Floats | None = None) -> Floats:
    """a @ b + added, written to `out` if that is given. `added` may be `out` itself.

    In bfloat16 it is the twin of `nn.bfloat16.matmul`. Outside `precision` it is NumPy's product.

    Shapes: a (..., M, K), b (..., K, N) -> (..., M, N); `added` is the same, or a bias (N,).
    """
    packed, shape = _PACKED_AS[_precision.get()], (*a.shape[:-1], b.shape[-1])
    if packed is None or not _suits_the_kernel(a, b, shape, added, out):
        if added is None:
            return np.matmul(a, b, out=out)
        product = a @ b
        return np.add(product, added, out=product if out is None else out)
    out = np.empty(shape, _FLOAT32) if out is None else out
    stacks = [_NOTHING if x is None else x[(None,) * (4 - x.ndim)] for x in (a, b, added, out)]
    for n in (0, 1):
        if 4 not in stacks[n].strides[2:] or not stacks[n].flags.aligned:
            stacks[n] = stacks[n].copy()
    _compiled(packed)(np.empty(blocked.ROOM, packed), *stacks)
    return out


def _suits_the_kernel(
    a: Floats, b: Floats, shape: tuple[int, ...], added: Floats | None, out: Floats | None
) -> bool:
    """The kernel checks nothing. NumPy takes the rest, and refuses shapes that do not fit."""
    return (
        2 <= a.ndim == b.ndim <= 4
        and b.shape[:-1] == (*a.shape[:-2], a.shape[-1])
        and a.size * b.size > 0
        and a.dtype == b.dtype == _FLOAT32
        and (added is None or (added.shape in (shape, shape[-1:]) and _has_float32_rows(added)))
        and (out is None or (out.shape == shape and out.flags.writeable and _has_float32_rows(out)))
    )


def _has_float32_rows(x: Floats) -> bool:
    return x.dtype == _FLOAT32 and x.strides[-1] == 4 and x.flags.aligned


@cache
def _compiled(packed: np.dtype) -> Callable[..., None]:
    """One kernel for any strides. Numba would otherwise compile one for each mix of layouts."""
    stack = types.Array(types.float32, 4, "A", readonly=True)
    return blocked.multiply.compile((from_dtype(packed)[::1], *[stack] * 4))  # type: ignore[attr-defined]
