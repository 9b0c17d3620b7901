"""An exercise's test cases, which are drawn until every known mistake fails one of them."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scratchlm.course.assignments.exercise import (
    Exercise,
    Function,
    Outputs,
    attempt,
    copied,
    signatures,
    split,
)
from scratchlm.course.comparing import USUAL, Tolerance, equal, largest_magnitude
from scratchlm.course.sandbox.inside import wire
from scratchlm.errors import InputError

_MOST_EXTRA_DRAWS = 400


class Case(NamedTuple):
    """Arguments and their right results. The last two are empty without a backward pass."""

    arguments: Outputs
    results: Outputs
    upstream: Outputs
    gradients: Outputs


class Tolerances(NamedTuple):
    """One for each result, and one for each gradient."""

    results: list[Tolerance]
    gradients: list[Tolerance]

    @classmethod
    def of(cls, exercise: Exercise, cases: Sequence[Case]) -> "Tolerances":
        """Unless the exercise sets it, the absolute part shrinks with the size of the answers."""

        def fit(values: Outputs) -> Tolerance:
            scaled = USUAL.absolute * min(largest_magnitude(values) or 1, 1)
            return Tolerance(exercise.rtol, scaled if exercise.atol is None else exercise.atol)

        results = zip(*(case.results for case in cases), strict=True)
        gradients = zip(*(case.gradients for case in cases), strict=True)
        return cls([*map(fit, results)], [*map(fit, gradients)])


@lru_cache(maxsize=256)
def draw_cases(exercise: Exercise, seed: int) -> list[Case]:
    """A case for each of the exercise's sizes, and then any that a known mistake needs.

    Adding or dropping an exercise changes no other's cases.
    """
    rng = np.random.default_rng([seed, zlib.crc32(exercise.name.encode())])
    cases = [_draw_case(exercise, rng, size) for size in exercise.sizes]
    sizes = sorted(set(exercise.sizes))
    tolerances = Tolerances.of(exercise, cases)
    passing = [exercise.mistakes[name] for name in undetected(exercise, cases)]
    constant = is_constant(exercise, cases)
    for draw in range(_MOST_EXTRA_DRAWS):
        if not passing and not constant:
            break
        case = _draw_case(exercise, rng, sizes[draw % len(sizes)])
        left = [wrong for wrong in passing if passes(exercise, wrong, case, tolerances)]
        still_constant = constant and is_constant(exercise, [cases[0], case])
        if (len(left), still_constant) != (len(passing), constant):
            cases.append(case)
        passing, constant = left, still_constant
    return cases


def undetected(exercise: Exercise, cases: Sequence[Case]) -> list[str]:
    """The known mistakes that would earn full marks on these cases."""
    tolerances = Tolerances.of(exercise, cases)
    return [
        name
        for name, wrong in exercise.mistakes.items()
        if all(passes(exercise, wrong, case, tolerances) for case in reversed(cases))
    ]


def is_constant(exercise: Exercise, cases: Sequence[Case]) -> bool:
    """Whether returning one fixed answer, or zero, would pass on all these cases."""
    tolerances = Tolerances.of(exercise, cases).results
    return bool(cases[0].arguments) and any(
        all(all(map(equal, answer, case.results, tolerances)) for case in cases)
        for answer in (cases[0].results, [0.0] * len(tolerances))
    )


def passes(
    exercise: Exercise,
    version: Function | tuple[Function, Function],
    case: Case,
    tolerances: Tolerances,
) -> bool:
    """Whether a version of the function, or of the pair (forward, backward), is right here."""
    actual = outcome(exercise, version, case)
    if isinstance(actual, Exception):
        return False
    if isinstance(version, tuple):
        return all(map(equal, actual, case.gradients, tolerances.gradients))
    return all(map(equal, actual, case.results, tolerances.results))


def outcome(
    exercise: Exercise, version: Function | tuple[Function, Function], case: Case
) -> Outputs | Exception:
    """A function's results without any cache, or a pair's gradients, or what either raises."""
    first, *second = signatures(exercise)
    forward = version[0] if isinstance(version, tuple) else version
    results = attempt(forward, case.arguments, first.returns + ["cache"] * len(second))
    if isinstance(results, Exception):
        return results
    if isinstance(version, tuple):
        return attempt(version[1], [*case.upstream, results[-1]], second[0].returns)
    return results[: len(first.returns)]


def _draw_case(exercise: Exercise, rng: np.random.Generator, size: int) -> Case:
    try:
        drawn = exercise.inputs(rng, size)
        # `rng` itself would tell the student's code the secret seed, so it is never handed on.
        arguments = tuple(
            np.random.default_rng(int(rng.integers(2**32)))
            if isinstance(x, np.random.Generator)
            else x
            for x in (drawn if isinstance(drawn, tuple) else (drawn,))
        )
        with np.errstate(over="ignore"):
            return _solve(exercise, _plain(arguments), rng)
    except Exception as error:
        raise InputError(
            f"the exercise {exercise.name} fails on its own inputs "
            f"({type(error).__name__}: {error}): correct its functions"
        ) from error


def _solve(exercise: Exercise, arguments: Outputs, rng: np.random.Generator) -> Case:
    first, *second = signatures(exercise)
    value = exercise.function(*copied(arguments))
    if exercise.backward is None:
        return Case(arguments, _plain(split(value, first.returns)), (), ())
    *results, cache = split(value, [*first.returns, "cache"])
    kept = _plain(tuple(results))
    # Random, since with all ones a softmax's gradient is zero. Never zero, so that each counts.
    upstream = tuple(
        (rng.choice([-1, 1], np.shape(y)) * rng.uniform(0.2, 1.8, np.shape(y))).round(2)
        for y in results
    )
    gradients = split(exercise.backward(*copied(upstream), cache), second[0].returns)
    return Case(arguments, kept, upstream, _plain(gradients))


def _plain(values: Outputs) -> Outputs:
    """A copy, just as it would be after passing between processes."""
    line = wire.dumps(values)
    if b'{"opaque":' in line:
        raise TypeError("use only small arrays, numbers, strings, lists, tuples, sets and dicts")
    return wire.loads(line)
