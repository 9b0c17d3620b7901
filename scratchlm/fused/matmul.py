"""The one function through which the fused layers take their large matrix products."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from numba import from_dtype, types

from scratchlm._support.arrays import Floats, Ids
from scratchlm.fused.kernels import blocked
from scratchlm.fused.kernels.registers import LANES
from scratchlm.fused.kernels.thread_pool import team_size, work_queue
from scratchlm.nn.bfloat16 import widened

_FLOAT32, _BITS, _PAIRS = np.dtype(np.float32), np.dtype(np.uint16), np.dtype(np.uint32)
_NOTHING = np.zeros((0, 0), np.float32)

_FEW_PRODUCTS = 1 << 18
"""With no more multiplications than this, BLAS starts sooner, and wakes none of its own threads."""

_precision: ContextVar[str | None] = ContextVar("precision", default=None)


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Within this block, this thread's products run in this precision.

    The trainer puts the forward and backward passes in one. Scoring stays in float32.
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


def matmul(
    a: Floats, b: Floats | Ids, added: Floats | None = None, out: Floats | None = None
) -> Floats:
    """a @ b + added, on the team's threads, written to `out` if that is given.

    `added` may be `out` itself. b may be the bits of bfloat16 numbers, as uint16. Within
    `precision("bfloat16")` this is the twin of `nn.bfloat16.matmul`.

    Shapes: a (M, K), b (K, N) -> (M, N); `added` is the same, or a bias (N,).
    """
    shape, word = (*a.shape[:-1], b.shape[-1]), word_type(a.dtype)
    if _suits_the_kernel(a, b, shape, added, out):
        products = a.size * shape[1]
        queue = work_queue(products)
        if word == _PAIRS or b.dtype == _BITS or _beats_blas(products, team_size(queue)):
            out = np.empty(shape, _FLOAT32) if out is None else out
            factors = (
                x if x.itemsize in x.strides and x.flags.aligned else x.copy() for x in (a, b)
            )
            added = _NOTHING if added is None else added[None] if added.ndim == 1 else added
            rooms, taken = (
                np.empty((team_size(queue), blocked.ROOM), _FLOAT32),
                np.zeros(1, np.int64),
            )
            _compiled(b.dtype)(queue, blocked.multiplier(word), rooms, taken, *factors, added, out)
            return out
    if b.dtype == _BITS:
        b = widened(b) if a.size else np.zeros(b.shape, _FLOAT32)  # type: ignore[arg-type]
    if added is None:
        return np.matmul(a, b, out=out)
    product = a @ b
    return np.add(product, added, out=product if out is None else out)


def _beats_blas(products: int, threads: int) -> bool:
    """The tile is tuned for AVX. Other CPUs use it only to share a training step among the team.

    Apple's BLAS keeps even those products, since it has a matrix unit and threads of its own.
    """
    needs_the_team = threads > 1 and is_training() and sys.platform != "darwin"
    return products > _FEW_PRODUCTS and (LANES >= 8 or needs_the_team)


def _suits_the_kernel(
    a: Floats, b: Floats | Ids, shape: tuple[int, ...], added: Floats | None, out: Floats | None
) -> bool:
    """The kernel checks nothing. NumPy takes the rest, and refuses shapes that do not fit."""
    return (
        a.ndim == b.ndim == 2
        and len(b) == a.shape[1]
        and a.size * b.size > 0
        and a.dtype == _FLOAT32
        and b.dtype in (_FLOAT32, _BITS)
        and (added is None or (added.shape in (shape, shape[-1:]) and _has_float32_rows(added)))
        and (out is None or (out.shape == shape and out.flags.writeable and _has_float32_rows(out)))
    )


def _has_float32_rows(x: Floats) -> bool:
    return x.dtype == _FLOAT32 and x.strides[-1] == 4 and x.flags.aligned


@cache
def _compiled(stored: np.dtype) -> Callable[..., None]:
    """One kernel for any strides. Numba would otherwise compile one for each mix of layouts."""
    floats, b = (types.Array(from_dtype(x), 2, "A", readonly=True) for x in (_FLOAT32, stored))
    integers = types.int64[::1]
    signature = integers, types.int64, types.float32[:, ::1], integers, floats, b, floats, floats
    return blocked.multiply_together.compile(signature)  # type: ignore[attr-defined]
