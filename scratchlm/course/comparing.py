"""Comparing a student's value with the right one, and saying how the two differ.

A student's value may be anything that the wire can carry. Any container of the right numbers
will do: a list for an array, a NumPy scalar for a float, a Counter for a dict.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scratchlm._support.arrays import Floats
from scratchlm.course.sandbox.inside.wire import seed_of

_SHOWN_CHARACTERS = 1500


class Tolerance(NamedTuple):
    """Two numbers agree if |actual − expected| ≤ absolute + relative |expected|."""

    relative: float = 1e-5
    absolute: float = 1e-6


USUAL = Tolerance()


def as_numbers(value: object) -> Floats | None:
    """The value as an array of float64, if it is a regular block of numbers."""
    try:
        array = np.asarray(value)
    except (ValueError, OverflowError):
        return None
    return array.astype(np.float64) if array.dtype.kind in "biuf" else None


def equal(
    actual: Any, expected: object, tolerance: Tolerance = USUAL, *, any_overflow: bool = False
) -> bool:
    """Whether they agree but for rounding.

    With `any_overflow`, two arrays that both hold NaN or ∞ need agree only where both are finite.
    """
    if isinstance(expected, dict):
        if not isinstance(actual, dict):
            return False
        # A defaultdict gains a zero for each key that is looked up. That changes no count.
        keys = actual.keys() | expected.keys()
        return all(equal(actual.get(key, 0), expected.get(key, 0), tolerance) for key in keys)
    if isinstance(expected, list | tuple):
        is_sequence = isinstance(actual, list | tuple) or getattr(actual, "ndim", 0) > 0
        if not is_sequence or len(actual) != len(expected):
            return False
        pairs = zip(actual, expected, strict=True)
        return all(equal(a, e, tolerance, any_overflow=any_overflow) for a, e in pairs)
    want = as_numbers(expected)
    if want is None:
        return type(actual) is type(expected) and actual == expected
    got = as_numbers(actual)
    if got is None or not (got.shape == want.shape or (want.ndim == 0 and got.size == 1)):
        return False
    if any_overflow and not is_finite(got) and not is_finite(want):
        both = np.isfinite(got) & np.isfinite(want)
        return equal(got[both], want.reshape(got.shape)[both], tolerance)
    if np.asarray(expected).dtype.kind != "f":
        return bool((got == want).all())
    relative, absolute = tolerance
    with np.errstate(all="ignore"):
        if np.isfinite(want).all():  # np.allclose spends most of its time on the other case.
            return bool((abs(got - want) <= absolute + relative * abs(want)).all())
        return np.allclose(got, want, rtol=relative, atol=absolute, equal_nan=True)


def largest_magnitude(value: object) -> float:
    """The largest |x| among the finite floats in a value, at any depth, or else 0."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return max(map(largest_magnitude, value), default=0.0)
    array = np.asarray(value)
    return float(abs(array[np.isfinite(array)]).max(initial=0)) if array.dtype.kind == "f" else 0.0


def largest_error(actual: Any, expected: object) -> float:
    """The largest |actual − expected| among the floats. It is ∞ if anything else differs."""
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        errors = map(largest_error, actual, expected)
        return max(errors, default=0.0) if len(actual) == len(expected) else math.inf
    got, want = as_numbers(actual), as_numbers(expected)
    if got is None or want is None or np.asarray(expected).dtype.kind != "f":
        return 0.0 if equal(actual, expected) else math.inf
    if not (got.shape == want.shape or (want.ndim == 0 and got.size == 1)):
        return math.inf
    with np.errstate(all="ignore"):
        gaps = np.where(got == want, 0, abs(got - want))
    return float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max(initial=0))


def is_finite(value: object) -> bool:
    """Whether it is numbers, with no NaN or infinity among them."""
    numbers = as_numbers(value)
    return numbers is not None and bool(np.isfinite(numbers).all())


def is_narrow(value: object) -> bool:
    """Whether it holds floats of less than 64 bits."""
    if isinstance(value, list | tuple):
        return any(map(is_narrow, value))
    return getattr(value, "dtype", None) in (np.float32, np.float16)


def difference(actual: object, expected: object, tolerance: Tolerance = USUAL) -> str:
    """One sentence on how a wrong value differs from the right one."""
    if actual is None:
        return "It is None: is a return missing, or is this part not written yet?"
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in [*expected, *actual]:
            mine, right = actual.get(key, 0), expected.get(key, 0)
            if not equal(mine, right, tolerance):
                return f"At the key {show(key)} it has {show(mine)}, not {show(right)}."
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for at, (mine, right) in enumerate(zip(actual, expected, strict=True)):
            if not equal(mine, right, tolerance):
                return f"See item {at}. {difference(mine, right, tolerance)}"
    got, want = as_numbers(actual), as_numbers(expected)
    if got is None or want is None:
        return "It is not the expected value."
    if got.shape != want.shape:
        hint = ": is a transpose missing?" if got.shape == want.shape[::-1] else "."
        return f"It has shape {got.shape}, not {want.shape}{hint}"
    if is_finite(want) and not is_finite(got):
        return "It holds NaN or infinity: look for an overflow in exp, log(0), or 0 / 0."
    if not got.any():
        return "It is zero."
    with np.errstate(all="ignore"):
        factor = float(np.vdot(got, want) / np.vdot(want, want))
        if want.size > 1 and math.isfinite(factor) and equal(got, factor * want, tolerance):
            is_negated = equal(factor, -1.0)
            return "Its sign is flipped." if is_negated else f"It is {factor:.6g} times the answer."
        if np.allclose(got, want, rtol=2e-3, atol=10 * tolerance.absolute):
            return "It is close, but not close enough: look for rounding, float32 or an epsilon."
        gap = np.where(got == want, 0, np.abs(got - want))
    index = tuple(map(int, np.unravel_index(gap.argmax(), gap.shape)))
    return (
        f"{f'At {list(index)} it' if index else 'It'} is {got[index]:.6g}, not {want[index]:.6g}."
    )


def show(value: object) -> str:
    """A value much as one would type it."""
    if isinstance(value, np.random.Generator):
        return f"np.random.default_rng({seed_of(value)})"
    with np.printoptions(precision=6, suppress=True, linewidth=90, threshold=200):
        text = repr(_without_numpy_scalars(value))
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + " ..."


def _without_numpy_scalars(value: object) -> object:
    if isinstance(value, list | tuple):
        return type(value)(map(_without_numpy_scalars, value))
    return value.item() if isinstance(value, np.generic) else value
